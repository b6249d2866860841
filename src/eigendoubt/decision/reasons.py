"""The verdict's reason, for people. It gives the evidence, and a figure only if calibrated."""

from collections.abc import Sequence

from ..checking.table import Row, Table
from ..schema.result import ClaimStatus
from .threshold import DecisionThreshold

ABSTENTION_REASONS = {
    "empty": "The answer has no words or numbers in it.",
    "declined": "The model declines to answer, or says that it does not know.",
    "false_refusal": "The model declines to answer, but its sources do answer the question.",
    "cut_off": "The answer was cut off at the token limit.",
    "unchecked": "The answer could not be checked.",
}
MAX_QUOTED_CHARACTERS = 80


def explain_abstention(table: Table) -> str:
    reason = ABSTENTION_REASONS[table.abstention_cause or "unchecked"]
    return f"{reason} {table.remark}".rstrip()


def explain_verdict(
    table: Table,
    worst_index: int,
    statuses: Sequence[ClaimStatus],
    risk: float,
    threshold: DecisionThreshold,
) -> str:
    """`worst_index` is that of the claim that decided."""
    if table.no_claims and statuses[0] != "supported":
        return "The reply claims nothing, but its sources do answer the question."
    if table.no_claims:
        agreement = table.get_agreement()
        counts = f", and {sum(agreement)} of {len(agreement)} samples claim nothing either"
        return f"The reply claims nothing{counts if agreement else ''}."
    parts = [_describe_agreement(table), _describe_claims(table.rows[worst_index], statuses)]
    parts.append(table.remark)
    if threshold.calibration:
        side = "within" if risk <= threshold.value else "over"
        parts.append(f"The risk, {risk:.0%}, is {side} the limit of {threshold.value:.0%}.")
    return " ".join(filter(None, parts))


def _describe_agreement(table: Table) -> str:
    if not (agreement := table.get_agreement()):
        return ""
    text = f"{sum(agreement)} of {len(agreement)} samples agree with the answer"
    if verified := table.get_agreement(verifier=True):
        text += f", and {sum(verified)} of {len(verified)} from the verifier"
    return f"{text}."


def _describe_claims(row: Row, statuses: Sequence[ClaimStatus]) -> str:
    claim_count = len(statuses)
    doubtful_count = claim_count - statuses.count("supported")
    if not doubtful_count:
        subject = "the answer" if claim_count == 1 else f"all {claim_count} of its claims"
        return f"The passages support {subject}." if row.passages else ""
    text = " ".join(row.claim.text.split()).rstrip(".。")
    if len(text) > MAX_QUOTED_CHARACTERS:
        text = f"{text[: MAX_QUOTED_CHARACTERS - 1]}…"
    subject = row.claim.path or f"“{text}”"
    if claim_count == 1:
        subject = "it" if row.samples else "the answer"
    total = f" In all, {doubtful_count} of its {claim_count} claims are in doubt."
    return _describe_fault(row, subject) + total * (doubtful_count > 1)


def _describe_fault(row: Row, subject: str) -> str:
    if row.context and row.context.contradicts:
        return f"The context contradicts {subject}."
    if row.passages and row.passages.miscited:
        return f"The passage that {subject} cites does not exist, or does not support it."
    if row.passages and row.passages.contradicts:
        return f"A passage contradicts {subject}."
    if row.passages and not (row.samples and row.passages.supports):
        qualifier = " firmly enough" if row.passages.supports else ""
        return f"The passages do not support {subject}{qualifier}."
    if row.commentary and not row.commentary.supports and all(c.supports for c in row.samples):
        verb = "contradict" if row.commentary.contradicts else "do not state"
        return f"But they {verb} {'the words around its result' if row.samples else subject}."
    if contradicting_count := sum(cell.contradicts for cell in row.samples):
        return f"{contradicting_count} contradict{'s' * (contradicting_count == 1)} {subject}."
    if any(cell.contradicts for cell in row.verifier):
        return f"The verifier contradicts {subject}."
    supporting_count = sum(cell.supports for cell in row.samples)
    if subject == "it":
        return "That is too little to go on." if supporting_count else ""
    quantity = f"only {supporting_count}" if supporting_count else "none"
    return f"But {quantity} of them {'state' if supporting_count > 1 else 'states'} {subject}."
