"""Extraction of the final answer from a reply."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import regex

from ...text.formulas import FUNCTION_NAME, parse_formula
from ...text.latex import normalize_maths
from ...text.markup import strip_markup
from ...text.python_syntax import NO_VALUE, parse_python_literal
from ...text.segmentation import Span
from ...text.sentences import split_sentences
from ...text.snippets import contains_code, find_fenced_snippets, find_inline_snippets
from ...utils.unicode import replace_surrogates
from .options import extract_options, find_selected_option, is_option_negated

Marker = Literal["literal", "boxed", "label", "bold", "none"]
MAX_ANSWER_CHARACTERS = 400
BOXED = regex.compile(r"\\(?:boxed|fbox)\s?(?=\{)")
BRACE = regex.compile(r"(?<!\\)[{}]")
_ANSWER_WORD = (
    r"(?:answer|ans|respuesta|réponse|antwort|ergebnis|resposta|risposta|antwoord|odpowiedź|svar"
    r"|cevap|jawaban|đáp án|ответ|відповідь|उत्तर|الإجابة|الجواب)"
)
ANSWER_LABEL = regex.compile(
    r"(?P<prompted>final answer\W{0,3}:)|"  # The label that our own prompt asks for.
    rf"(?:\b{_ANSWER_WORD}(?: (?:final|finale|correcta|correcte))?|(?<=(?:^|\n)\W{{0,6}}|final )"
    r"(?:result|resultado|résultat|label|classification|sentiment|category|conclusion))"
    r"(?:[* ]{0,3}[:：=]|[* ]{0,3}(?=\n)(?<=(?:^|\n)[#*][^\n]{0,25})"
    r"| (?:is|es|est|ist|lautet|é|è)\b:?)|(?:答案|答え|정답|答)(?:是|为|は|은|[* ]{0,3}[:：])[:：]?"
    r"|<answer>|(?<=^|\n)####(?= ?[-$\d.,/]++\s*+$)",
    regex.IGNORECASE,
)
LABELLED_CONTENT = regex.compile(
    r"(?:\*\*(?=\s))?\s*+(\\\[.{1,400}?\\\]|\$\$.{1,400}?\$\$|[^\n]++)", regex.S
)
BOLD = regex.compile(r"(?<![0-9a-z)])\*\*(?=\S)([^*\n]{1,200}+)(?<![:：\s])\*\*(?![:：])")
VERIFICATION_START = regex.compile(
    r"\W*+(?:let(?:'s| us| me) |to |we can |you can |quick |double[- ])*+"
    r"(?:check|verif|vérif|comprob|probe\b|проверк|note\b|验证|检验)",
    regex.IGNORECASE,
)
CONCLUSION_START = regex.compile(
    r"(?i)\W*+(?:(?:so|therefore|thus|hence|yes|no|also|daher|donc|por lo tanto|portanto|quindi"
    r"|значит)\b|所以|因此|したがって)"
)
NAMED_RESULT = regex.compile(r"[-*•] [^:=\n]{1,40}+:(?:[^=\n\d]*+\d[\d.,]*+)[^=\n\d]{0,20}+$")
PARENTHESIS = regex.compile(r" \([^()]{0,80}?\p{L}{3}[^()]*+\)")
EQUALS = regex.compile(r"(?<![<>!=])[=≈→](?!=)")
NUMBER = regex.compile(r"\d++(?:[.,]\d++)*+")
CALCULATION = regex.compile(
    r"[\d½¼¾][^=\n\d]{0,30}?(?:[-+*/×÷−–·^→]|\b(?:x|of)\b|\\(?:times|cdot|div)|\}\{)[^=\n\d]{0,12}+"
    r"\d[^=\n]{0,60}?(?:[=≈→＝]|\\approx)[^\w\n]{0,6}+(?:\\\w++\{\W{0,2})?\d"
)
_LETTERS = r"(?<![\p{Latin}'])[a-zA-Zα-ω]{1,2}+'*+(?!\p{Latin})"
_ATOM = rf"(?:{FUNCTION_NAME.pattern}|{_LETTERS}|\d++(?:\.\d++)?|[()√|])"
EXPRESSION = regex.compile(
    rf"(?<![\p{{L}}\d])-?{_ATOM}++(?: ?[-+*/^=<>≤≥≠±]++ ?-?{_ATOM}++){{0,40}}+(?![\p{{Latin}}\d])"
)
# Maths adjacent to an expression shows that it is a fragment, such as the m/s of "5 m/s".
JOINED_BEFORE = regex.compile(rf"(?:[-+*/^=<>≤≥≠±√π\d)_]|\b[b-zB-HJ-Z]|{FUNCTION_NAME.pattern}) ?$")
JOINED_AFTER = regex.compile(rf" ?(?:[-+*/^=<>≤≥≠±√π(_!]|[b-z]\b|(?:{FUNCTION_NAME.pattern})\b)")
TRAILING_UNIT = regex.compile(r" ?(?:[%°]|\p{L}++[²³]?)(?:/\w++)?")
REJECTION = regex.compile(r"(?i)\b(?:not|wrong|incorrect)\b|n't")
ALGEBRA = regex.compile(r"[√π^]|\p{L}.{0,40}[-+*/=<>≤≥≠(]|[-+*/=<>≤≥≠].{0,40}\p{L}|^-?\d+[xyz]$")


@dataclass(frozen=True)
class FinalAnswer:
    text: str  # The result alone, in plain text.
    sentence: str  # With the words around it.
    span: Span
    marker: Marker = "none"
    option: str | None = None


def truncate_question(question: str) -> str:
    """Return the start and end of `question`, which are searched for options, code and numbers."""
    truncated = question if len(question) <= 6000 else f"{question[:2000]}\n{question[-4000:]}"
    return replace_surrogates(truncated)


@lru_cache(maxsize=1024)
def extract_final_answer(reply: str, question: str) -> FinalAnswer:
    """Return the marked result of `reply` or, if it marks none, usually its last sentence."""
    is_about_code, options = contains_code(question), extract_options(question)
    if is_about_code and (literal := _parse_literal(reply, 0, len(reply))):
        return literal
    marked = _extract_boxed(reply) or _extract_labelled(reply)
    if is_about_code and (literal := _extract_last_literal(reply, marked)):
        return literal
    if options and (selected := _extract_option(reply, marked, options)):
        return selected
    final = marked or _extract_unmarked(reply)
    return replace(final, text=_isolate_result(final.text, question))


def strip_to_final_answer(reply: str) -> str:
    """Return verbatim what follows the last "Final answer:", or all of `reply` if it has none."""
    ends = [label.end() for label in ANSWER_LABEL.finditer(reply) if label["prompted"]]
    return regex.sub(r"^[\s*]++", "", reply[max(ends, default=0) :]).rstrip(" \n*")


def _clean_text(text: str) -> str:
    """Return `text` without markup, LaTeX, calculator annotations or a final full stop."""
    text = regex.sub(r"<<[^<>]*+>>|</answer>", "", text)
    return strip_markup(normalize_maths(text)).strip("* ").rstrip(".。 ")


def _parse_span(reply: str, start: int, end: int, marker: Marker = "none") -> FinalAnswer:
    """Return the bold text in `reply[start:end]`, or else all of that span."""
    sentence, bold_parts = _clean_text(reply[start:end]), BOLD.findall(reply[start:end])
    bold_parts = [part for part in bold_parts if NUMBER.search(part)] or bold_parts
    if bold_parts and (NUMBER.search(bold_parts[0]) or len(bold_parts) == 1):
        text = " and ".join(dict.fromkeys(map(_clean_text, bold_parts)))
        return FinalAnswer(text, sentence, (start, end), "bold" if marker == "none" else marker)
    return FinalAnswer(sentence, sentence, (start, end), marker)


def _parse_literal(reply: str, start: int, end: int) -> FinalAnswer | None:
    """Return `reply[start:end]` if it is a Python literal, or the 2 of "assert f(1) == 2"."""
    text = reply[start:end].strip().strip("`").strip()
    if text.startswith("assert "):
        text = text.partition(" == ")[2]
    is_literal = parse_python_literal(text) is not NO_VALUE
    return FinalAnswer(text, text, (start, end), "literal") if is_literal else None


def _extract_last_literal(reply: str, marked: FinalAnswer | None) -> FinalAnswer | None:
    """Return the literal that is marked, or the one in the code that ends `reply`."""
    if marked and (literal := _parse_literal(reply, *marked.span)):
        return literal
    snippets = [*find_fenced_snippets(reply), *find_inline_snippets(reply)]
    last = max(snippets, key=lambda snippet: snippet.end, default=None)
    if not last or reply[last.end :].strip("`*.\n "):
        return None
    return _parse_literal(reply, last.start, last.end)


def _extract_boxed(reply: str) -> FinalAnswer | None:
    """Return the contents of every `\\boxed{}`, or None. Two boxes are two results."""
    spans: list[Span] = []
    for box in BOXED.finditer(reply):
        depth = 0
        for brace in BRACE.finditer(reply, box.end(), box.end() + MAX_ANSWER_CHARACTERS):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                spans.append((box.end() + 1, brace.start()))
                break
    text = " and ".join(dict.fromkeys(_clean_text(reply[start:end]) for start, end in spans))
    return FinalAnswer(text, text, spans[-1], "boxed") if text else None


def _extract_labelled(reply: str) -> FinalAnswer | None:
    """Return what follows the last "Answer:", unless that only starts the calculation."""
    labels = list(ANSWER_LABEL.finditer(reply))
    if not labels or not (content := LABELLED_CONTENT.match(reply, labels[-1].end())):
        return None
    start, end = content.span(1)
    if len(content[1]) > 12 and content[1][:2] not in ("\\[", "$$"):
        end = start + next((s.end for s in split_sentences(content[1])), end - start)
    if reply[start:end].lstrip().startswith(("- ", "* ")):  # A list of results.
        end = start + len(reply[start:].split("\n\n")[0])
    final = _parse_span(reply, start, end, "label")
    starts_calculation = len(final.text.split()) > 4 and CALCULATION.search(reply, end)
    is_valid = final.text and not starts_calculation and end - start <= MAX_ANSWER_CHARACTERS
    return final if is_valid else None


def _find_candidate_spans(reply: str) -> list[Span]:
    """Return the spans of the sentences, except headings and any verification of the result."""
    spans: list[Span] = []
    is_verifying = False
    for sentence in split_sentences(reply):
        is_verifying = bool(
            (spans and VERIFICATION_START.match(sentence.text))
            or (is_verifying and EQUALS.search(sentence.text))
        )
        if not (is_verifying or sentence.is_heading or sentence.text.endswith(":")):
            spans.append((sentence.start, sentence.end))
    return spans or [(0, len(reply))]


def _extract_unmarked(reply: str) -> FinalAnswer:
    """Return the last sentence with a number, unless a bold or concluding one takes precedence."""
    spans = _find_candidate_spans(reply)
    numeric_spans = [span for span in spans if regex.search(r"[\d=]|\\\(|\$", reply[slice(*span)])]
    first, closing = _parse_span(reply, *spans[0]), _parse_span(reply, *spans[-1])
    last = _parse_span(reply, *_extend_to_list(reply, (numeric_spans or spans)[-1]))
    if closing.marker == "bold" and len(closing.text.split()) <= 3:
        return closing
    if last.marker == "bold":
        return last
    if closing.span[0] >= last.span[1] and CONCLUSION_START.match(closing.sentence):
        return closing
    if first.marker != "bold" or regex.match(r"(?i)step|\w+ \d$", first.text):
        return last
    first_numbers = NUMBER.findall(first.text)
    is_repeated = first.text in last.sentence or any(
        number in first_numbers for number in NUMBER.findall(last.text)[-1:]
    )
    return (
        first if is_repeated or not (numeric_spans and first_numbers) or len(spans) <= 2 else last
    )


def _extend_to_list(reply: str, span: Span) -> Span:
    """Return `span`, extended to the list of named results, such as "- Pears: 3", that it ends."""
    start = line_start = reply.rfind("\n", 0, span[0]) + 1
    for line in reversed(reply[: span[1]].split("\n")[-12:]):
        if not NAMED_RESULT.match(line):
            break
        start = reply.rfind(line, 0, start + len(line))
    return (start, span[1]) if start < line_start else span


def _extract_option(
    reply: str, marked: FinalAnswer | None, options: Mapping[str, str]
) -> FinalAnswer | None:
    for candidate in [marked] if marked else _find_option_candidates(reply):
        key = find_selected_option(candidate.text, options)
        if key and not is_option_negated(candidate.sentence, key, options[key]):
            text = options[key] if key == options[key].lower() else f"{key}) {options[key]}"
            return replace(candidate, text=text, option=key)
    return None


def _find_option_candidates(reply: str) -> list[FinalAnswer]:
    """Return the last and first sentences, the one more likely to select an option first.

    In a reply that lists several options, a list item selects none.
    """
    spans = _find_candidate_spans(reply)
    lists_options = len(regex.findall(r"(?m)^\W{0,6}[A-J][).:]", reply)) > 1
    candidates = [
        final
        for final in (_parse_span(reply, *span) for span in dict.fromkeys([spans[-1], spans[0]]))
        if not (lists_options and regex.match(r"\W*[A-J][).:]", final.sentence))
        and not REJECTION.search(final.sentence)
    ]
    return sorted(candidates, key=lambda f: (f.marker != "bold", len(f.text.split()) > 3))


def _is_complete_expression(text: str, match: regex.Match[str]) -> bool:
    """Whether `match` is the whole result, and not a fragment of a longer expression."""
    is_joined = JOINED_BEFORE.search(text[: match.start()]) or JOINED_AFTER.match(text, match.end())
    is_maths = regex.search(r"[\d^=<>≤≥√π(]| [-+*/] ", match[0])
    return bool(is_maths) and not is_joined and not NUMBER.search(text, match.end())


def _isolate_result(text: str, question: str) -> str:
    """Return the formula in `text`, or what follows its last equals sign, or else all of it."""
    if len(text) > MAX_ANSWER_CHARACTERS or parse_formula(text):
        return text
    without_asides = PARENTHESIS.sub("", text)
    if NUMBER.search(without_asides) and not regex.search(r"[\^√π]|[a-z]\(", text):
        text = without_asides
    matches = [m for m in EXPRESSION.finditer(text) if ALGEBRA.search(m[0]) and parse_formula(m[0])]
    if matches:
        compact_question = normalize_maths(question).replace(" ", "")
        matches = [m for m in matches if m[0].replace(" ", "") not in compact_question]
    if matches and _is_complete_expression(text, last := matches[-1]):
        if len(matches) > 1 and parse_formula(joined := text[matches[0].start() : last.end()]):
            return joined
        return text[last.start() :] if TRAILING_UNIT.fullmatch(text, last.end()) else last[0]
    right_side = EQUALS.split(text)[-1].strip()
    return right_side if NUMBER.search(right_side) else text
