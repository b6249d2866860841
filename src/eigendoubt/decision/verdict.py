"""From a support table to each claim's status, and to the answer's risk, verdict and cause."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

from ..checking.table import AbstentionCause, Cell, Row, Table
from ..schema.result import Cause, CheckedClaim, ClaimStatus, Quotation, Verdict
from . import reasons
from .features import Features, compute_claim_features, drop_likelihood_features
from .risk import (
    compute_answer_features,
    compute_logit,
    compute_probability,
    load_risk_weights,
    sigmoid,
)
from .threshold import DecisionThreshold

# Limits that no threshold overrides.
FIRM_PROBABILITY = 0.9
MIN_PASSAGE_SUPPORT = 0.02
MAX_CONTRADICTING_SHARE = 0.35  # Of the samples, for one claim among several.
MIN_SUPPORTING_SHARE = 0.5  # Of the samples that support any claim of several.
MIN_VERIFYING_SHARE = 0.25  # Of the verifier's samples that agree with a claim.
# The minimum risk of a claim that is past one of those limits.
UNSUPPORTED_RISK, DISPUTED_RISK, REFUTED_RISK = 0.25, 0.5, 0.9
ABSTENTION_CAUSES: dict[AbstentionCause, Cause] = {
    "empty": "unsupported",
    "false_refusal": "contradicted",
    "declined": "declined",
    "cut_off": "cut_off",
    "unchecked": "unchecked",
}


@dataclass(frozen=True)
class Decision:
    risk: float | None
    verdict: Verdict
    cause: Cause
    reason: str
    calibrated: bool = False
    claims: Sequence[CheckedClaim] = ()
    features: Features | None = None
    eligible: bool = False  # Whether a high enough threshold would give `answer`.

    def with_clarify_verdict(self, reason: str) -> Self:
        return replace(self, verdict="clarify", cause="ambiguous", reason=reason)

    def with_scores(self, scores: Sequence[dict[str, float | None]]) -> Self:
        """The same decision, with other methods' scores for each claim."""
        pairs = zip(self.claims, scores, strict=True)
        return replace(self, claims=[c.model_copy(update={"scores": s}) for c, s in pairs])


def compute_uncalibrated_risk(table: Table) -> float:
    """Return the stopping rule's risk, which no calibration or interface changes."""
    claims = [drop_likelihood_features(features) for features in compute_claim_features(table)]
    weights = load_risk_weights()
    return compute_probability(compute_answer_features(claims, weights), weights)


def decide(table: Table, threshold: DecisionThreshold) -> Decision:
    """A calibrated threshold may be high, but a claim that nothing supports never passes."""
    if table.abstention_cause:
        claims = [_build_checked_claim(row, 1.0, "contradicted") for row in table.rows]
        cause = ABSTENTION_CAUSES[table.abstention_cause]
        return Decision(1.0, "abstain", cause, reasons.explain_abstention(table), claims=claims)
    weights, calibration = load_risk_weights(), threshold.calibration
    claim_features = compute_claim_features(table)
    if calibration:
        claim_features = list(map(drop_likelihood_features, claim_features))
    features = compute_answer_features(claim_features, weights)
    answer_logit = compute_logit(features, calibration.weights if calibration else weights)
    # A calibration moves every claim as far as it moves the answer.
    shift = answer_logit - compute_logit(features, weights)
    floors = _compute_risk_floors(table)
    risks = [
        max(sigmoid(compute_logit(claim, weights) + shift), floor)
        for claim, floor in zip(claim_features, floors, strict=True)
    ]
    worst = max(range(len(risks)), key=lambda index: (floors[index] > 0, risks[index]))
    risk = risks[worst] = max(sigmoid(answer_logit), *floors)
    risks = [min(value, risk) for value in risks]
    passes = risk <= threshold.value and not any(floors)
    statuses = [
        _get_status(row, not floor and value <= threshold.value)
        for row, value, floor in zip(table.rows, risks, floors, strict=True)
    ]
    if contradicted := [index for index, status in enumerate(statuses) if status == "contradicted"]:
        worst = max(contradicted, key=risks.__getitem__)
    cause = statuses[worst]
    if table.no_claims:
        cause = "no_claims" if passes else "unsupported"
    elif (passages := table.rows[worst].passages) and passages.miscited:
        cause = "miscited"
    return Decision(
        risk,
        "answer" if passes else "abstain",
        cause,
        reasons.explain_verdict(table, worst, statuses, risk, threshold),
        bool(calibration),
        [] if table.no_claims else list(map(_build_checked_claim, table.rows, risks, statuses)),
        features,
        eligible=not any(floors),
    )


def _compute_risk_floors(table: Table) -> list[float]:
    """Return the minimum risk of each claim that no threshold may pass, and 0 for any other."""
    supporting = _find_supporting_samples([row.samples for row in table.rows])
    verifying = _find_supporting_samples([row.verifier for row in table.rows])
    floors = []
    for row in table.rows:
        if row.passages:
            is_unsupported = (
                row.passages.support < MIN_PASSAGE_SUPPORT
                or row.passages.contradiction >= FIRM_PROBABILITY
            )
        else:
            needs_samples = bool(row.samples) or not (row.commentary or table.no_claims)
            is_unsupported = needs_samples and not any(cell.supports for cell in row.samples)
        if len(table.rows) > 1 and row.samples:
            contradicting = fmean(cell.contradiction >= FIRM_PROBABILITY for cell in row.samples)
            # Where most samples support nothing, the claims that a few do state are no safer.
            is_unsupported |= contradicting >= MAX_CONTRADICTING_SHARE
            is_unsupported |= fmean(supporting) < MIN_SUPPORTING_SHARE
        verified = [
            v and not cell.contradicts for v, cell in zip(verifying, row.verifier, strict=False)
        ]
        is_disputed = bool(verified) and fmean(verified) < MIN_VERIFYING_SHARE
        is_disputed |= bool(row.commentary and not row.commentary.supports)
        is_refuted = bool(row.context and row.context.contradicts)
        floors.append(
            max(
                UNSUPPORTED_RISK * is_unsupported,
                DISPUTED_RISK * is_disputed,
                REFUTED_RISK * is_refuted,
            )
        )
    return floors


def _find_supporting_samples(rows: Sequence[Sequence[Cell]]) -> list[bool]:
    """Return for each sample whether it supports any claim."""
    columns = zip(*filter(None, rows), strict=True)
    return [any(cell.supports for cell in column) for column in columns]


def _find_contradicting_cells(row: Row) -> list[Cell]:
    """Return the cells that make a doubtful claim a contradicted one, the weightiest first."""
    cells = [c for c in (row.context, row.passages, row.commentary) if c and c.contradicts]
    for column in (row.samples, row.verifier):
        contradicting = [cell for cell in column if cell.contradicts]
        silent_count = sum(not cell.contradicts and not cell.supports for cell in column)
        if 2 * len(contradicting) >= silent_count:
            cells += sorted(contradicting, key=lambda cell: -cell.contradiction)
    return cells


def _get_status(row: Row, passes: bool) -> ClaimStatus:
    if passes:
        return "supported"
    return "contradicted" if _find_contradicting_cells(row) else "unsupported"


def _build_checked_claim(row: Row, risk: float, status: ClaimStatus) -> CheckedClaim:
    samples = sorted(row.samples, key=lambda cell: -cell.support)
    cells = [row.passages] if row.passages else [*samples, *filter(None, [row.commentary])]
    if status == "contradicted":
        cells = _find_contradicting_cells(row)
    quote = next((cell.quote for cell in cells if cell.quote), None)
    evidence = None
    if quote and status != "unsupported":
        evidence = Quotation(source=quote.source.kind, index=quote.source.index, text=quote.text)
    spans = next((cell.error_spans for cell in cells if cell.error_spans), ())
    start, end = row.claim.span or (None, None)
    return CheckedClaim(
        text=row.claim.text,
        start=start,
        end=end,
        path=row.claim.path,
        risk=risk,
        status=status,
        evidence=evidence,
        error_spans=[] if status == "supported" else list(map(list, spans)),
    )
