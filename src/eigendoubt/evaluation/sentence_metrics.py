"""Compare methods by sentence, on records whose `wrong_spans` locate the errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from ..schema.record import Row
from ..schema.result import CheckedClaim
from .ranking_metrics import (
    RANKING_METRICS,
    bootstrap_metrics,
    compare_methods,
    compute_interval,
    compute_ranking_metrics,
)

Span = Sequence[int]


@dataclass(frozen=True)
class LabelledSentence:
    wrong: bool
    scores: dict[str, float]  # Only of the methods that scored its claims.


def label_sentences(
    claims: Sequence[CheckedClaim], sentence_spans: object, wrong_spans: Sequence[Span]
) -> list[LabelledSentence]:
    """Score and label each of `sentence_spans` or, if that is no list of spans, each claim.

    A sentence has the maximum score of the claims that overlap it, and risk 0 if there is none.
    """
    located = [
        ((claim.start, claim.end), claim)
        for claim in claims
        if claim.start is not None and claim.end is not None
    ]
    spans = sentence_spans if _is_span_list(sentence_spans) else [span for span, _ in located]
    sentences = []
    for span in spans:
        scores = {"risk": 0.0}
        for claim in (claim for claim_span, claim in located if _is_overlapping(span, claim_span)):
            for name, score in {"risk": claim.risk, **claim.scores}.items():
                if score is not None:
                    scores[name] = max(score, scores.get(name, score))
        is_wrong = any(_is_overlapping(span, wrong_span) for wrong_span in wrong_spans)
        sentences.append(LabelledSentence(is_wrong, scores))
    return sentences


def _is_span_list(value: object) -> TypeGuard[Sequence[Span]]:
    return isinstance(value, list) and all(
        isinstance(span, list | tuple) and [*map(type, span)] == [int, int] for span in value
    )


def _is_overlapping(left: Span, right: Span) -> bool:
    return left[0] < right[1] and right[0] < left[1]


def compare_by_sentence(records: Sequence[tuple[str, list[LabelledSentence]]]) -> Row | None:
    """Return the counts and each method's metrics, or None unless both classes are present.

    `records` holds each record's group and sentences. The positive class is the wrong sentences
    for `aupr`, and the correct ones for `aupr_right`.
    """
    sentences = [sentence for _, record_sentences in records for sentence in record_sentences]
    groups = [group for group, record_sentences in records for _ in record_sentences]
    wrong = np.array([sentence.wrong for sentence in sentences], bool)
    if wrong.all() or not wrong.any():
        return None
    scores = {}
    for name in dict.fromkeys(name for sentence in sentences for name in sentence.scores):
        values = np.array([sentence.scores.get(name, np.nan) for sentence in sentences])
        scores[name] = np.where(np.isnan(values), np.nanmin(values), values)
    methods = compare_methods(scores, wrong, groups)
    negated = {name: -values for name, values in scores.items()}
    replicates = bootstrap_metrics(negated, ~wrong, groups)
    for name, metrics in methods.items():
        metrics["aupr_right"] = compute_ranking_metrics(negated[name], ~wrong)["aupr"]
        metrics["aupr_right_ci"] = compute_interval(replicates[name][RANKING_METRICS.index("aupr")])
    return {"n": len(sentences), "positives": int(wrong.sum()), "methods": methods}
