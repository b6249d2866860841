"""Tokenization of a program without its layout and comments, for comparison."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import regex
from pygments import lexers
from pygments.token import Comment, Operator, String

from ...text.snippets import Snippet, guess_code_language
from ..json.parsing import dump_canonical_json, extract_json
from .python import has_moved_parameter, tokenize_python
from .sql import tokenize_sql

LANGUAGE_ALIASES = dict.fromkeys("postgres postgresql psql mysql sqlite tsql plsql".split(), "sql")
LANGUAGE_ALIASES |= dict.fromkeys(["py", "python3"], "python")
LANGUAGE_ALIASES |= dict.fromkeys(["sh", "shell", "zsh", "console"], "bash")
# In these languages, whitespace between tokens is insignificant.
FREE_FORM = frozenset("C C++ C# Java JavaScript TypeScript Rust Go Kotlin Swift PHP Dart".split())
# Some lexers take quadratic time on a long line or run of whitespace, so such code is not lexed.
SLOW_TO_LEX = regex.compile(r"(?m)^[^\n]{400}|\S\s{100}")


def get_snippet_language(snippet: Snippet) -> str:
    """Return the language in which to tokenize `snippet` and those compared with it."""
    language = LANGUAGE_ALIASES.get(snippet.label, snippet.label)
    return language or guess_code_language(snippet.text) or "text"


def is_same_program(first: Snippet, second: Snippet) -> bool:
    """Whether both snippets are the same program in the language of `first`."""
    language = get_snippet_language(first)
    if tokenize_code(first.text, language) != tokenize_code(second.text, language):
        return False
    return not (language == "python" and has_moved_parameter(first.text, second.text))


@lru_cache(maxsize=512)
def tokenize_code(code: str, language: str) -> tuple[str, ...]:
    """Return tokens that do not depend on layout, comments or provably local names."""
    if language == "json" and (parsed := extract_json(code)) and parsed.snippets[0].text == code:
        return (dump_canonical_json(parsed.value),)
    tokenize = {"python": tokenize_python, "sql": tokenize_sql}.get(language)
    return (tokenize and tokenize(code)) or _tokenize_with_lexer(code, language)


@cache
def _get_lexer_names() -> frozenset[str]:
    """Looking up any other name would search the installed plug-ins, on each call."""
    return frozenset(name for _, names, *_ in lexers.get_all_lexers(False) for name in names)


def _tokenize_with_lexer(code: str, language: str) -> tuple[str, ...]:
    """Return the tokens of a free-form language, or the lines of any other."""
    is_lexed = language in _get_lexer_names() and not SLOW_TO_LEX.search(code)
    lexer = lexers.get_lexer_by_name(language if is_lexed else "text")
    if lexer.name in FREE_FORM:
        return tuple(_normalize_free_form(lexer.get_tokens(code)))
    is_shell = lexer.name == "Bash"
    parts = ["\n"]
    for token_type, text in lexer.get_tokens(code.replace(" \\\n", " ") if is_shell else code):
        if _is_comment(token_type) and parts[-1][-1:].isspace():
            text = "\n" * text.endswith("\n")
        # Whitespace inside strings is masked, so that it survives the stripping below.
        parts.append(text.replace(" ", "\0").replace("\n", "\1") if token_type in String else text)
    lines = [line.rstrip() for line in "".join(parts).split("\n") if line.strip()]
    return tuple(" ".join(line.split()) if is_shell else line for line in lines)


def _is_comment(token_type: Any) -> bool:
    directives = Comment.Preproc, Comment.PreprocFile, Comment.Hashbang
    return token_type in Comment and token_type not in directives


def _normalize_free_form(tokens: Iterator[tuple[Any, str]]) -> Iterator[str]:
    previous = ""
    for token_type, text in tokens:
        if token_type in String:
            yield text
        elif previous in ("return", "throw") and "\n" in text:  # The newline ends the statement.
            yield ";"
        elif not _is_comment(token_type):
            if token_type in Operator and text == previous:  # "++" is not "+ +".
                yield "joined"
            yield from text.split()
        previous = text
