"""Parsing of untrusted text as Python. Nothing is executed."""

import ast
import warnings
from typing import Any

FILENAME = "<answer>"
PARSE_ERRORS = (SyntaxError, ValueError, TypeError, MemoryError, RecursionError, OverflowError)
NO_VALUE: Any = object()

# Warnings about a reply's syntax, such as invalid escapes, do not concern the user's program.
warnings.filterwarnings("ignore", module=FILENAME)


def parse_python_module(text: str) -> ast.Module | None:
    try:
        return ast.parse(text, FILENAME)
    except PARSE_ERRORS:
        return None


def parse_python_expression(text: str) -> ast.expr | None:
    tree = parse_python_module(text.strip())
    statement = tree.body[0] if tree and len(tree.body) == 1 else None
    return statement.value if isinstance(statement, ast.Expr) else None


def parse_python_literal(text: str) -> Any:
    """Return the value of the literal `text`, or `NO_VALUE`."""
    try:
        return ast.literal_eval(node) if (node := parse_python_expression(text)) else NO_VALUE
    except PARSE_ERRORS:
        return NO_VALUE
