"""Conversion of a line of markdown to plain text."""

import html

import regex

from ..utils.unicode import normalize_nfc

CODE_SPAN = regex.compile(r"(?<!`)(`++)([^`\n]++)\1")
LINK = regex.compile(r"!?\[(\[\d++\]|[^\[\]\n]*+)\]\(([^()\s]*+)[^()\n]*+\)")
TAG = regex.compile(r"</?(?:b|i|u|em|strong|br|p|li|ul|ol|span|div)\b[^<>]*+>")
_SOURCE = r"(?i:(?:sources?|passages?|doc(?:ument)?s?|refs?|cite|chunk|context)[\s:_#-]{0,3})"
_NUMBERS = rf"\d{{1,2}}(?:(?:\s?[,–-]\s?|\s(?:and|&)\s){_SOURCE}?\d{{1,2}})*+"
CITATION = regex.compile(
    rf"\s?(?:\[\^\w++\]|\[{_SOURCE}{_NUMBERS}\]|\({_SOURCE}{_NUMBERS}\)|【[\d:]++(?:†[^【】]*+)?】"
    r"|(?<=\w.?)[(\[](?i:source): [^()\[\]]{1,80}+[)\]]"
    r"|\ue200cite\ue202[\w\ue202]*+\ue201|:contentReference\[oaicite:\d++\]\{index=\d++\}"
    r"|<sup>\[?[\d, ]++\]?</sup>(?!\s?\w)"
    # A bare [1] is a citation only after some words, unless it indexes a short name such as x.
    rf"|(?<=[\p{{L}}\d].{{2,40}})(?<!\b[a-z]{{1,3}}|_\w{{0,20}}|[=:]\s?|\b(?:is|returns?|gives)\s?)"
    rf"\[{_NUMBERS}\](?=\s?(?:[.,;:!?。，、।\[()【]|$)|\s\p{{Lu}}|\s\w+\s\w))"
)
# Struck-out text is retracted, and a prefix such as "Short answer:" has no content.
OMITTED_TEXT = regex.compile(
    r"(?<!\S)~~\w[^~]{0,200}+(?<=\S)~~"
    r"|^(?i:(?:short|quick) answer:|tl;dr:|(?:based on|according to) the"
    r" (?:provided |given )?(?:documents?|passages?|context|information)(?: provided| given)?,) "
)
EMPHASIS = regex.compile(
    r"(?<![\d)]\s?(?=\*\*\s?[\d(]))\*\*|(?<!\S)[*_](?=\w[^*_\n]{0,200}[*_](?!\w))"
    r"|(?<=(?<!\S)[*_]\w[^*_\n]{0,200})[*_](?!\w)"
)
YES_SYMBOLS, NO_SYMBOLS = "✅✔✓☑", "❌✖✗✘🚫"
LONE_SYMBOL = regex.compile(
    rf"(?<=^|[:,]\s?)[{YES_SYMBOLS}{NO_SYMBOLS}](?=\s?(?:[,.]|$))|^[{NO_SYMBOLS}]"
)
EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Emoji_Modifier}✓--[©®™↔]]", regex.V1)
CHARACTER_REPLACEMENTS = str.maketrans(
    {"’": "'", "‘": "'", "“": '"', "”": '"', "−": "-", "‑": "-"}
    | dict.fromkeys("\u200b\u2060\ufeff\ufe0f\x00")
)


def strip_markup(text: str) -> str:
    """Return `text` without emphasis, citation markers and emoji. Code spans are unchanged."""
    parts = CODE_SPAN.split(" ".join(text.translate(CHARACTER_REPLACEMENTS).split()))
    del parts[1::3]  # The backticks. Prose and code now alternate.
    parts[::2] = map(_strip_prose_markup, parts[::2])
    return " ".join(normalize_nfc("".join(parts)).split())


def _strip_prose_markup(text: str) -> str:
    text = LINK.sub(_format_link, text)
    text = OMITTED_TEXT.sub("", EMPHASIS.sub("", CITATION.sub("", text)))
    text = html.unescape(TAG.sub(" ", text))
    if text.isascii():
        return text
    return EMOJI.sub(
        "", LONE_SYMBOL.sub(lambda match: "yes" if match[0] in YES_SYMBOLS else "no", text)
    )


def _format_link(match: regex.Match[str]) -> str:
    """Return a link's label and URL, which is checkable too; nothing for a citation."""
    label, url = match.groups()
    if label.strip("^[]").isdigit():
        return ""
    return label if label == url or not url else f"{label} ({url})"
