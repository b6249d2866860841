"""Errors that a parser can prove: an address or a value that no source has, a false equation."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import regex

from ..schema.check import CheckRequest
from ..text.formulas import parse_formula
from ..text.latex import normalize_maths
from ..text.markup import CITATION
from ..text.provenance import Provenance, trace_values
from ..text.segmentation import Span

_HOST = r"(?:[a-z\d-]++\.(?=[a-z\d]))++"
ADDRESS = regex.compile(
    r"(?<![\w.+@/-])(?:"
    rf"[\w.+-]++@{_HOST}[a-z]++"
    r"|https?://[^\s<>\"'`*|)\]]*[\w/]"
    rf"|{_HOST}(?:[a-z]{{2,}}+/[^\s<>\"'`*|)\]]*\w|(?:com|org|edu|gov|example)\b)"
    r"|\w[\w-]*+\.(?:pdf|docx?|xlsx?|pptx?|csv|txt|zip|exe|json|ya?ml|toml|ini|conf|cfg|log)\b"
    r")",
    regex.IGNORECASE,
)
URL_PREFIX = regex.compile(r"^(?:https?://)?(?:www\.)?")
# The number of a list item or a step, or of a passage in running text.
ORDINAL_MARKER = regex.compile(
    r"(?im)^[ \t#>*-]{0,12}\d{1,2}[.)](?=[\s*])|\b(?:step|passages?|sources?) \d{1,2}\b"
)
_NUMBER = r"\p{Sc}?(?:\d{1,3}(?:,\d{3})++|\d++)(?:\.\d++)?"
_OPERAND = rf"\(*+{_NUMBER}\)*+"
# Only a whole equation of bare numbers counts: a unit or a variable may change what it means.
EQUATION = regex.compile(
    rf"(?<=(?:^|[:=(]|\p{{L}}{{2}}[,.]?\s)[\s$*]*)(?<!\b(?i:of|plus|minus|times|by|mod|and)\s+)"
    rf"(?P<left>{_OPERAND}(?: ?[-+*/×÷x] ?{_OPERAND})++) ?= ?(?P<right>-?{_NUMBER})"
    r"(?![\d%!^/:,]*\d|[%!^a-z]|\s?[-+*/×÷x%=(]\s?[\d(\p{Sc}]|\s\d|\s?%)"
)


def find_missing_addresses(segment: str, source_text: str) -> Iterator[Span]:
    """Yield the span of each URL, e-mail address or file name that `source_text` lacks."""
    if "." not in segment[:-1]:
        return
    for match in ADDRESS.finditer(segment):
        address = regex.escape(URL_PREFIX.sub("", match[0].lower()).rstrip("/"))
        pattern = rf"(?<![\w-]){address}(?![\w-]|\.\w)"
        if not regex.search(pattern, source_text, regex.IGNORECASE):
            yield match.span()


def find_untraced_values(request: CheckRequest, language: str) -> list[list[Span]]:
    """Return for each segment the numbers and dates that are neither stated nor derivable."""
    answer = "".join(request.segments)
    for pattern in (CITATION, ORDINAL_MARKER):
        answer = pattern.sub(lambda match: " " * len(match[0]), answer)
    spans = [
        (start, end)
        for start, end, provenance in trace_values(
            request.question, request.source, answer, language
        )
        if provenance is Provenance.UNKNOWN and any(map(str.isnumeric, answer[start:end]))
    ]
    offsets = list(accumulate(map(len, request.segments), initial=0))
    return [
        [(start - low, min(end, high) - low) for start, end in sorted(spans) if low <= start < high]
        for low, high in pairwise(offsets)
    ]


def has_false_equation(segment: str, question: str) -> bool:
    """Whether `segment` has an arithmetic equation that is false, and is not the question's."""
    if "=" not in segment:
        return False
    for match in EQUATION.finditer(normalize_maths(segment.replace("**", ""))):
        left, right = (regex.sub(r"[\p{Sc},]", "", match[side]) for side in ("left", "right"))
        formula = parse_formula(regex.sub("[×x]", "*", left).replace("÷", "/"))
        if formula is None or formula.number is None or match[0] in question:
            continue
        # A result may be rounded or truncated to the digits that it shows.
        if abs(formula.number - float(right)) >= 0.999 * 10 ** -len(right.partition(".")[2]):
            return True
    return False
