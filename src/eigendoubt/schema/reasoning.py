"""Separation of a reply's answer from the reasoning that precedes it.

Ambiguous text counts as answer: checking extra text costs accuracy, but skipped text is unchecked.
"""

import re

TURN = r"(?:<\|start\|>assistant)?"
FINAL = TURN + r"<\|channel\|>final(?: ?<\|constrain\|>\w{1,20})?<\|message\|>"
MARKERS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<reasoning>": "</reasoning>",
    r"\[THINK\]": r"\[/THINK\]",
    "◁think▷": "◁/think▷",
    r"<\|channel>thought": r"<channel\|>",
    TURN + r"<\|channel\|>analysis<\|message\|>": rf"(?:<\|end\|>)?{FINAL}|<\|end\|>",
}
INLINE_CODE = r"`[^`\n]*`"
BLOCKS = [
    (re.compile(rf"\s*{opening}", re.I), re.compile(rf"{INLINE_CODE}|(?P<end>{closing})", re.I))
    for opening, closing in MARKERS.items()
]
CODE_OR_MARKER = re.compile(
    rf"```.*?(?:```|\Z)|{INLINE_CODE}|(?P<end>{'|'.join(MARKERS.values())})"
    rf"|(?P<start>{'|'.join(MARKERS)}|<\|channel\|>)",
    re.I | re.S,
)
LEADING_FINAL = re.compile(rf"\s*{FINAL}", re.I)
END_OF_TURN = re.compile(r"<\|(?:return|end)\|>\Z", re.I)
# The channel names that remain when a server strips the special tokens.
BARE_CHANNELS = re.compile(r"\s*analysis\S.*?assistantfinal", re.S)
PROSE_BEFORE = re.compile(r"(?:[^\s.!?。\uff01\uff1f] +|:\s*|[(\[{“«]|(?:^|\s)[\"'*_]+)\Z")
PROSE_AFTER = re.compile(r"[,;:)\]”»]|[.?!](?:\s|\Z)| +(?:tag|token|marker|is|ends|closes)s?\b")
OPEN_AT_END = re.compile(rf"(?:{'|'.join(MARKERS)})\s*\Z", re.I)
MARKER_TOKEN = re.compile(
    rf"{'|'.join([*MARKERS, *MARKERS.values()])}|<\|(?:start|channel|message|constrain)\|>"
    r"|<\|channel>",
    re.I,
)
CONTEXT_CHARACTERS = 20


def find_answer_span(text: str) -> tuple[int, int]:
    """Return the span of the answer in `text`, without leading reasoning or outer whitespace.

    The span is empty if the reasoning never closes. A block that follows other text is included.
    """
    start = _skip_blocks(text, 0)
    if not start and (start := _skip_unopened_block(text)):
        start = _skip_blocks(text, start)
    answer = text[start:].lstrip()
    start = len(text) - len(answer)
    return start, start + len(END_OF_TURN.sub("", answer.rstrip()).rstrip())


def strip_reasoning(text: str) -> str:
    return text[slice(*find_answer_span(text))]


def has_reasoning(text: str) -> bool:
    return strip_reasoning(text) != text.strip()


def find_open_marker(prompt: str) -> str:
    """Return the reasoning marker that a rendered `prompt` ends with, or ""."""
    return match[0] if (match := OPEN_AT_END.search(prompt)) else ""


def is_reasoning_marker(token: str) -> bool:
    """Return whether the special `token` is needed to separate reasoning from the answer."""
    return bool(MARKER_TOKEN.fullmatch(token))


def _skip_blocks(text: str, start: int) -> int:
    """Return the offset after the consecutive reasoning blocks that begin at `start`."""
    while not (final := LEADING_FINAL.match(text, start)):
        for opening, closing in BLOCKS:
            if opened := opening.match(text, start):
                ends = (match for match in closing.finditer(text, opened.end()) if match["end"])
                if not (closed := next(ends, None)):
                    return len(text)
                start = closed.end()
                break
        else:
            return start
    return final.end()


def _skip_unopened_block(text: str) -> int:
    """Return the offset after reasoning whose opening marker was in the prompt, or 0."""
    if bare_match := BARE_CHANNELS.match(text):
        return bare_match.end()
    for match in CODE_OR_MARKER.finditer(text):
        if match["start"]:
            break
        if not match["end"] or match["end"].lower() == "<|end|>":  # That also ends plain turns.
            continue
        before = text[max(0, match.start() - CONTEXT_CHARACTERS) : match.start()]
        if not (PROSE_BEFORE.search(before) or PROSE_AFTER.match(text, match.end())):
            return match.end()
    return 0
