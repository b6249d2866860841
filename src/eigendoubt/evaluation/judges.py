"""Judges, which compare an answer with reference answers."""

import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import Any

from rapidfuzz import fuzz

from ..answers.code.answer_type import extract_programs
from ..answers.code.normalization import is_same_program
from ..answers.final.equivalence import compare_final_answers
from ..answers.final.extraction import extract_final_answer, truncate_question
from ..answers.json.answer_type import parse_json_reply
from ..answers.json.parsing import dump_unordered_json, is_tool_call
from ..models.prompts.few_shot import build_few_shot_prompt
from ..schema.messages import Message
from ..schema.source import Source
from .judge_words import NEGATIONS, JudgeTokens, is_refusal, tokenize_for_judge

ARTICLES = re.compile(r"\b(?:a|an|the)\b")
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def _tokenize_squad(text: str) -> list[str]:
    """Return the tokens of `text` after SQuAD's normalisation."""
    return ARTICLES.sub(" ", text.lower().translate(NO_PUNCTUATION)).split()


def judge_by_exact_match(question: str, answer: str, reference: str) -> bool:
    """Return whether the texts are equal after SQuAD's normalisation."""
    return _tokenize_squad(answer) == _tokenize_squad(reference) != [] or answer == reference


def judge_by_token_f1(question: str, answer: str, reference: str) -> bool:
    """Return whether the token F1 of the texts is at least 0.5."""
    answer_tokens, reference_tokens = _tokenize_squad(answer), _tokenize_squad(reference)
    shared_count = (Counter(answer_tokens) & Counter(reference_tokens)).total()
    return shared_count > 0 and 4 * shared_count >= len(answer_tokens) + len(reference_tokens)


def judge_by_recall(question: str, answer: str, reference: str) -> bool:
    """Return whether `answer`, of any length, has the words that `reference` adds to `question`."""
    question_words = tokenize_for_judge(question).content
    actual, expected = tokenize_for_judge(answer), tokenize_for_judge(reference)
    if not expected.content:
        return judge_by_exact_match(question, answer, reference)
    is_short_refusal = is_refusal(answer) and len(actual.sequence) < 12
    if is_short_refusal or _is_reference_negated(actual, expected):
        return False
    required = expected.content - question_words or expected.content
    matched = {word for word in required if _contains_word(actual, word, word in expected.numbers)}
    concatenated = "".join(word for word in expected.sequence if word in expected.content)
    if matched == required or concatenated in _join_adjacent_words(actual):
        return True
    novel = actual.content - question_words
    is_subset = bool(novel) and novel <= required
    if required & expected.numbers - matched:
        # A year alone matches a full date, but a different number is a different answer.
        return is_subset and bool(novel & expected.numbers)
    # A short answer with half of a name is a different name: "John Adams", "John Kennedy".
    is_different_name = len(novel) <= 3 and 2 * len(matched) <= len(expected.content)
    return is_subset or (len(matched) / len(required) >= 0.5 and not is_different_name)


def _contains_word(tokens: JudgeTokens, word: str, exact: bool) -> bool:
    if word in tokens.content:
        return True
    return not exact and len(word) > 4 and any(fuzz.ratio(word, w) >= 82 for w in tokens.content)


def _join_adjacent_words(tokens: JudgeTokens) -> set[str]:
    """Return the words and their joined bigrams, so that "basket ball" matches "basketball"."""
    words = [word for word in tokens.sequence if word.isalpha()]
    return {*words, *map(str.__add__, words, words[1:])}


def _is_reference_negated(answer: JudgeTokens, reference: JudgeTokens) -> bool:
    """Return whether a negation directly precedes every mention of `reference` in `answer`."""
    words = [word for word in answer.sequence if word in answer.content]
    preceding_words = [
        previous
        for previous, word in pairwise(["", *words])
        if word in reference.content and previous not in reference.content
    ]
    is_always_negated = bool(preceding_words) and set(preceding_words) <= NEGATIONS - {"no"}
    return is_always_negated and not reference.is_negated


def judge_final_answer(question: str, answer: str, reference: str) -> bool:
    """Return whether the final answers are equal. If parsing cannot decide, `recall` does."""
    truncated = truncate_question(question)
    actual, expected = (extract_final_answer(text, truncated) for text in (answer, reference))
    is_equal = compare_final_answers(actual, expected, truncated, lambda: "en")
    return judge_by_recall(question, actual.text, expected.text) if is_equal is None else is_equal


def judge_json(question: str, answer: str, reference: str) -> bool:
    """Return whether all fields are equal. List order matters only in lists of numbers."""
    actual, expected = parse_json_reply(Source(answer)), parse_json_reply(Source(reference))
    if not (actual and expected):
        return False
    return _serialize_for_comparison(actual.value) == _serialize_for_comparison(expected.value)


def _serialize_for_comparison(value: Any) -> str:
    """Return canonical JSON. A single tool call is unwrapped from its list."""
    is_single_call = isinstance(value, list) and len(value) == 1 and is_tool_call(value[0])
    return dump_unordered_json(value[0] if is_single_call else value)


def judge_code(question: str, answer: str, reference: str) -> bool:
    """Return whether the programs differ only in layout, comments and local names."""
    pairs = product(extract_programs(Source(reference)), extract_programs(Source(answer)))
    return any(is_same_program(expected, actual) for expected, actual in pairs)


RULE_BASED_JUDGES: dict[str, Callable[[str, str, str], bool]] = {
    "recall": judge_by_recall,
    "exact": judge_by_exact_match,
    "f1": judge_by_token_f1,
    "final": judge_final_answer,
    "json": judge_json,
    "code": judge_code,
}
JUDGE_NAMES = (*RULE_BASED_JUDGES, "llm")


def build_judge_prompt(question: str, answer: str, references: Sequence[str]) -> list[Message]:
    def format_case(question: str, references: Sequence[str], answer: str) -> str:
        return (
            f"Question: {question}\nExpected: {' | '.join(references[:5])}\nGiven: {answer}\n"
            "Does the given answer match?"
        )

    return build_few_shot_prompt(
        "You mark quiz answers. Reply yes if the given answer means the same as an expected one, "
        "even in other or more words. Otherwise reply no.",
        [
            (format_case("Who wrote Emma?", ["Jane Austen"], "It is a novel by Austen."), "yes"),
            (format_case("When did the Suez Canal open?", ["1869"], "It opened in 1896."), "no"),
            (format_case("Which metal is liquid?", ["mercury"], "bromine"), "no"),
            (format_case("Where is Ohio?", ["United States"], "USA"), "yes"),
        ],
        format_case(question, references, answer),
    )


def parse_judgement(reply: str) -> bool | None:
    """Return whether `reply` starts with "yes", or None if it starts with neither yes nor no."""
    match = re.match(r"\W*(yes|no)\b", reply, re.IGNORECASE)
    return match[1].lower() == "yes" if match else None
