"""Normalization of SQL: its tokens, without the case of keywords or local aliases."""

from itertools import accumulate
from typing import Any

MAX_PARSED_TOKENS, MAX_PARSED_DEPTH = 500, 5
# An identifier is a local alias if the set of its uses is exactly one of these.
LOCAL_ALIAS_USES = ({"table alias", "table"}, {"table alias"}, {"column alias", "sort key"})


def tokenize_sql(code: str) -> tuple[str, ...] | None:
    """Return the normalized tokens, or None if `code` cannot be tokenized."""
    import sqlglot

    try:
        tokens = sqlglot.tokenize(code)
    except sqlglot.errors.SqlglotError:
        return None
    aliases = _number_aliases(code, tokens)
    normalized = []
    for token, next_token in zip(tokens, [*tokens[1:], None], strict=False):
        token_type = token.token_type.name
        is_called = next_token is not None and next_token.text == "("
        if token_type == "VAR" and not is_called:
            normalized.append(aliases.get(token.text, token.text))
        elif "STRING" in token_type or token_type == "IDENTIFIER":
            normalized += [code[token.start : token.end + 1], token.text]
        else:
            normalized.append(token.text.upper())
    return tuple(normalized[:-1] if normalized[-1:] == [";"] else normalized)


def _number_aliases(code: str, tokens: list[Any]) -> dict[str, str]:
    """Return a numbered name for each alias whose every use can only refer to that alias."""
    import sqlglot

    depths = accumulate((t.text in ("(", "[")) - (t.text in (")", "]")) for t in tokens)
    is_small = 0 < len(tokens) <= MAX_PARSED_TOKENS and max(depths) <= MAX_PARSED_DEPTH
    is_one_statement = all(token.text != ";" for token in tokens[:-1])
    if not (is_small and is_one_statement and tokens[0].text.upper() in ("SELECT", "WITH")):
        return {}
    try:
        query = sqlglot.parse_one(code)
    except Exception:  # On invalid input, the parser raises more than its own exception types.
        return {}
    uses: dict[str, set[str]] = {}
    for identifier in query.find_all(sqlglot.exp.Identifier):
        uses.setdefault(identifier.name.lower(), set()).add(_classify_use(identifier, query))
    names = dict.fromkeys(t.text for t in tokens if uses.get(t.text.lower()) in LOCAL_ALIAS_USES)
    return {name: f"#{index}" for index, name in enumerate(names)}


def _classify_use(identifier: Any, query: Any) -> str:
    from sqlglot import exp

    parent = identifier.parent
    if identifier.quoted:
        return "other"
    if isinstance(parent, exp.TableAlias) and identifier.arg_key == "this":
        return "table alias"
    if isinstance(parent, exp.Alias) and parent.parent is query:
        return "column alias"
    if isinstance(parent, exp.Column) and identifier.arg_key == "table":
        return "table"
    if isinstance(parent, exp.Column) and not parent.table:
        order = parent.parent.parent if isinstance(parent.parent, exp.Ordered) else None
        return "sort key" if order is not None and order.parent is query else "other"
    return "other"
