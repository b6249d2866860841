"""Normalization of Python code: its syntax tree, without docstrings or local names."""

import ast
import symtable
from contextlib import suppress
from functools import lru_cache

from ...text.python_syntax import FILENAME, PARSE_ERRORS, parse_python_module

FUNCTION_NODES = (ast.FunctionDef, ast.AsyncFunctionDef)
INTROSPECTING_BUILTINS = frozenset("locals vars eval exec dir".split())


def tokenize_python(code: str) -> tuple[str, ...] | None:
    """Return the normalized tree as one token, or None if `code` does not parse."""
    if not (tree := parse_python_module(code)):
        return None
    with suppress(*PARSE_ERRORS):  # A fragment such as "return x" has a tree, but no scopes.
        _rename_locals(tree, _get_global_names(symtable.symtable(code, FILENAME, "exec")))
    for node in ast.walk(tree):
        if (
            isinstance(node, (*FUNCTION_NODES, ast.ClassDef))
            and ast.get_docstring(node) is not None
        ):
            del node.body[0]
    try:
        return (ast.dump(tree),)
    except PARSE_ERRORS:
        return None


def has_moved_parameter(first: str, second: str) -> bool:
    """Whether corresponding functions have a parameter of one name at different indices.

    Renaming would equate `f(time, distance)` with `f(distance, time)`, which callers cannot swap.
    """
    functions = zip(_get_parameter_indices(first), _get_parameter_indices(second), strict=False)
    return any(a[name] != b[name] for a, b in functions for name in a.keys() & b.keys())


@lru_cache(maxsize=512)
def _get_parameter_indices(code: str) -> list[dict[str, int]]:
    """Return for each function the index of each positional parameter."""
    tree = parse_python_module(code)
    return [
        {arg.arg: index for index, arg in enumerate([*node.args.posonlyargs, *node.args.args])}
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, FUNCTION_NODES)
    ]


def _get_global_names(scope: symtable.SymbolTable) -> set[str]:
    """Return the names that any scope nested in `scope` resolves globally."""
    children = scope.get_children()
    names = {s.get_name() for child in children for s in child.get_symbols() if s.is_global()}
    return names.union(*map(_get_global_names, children))


def _rename_locals(tree: ast.Module, global_names: set[str]) -> None:
    """Number each function's local names, except those with another use, such as a keyword."""
    reserved = set(global_names)
    for node in ast.walk(tree):
        if not isinstance(node, ast.Name | ast.arg | ast.Attribute | ast.Constant):
            values = [v for _, f in ast.iter_fields(node) for v in (f if type(f) is list else [f])]
            reserved |= {value.split(".")[0] for value in values if isinstance(value, str)}
    if reserved & INTROSPECTING_BUILTINS:
        return
    methods = [item for node in tree.body if isinstance(node, ast.ClassDef) for item in node.body]
    for function in [*tree.body, *methods]:
        # A decorator may inspect the parameters' names.
        if isinstance(function, FUNCTION_NODES) and not function.decorator_list:
            _rename_function_locals(function, reserved)


def _rename_function_locals(
    function: ast.FunctionDef | ast.AsyncFunctionDef, reserved: set[str]
) -> None:
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    if any(isinstance(node, ast.ClassDef) for node in nodes):  # Its names become attributes.
        return
    nodes = [node for node in ast.walk(function.args) if isinstance(node, ast.arg)] + nodes
    keyword_only = {parameter.arg for parameter in function.args.kwonlyargs}
    new_names: dict[str, str] = {}
    for node in nodes:
        match node:
            case ast.arg(name) | ast.Name(name, ast.Store()):
                if name not in reserved and name not in keyword_only:
                    new_names.setdefault(name, f"#{len(new_names)}")
    for node in nodes:
        if isinstance(node, ast.arg):
            node.arg = new_names.get(node.arg, node.arg)
        elif isinstance(node, ast.Name):
            node.id = new_names.get(node.id, node.id)
