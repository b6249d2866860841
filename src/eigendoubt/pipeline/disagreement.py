"""Measuring how much the answers to a question's clarifications differ."""

from itertools import combinations, permutations

from .. import limits
from ..checking.evidence import shorten_question
from ..decision.ambiguity import compute_disagreement, select_typical_answer
from ..decision.verdict import FIRM_PROBABILITY
from ..measures.arrays import CONTRADICTION, ENTAILMENT, softmax
from ..measures.definition import MeasureUnavailableError
from ..schema.check import Unchecked
from .evidence_builder import get_clarified_samples
from .session import ModelSession
from .state import AssessmentState

MAX_ENTAILMENT_CHARACTERS = 200  # Longer answers are compared by word overlap.
MAX_QUESTION_TOKENS = 50


async def measure_disagreement(state: AssessmentState, session: ModelSession) -> float | None:
    """Return a value from 0 to 1, or None if there are too few clarified samples."""
    try:
        groups = get_clarified_samples(state)
    except MeasureUnavailableError:
        return None
    if len(groups) < 2 or max(map(len, groups)) < 2:
        return None
    answers = [select_typical_answer(state.question, group) for group in groups]
    short_texts = [text for text in dict(answers) if len(text) <= MAX_ENTAILMENT_CHARACTERS]
    short_texts = short_texts[: limits.MAX_GENERATED_CLARIFICATIONS]
    equivalence = await _compare_answers(short_texts, state, session)
    return compute_disagreement(state.question, answers, equivalence)


async def _compare_answers(
    texts: list[str], state: AssessmentState, session: ModelSession
) -> dict[frozenset[str], bool]:
    """Return whether two texts are equivalent, for each pair with a confident prediction."""
    if not (pairs := list(permutations(texts, 2))):
        return {}
    question = shorten_question(state.question, MAX_QUESTION_TOKENS)
    inputs = [(f"{question} Answer: {first}", f"Answer: {second}") for first, second in pairs]
    try:
        logits = await session.entail_in_language(state.detect_languages(), inputs)
    except Unchecked:
        return {}
    probabilities, equivalence = dict(zip(pairs, softmax(logits), strict=True)), {}
    for first, second in combinations(texts, 2):
        directions = probabilities[first, second], probabilities[second, first]
        is_entailed = any(row[ENTAILMENT] >= FIRM_PROBABILITY for row in directions)
        if is_entailed or all(row[CONTRADICTION] >= FIRM_PROBABILITY for row in directions):
            equivalence[frozenset((first, second))] = is_entailed
    return equivalence
