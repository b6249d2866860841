"""Extraction of code from a reply: fenced, inline or bare."""

import ast
from dataclasses import dataclass
from functools import lru_cache
from textwrap import dedent

import regex

from .markup import CODE_SPAN
from .python_syntax import parse_python_module
from .segmentation import Span, find_code_blocks

SQL = regex.compile(
    r"\s*+(?:--[^\n]*+\s*+)*+(select\s(?:.{0,2000}?\sfrom\s|[\d*]|\w++\()|insert\s++into\s"
    r"|update\s++\S++\s++set\s|delete\s++from\s|with\s++(?:recursive\s++)?\w++\s++as\s*+\("
    r"|(?:create|drop|alter|truncate)\s++(?:or\s++replace\s++|unique\s++)?(?:table|index|view)\s)",
    regex.IGNORECASE | regex.DOTALL,
)
STATEMENT_END = regex.compile(r"(?:[{}]|[(=].{0,200};|return\b.{0,200};)\s*+(?://.*+)?$")
OPERATOR = regex.compile(r"[\w)\]] ?(?:[=!]==?|&&|\|\||=>|:=) ?[\w(!'\"{-]")
SHELL_COMMAND = regex.compile(
    r"(?:\$ )?[a-z][\w.-]*+(?: [^\s-]\S*+){0,3} (?:--?[a-zA-Z][\w-]*+(?:[ =]|$)|\| [a-z])"
)
PROSE = regex.compile(r"(?<!\S)(?:\p{L}++,? ){5}|\p{L}{2}[.!?。]$")
STRING_LITERAL = regex.compile(r"\"[^\"\n]*+\"|'[^'\n]*+'")
DEFINITION = regex.compile(r"\b(?:def|function|func|fn) \w++\(|\b(?:print|console\.log)\(|```")
DECLARATION_NODES = (
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.Import,
    ast.ImportFrom,
)
COMPOUND_NODES = (ast.For, ast.While, ast.If, ast.With, ast.Try, ast.Lambda, ast.comprehension)


@dataclass(frozen=True)
class Snippet:
    text: str
    start: int
    end: int
    label: str = ""  # The language that its fence names.
    is_inline: bool = False
    outer_span: Span | None = None  # With its fences.


@lru_cache(maxsize=64)
def find_fenced_snippets(text: str) -> list[Snippet]:
    """Return the non-empty code blocks."""
    snippets = []
    for block in find_code_blocks(text):
        if body := text[slice(*block.body)].rstrip():
            start, label = block.body[0], "".join(block.info.lower().split()[:1])
            snippets.append(
                Snippet(dedent(body), start, start + len(body), label, False, block.span)
            )
    return snippets


def find_inline_snippets(text: str) -> list[Snippet]:
    return [
        Snippet(m[2].strip(), m.start(2), m.end(2), is_inline=True)
        for m in CODE_SPAN.finditer(text)
    ]


def guess_code_language(text: str) -> str | None:
    """Return the approximate programming language of unfenced `text`, or None for prose."""
    text = text.strip()
    if (sql := SQL.match(text)) and not text.endswith((".", "!")):
        is_uppercase = sql[1].split()[0].isupper()
        if is_uppercase or regex.search(r"[*=;_<>]|\w\(", text):
            return "sql"
    if _is_python(text):
        return "python"
    lines = [line.strip() for line in STRING_LITERAL.sub('""', text).splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(("//", "# "))]
    if not lines or any(map(PROSE.search, lines)) or "`" in text or "\\" in lines[0][:-1]:
        return None
    if SHELL_COMMAND.match(lines[0]):
        return "bash"
    code_line_count = sum(
        bool(STATEMENT_END.search(line) or OPERATOR.search(line)) for line in lines
    )
    return "javascript" if 2 * code_line_count > len(lines) else None


def _is_python(text: str) -> bool:
    """Whether `text` is Python code.

    Names, sums and "Paris (France)" parse too, so a statement or an unspaced call is required.
    """
    if not regex.search(r"[(\[=:]|import ", text) or not (tree := parse_python_module(text)):
        return False
    nodes = list(ast.walk(tree))
    if any(isinstance(node, DECLARATION_NODES + COMPOUND_NODES) for node in nodes):
        return True
    has_call = any(isinstance(node, ast.Call | ast.Subscript) for node in nodes)
    has_unspaced_call = regex.search(
        r"(?:\b[a-z_]\w{2,40}|\.\w{1,40})[(\[]|\w\[[-:\d]", STRING_LITERAL.sub("", text)
    )
    has_comparison = any(isinstance(node, ast.Eq | ast.NotEq) for node in nodes)
    return bool(has_call and has_unspaced_call) or has_comparison


def contains_code(question: str) -> bool:
    """Whether `question` contains a program."""
    return bool(DEFINITION.search(question))
