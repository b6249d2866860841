"""The options that a question offers, and the one that a reply selects."""

from collections.abc import Mapping
from functools import lru_cache

import regex

OPTION_MARKER = regex.compile(r"(?<=^|\s)\**[(（]?([A-Ja-j])(?:[)）．、]|[.:](?=\s))\**\s*+")
CLASSIFICATION_TASK = regex.compile(
    r"\b(?:[ck]lass?ifi?[cyqzke]|label|categor|catégor|kategor|sentiment|классифи)|分类|分類",
    regex.I,
)
_LABEL = r"[\"'`*]*+\p{L}[\p{L}_-]{0,30}+[\"'`*]*+"
_OR = r"(?:or|oder|ou|o|of|или)"
LABEL_LIST = regex.compile(
    rf"(?<![\w-])({_LABEL})(?:(?:(?:, ?|/| \| )(?!{_OR} )({_LABEL})){{0,30}}+,? {_OR} ({_LABEL})"
    rf"|(?:(?:, ?|/| \| )({_LABEL})){{2,30}}+)"
)
# A and I are option letters only if no word follows: "A patient" and "I think" name no option.
OPTION_LETTER = regex.compile(
    r"(?<![\p{Latin}\d'’-])(?:(?<=^|\()[a-j](?=[).]|$)|[B-HJ](?![\p{Latin}\d'’+#-])"
    r"|[AI](?![\p{Latin}\d'’+#-]| (?!is |and |or )\p{Ll}))"
)
TASK_VERB = regex.compile(
    r"(?i)(?:explain|list|describe|define|state|name|give|find|calculate|compute|determine|solve"
    r"|show|prove|derive|write|compare|discuss|summari[sz]e|outline|evaluate|identify)\b"
)
TRAILING_CONJUNCTION = regex.compile(r"\b(?:and|then|und|et|и)$")
CHOICE_CUE = regex.compile(r"(?i)[?？]|\b(?:which|choose|select|pick|options?)\b")
# What negates the option that follows it, and what rejects the option before it.
_NEGATION = (
    r"(?i:(?:\b(?:not|never|cannot|neither|except|anything but|(?:other|rather) than|nicht|pas|non"
    r"|no es|não é|не)|n't|不是|不选)"
    r"(?: (?:be|the|option|choice|answer|letter|la|die|\w+ly))*) ?[(\"']?"
)
_REJECTION = (
    r"(?i:[)\"']? is(?:(?: \w+ly)? (?:wrong|incorrect)|(?:n't|(?: \w+ly)? not)"
    r"(?: the)? (?:correct|right|answer))\b)"
)


@lru_cache(maxsize=256)
def extract_options(question: str) -> Mapping[str, str]:
    """Return each option's text by its letter, or each class label by its lower-case form."""
    markers: list[regex.Match[str]] = []
    for marker in OPTION_MARKER.finditer(question):
        if marker[1] in "Aa" and (len(markers) < 2 or marker[1] == markers[0][1]):
            markers = [marker]
        elif markers and ord(marker[1]) == ord(markers[-1][1]) + 1:
            markers.append(marker)
    if len(markers) > 1:
        ends = [marker.start() for marker in markers[1:]] + [len(question)]
        options = {
            marker[1].upper(): question[marker.end() : end].split("\n")[0].strip(" ,;.")
            for marker, end in zip(markers, ends, strict=True)
        }
        return {} if _is_multipart_task(question, markers[0], [*options.values()]) else options
    if CLASSIFICATION_TASK.search(question) and (match := LABEL_LIST.search(question)):
        labels = [label.strip("\"'`*") for group in range(1, 5) for label in match.captures(group)]
        return {label.lower(): label for label in labels}
    return {}


def _is_multipart_task(question: str, first_marker: regex.Match[str], items: list[str]) -> bool:
    """Whether the lettered `items` are parts to answer, as in "(a) explain X and (b) list Y"."""
    if any(item.endswith("?") or TRAILING_CONJUNCTION.search(item) for item in items[:-1]):
        return True
    if CHOICE_CUE.search(question[: first_marker.start()]):
        return False
    are_clauses = first_marker[1].islower() and all(len(item.split()) > 3 for item in items)
    return are_clauses or all(map(TASK_VERB.match, items))


def is_option_negated(sentence: str, key: str, option: str) -> bool:
    """Whether `sentence` names the option in order to reject it, as in "definitely not B"."""
    # A lower-case letter before a word is an article.
    letter = rf"{regex.escape(key)}|{regex.escape(key.lower())}(?! \w)"
    mention = rf"(?:{letter}|(?i:{regex.escape(option or key)}))(?!\p{{Latin}})"
    return bool(regex.search(rf"{_NEGATION}{mention}|\b{mention}{_REJECTION}", sentence))


def find_selected_option(text: str, options: Mapping[str, str]) -> str | None:
    """Return the key of the only option that plain `text` names, by its letter or in full."""
    named = {
        key: option
        for key, option in options.items()
        if option.lower() in text.lower()
        and regex.search(rf"(?<![\w.-]){regex.escape(option)}(?!\w|[.,]\d)", text, regex.I)
    }
    remainder = text
    for option in named.values():  # "Vitamin C" is not option C.
        remainder = remainder.replace(option, " ") if len(option) > 1 else remainder
    by_letter = {letter.upper() for letter in OPTION_LETTER.findall(remainder)} & options.keys()
    by_text = {k for k, o in named.items() if not any(o != p and o in p for p in named.values())}
    selected = by_letter if by_letter and by_letter <= by_text else by_letter | by_text
    return selected.pop() if len(selected) == 1 else None
