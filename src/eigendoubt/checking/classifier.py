"""A user's entailment classifier as the checker."""

from collections.abc import Awaitable, Callable, Sequence

import numpy as np

from ..measures.arrays import softmax
from ..models.protocols import Pair
from ..schema.check import CheckRequest, Role, SegmentScore
from .evidence import Evidence, estimate_tokens, shorten_question
from .scoring import CheckFunction

PREMISE_TOKENS, QUESTION_TOKENS = 350, 50
SHORT_SEGMENT_TOKENS = 10


async def check_with_classifier(
    entail: Callable[[Sequence[Pair]], Awaitable[np.ndarray]],
    check_roles: CheckFunction,
    request: CheckRequest,
) -> list[SegmentScore]:
    """Score each claim with `entail`. It knows no greeting or refusal, so `check_roles` does."""
    scores = await check_roles(request)
    claims = [index for index, score in enumerate(scores) if score.role is Role.CLAIM]
    if not claims or not request.source:
        return scores
    evidence, question = Evidence([request.source]), request.question
    pairs = []
    for segment in (request.segments[index].strip() for index in claims):
        premise = evidence.select([segment], question, PREMISE_TOKENS)
        # A few words mean something only as the answer to the question.
        if min(map(estimate_tokens, (segment, premise))) <= SHORT_SEGMENT_TOKENS:
            premise = f"{shorten_question(question, QUESTION_TOKENS)} Answer: {premise}"
            segment = f"Answer: {segment}"
        pairs.append((premise, segment))
    probabilities = softmax(await entail(pairs)).tolist()
    for index, (contradiction, _, support) in zip(claims, probabilities, strict=True):
        scores[index] = SegmentScore(support, contradiction)
    return scores
