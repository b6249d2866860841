"""The gate's allowlist. A gated body is built from the passing parts, never by deleting others."""

from dataclasses import replace

from ..schema.completion import Reply
from ..schema.record import Row
from ..schema.source import Source
from .apis.api import Api, select_fields
from .policy import Policy

DEFAULT_REFUSAL = "I am not sure enough of the answer to give it."
DEFAULT_CLARIFICATION_REQUEST = "Which of these do you mean?"
# The other result fields can quote the reply or its samples.
TEXT_FREE_FIELDS = (
    *("id", "judged", "verdict", "risk", "cause", "calibrated", "scores", "run", "withheld"),
)
# The reply asserts nothing, and the sources do not answer the question either.
CLAIMLESS_CAUSES = ("declined", "no_claims")
TEXT_FREE_REASONS = {
    "supported": "The reply is supported.",
    "no_claims": "The reply claims nothing.",
    "ambiguous": "The question has several readings.",
    "contradicted": "A claim in the reply is contradicted.",
    "unsupported": "A claim in the reply has too little support.",
    "miscited": "A citation in the reply does not support its sentence.",
    "declined": "The model declines to answer.",
    "cut_off": "The reply was cut off at the token limit.",
    "unchecked": "The reply could not be checked.",
}


def apply_gate(api: Api, request: Row, body: Row, result: Row, policy: Policy) -> tuple[Row, Row]:
    """Return the response body and the result that the client may receive."""
    passing_replies = filter_replies(api.parse_replies(body), result, policy)
    refusal_text = _build_refusal_text(result, policy)
    # Simple clients read only `content`, but one that requested JSON would try to parse it.
    content = refusal_text if api.is_plain_text_request(request) else ""
    refusal = Reply(content, refusal=refusal_text)
    body = api.rebuild_body(body, [reply or refusal for reply in passing_replies])
    reason = TEXT_FREE_REASONS[result["cause"]]
    return body, select_fields(result, TEXT_FREE_FIELDS) | {"reason": reason}


def filter_replies(replies: list[Reply], result: Row, policy: Policy) -> list[Reply | None]:
    """Return the passing parts of each reply, or None for a withheld reply."""
    return [_filter_reply(reply, result, policy) for reply in replies or [Reply("")]]


def _filter_reply(reply: Reply, result: Row, policy: Policy) -> Reply | None:
    is_trusted = result["verdict"] == "answer"
    is_claimless = result["cause"] in CLAIMLESS_CAUSES and not result["claims"]
    if reply.refusal:  # Any text that accompanies it is unchecked.
        return Reply("", refusal=reply.refusal) if is_trusted or is_claimless else None
    if not reply.tool_calls:
        # JSON or code can refuse in one field and assert something in another.
        is_claimless_prose = is_claimless and result["run"].get("answer_type") == "text"
        return Reply(_strip_reasoning(reply.text)) if is_trusted or is_claimless_prose else None
    # Agreement on the calls is weak evidence for the accompanying text, so that never passes.
    return replace(reply, text="") if is_trusted or not policy.gate_tools else None


def _strip_reasoning(text: str) -> str:
    """Return the assessed span of `text`; with its outer whitespace if it has no reasoning."""
    answer = text[slice(*Source(text).span)]
    return text if answer == text.strip() else answer


def _build_refusal_text(result: Row, policy: Policy) -> str:
    if result["verdict"] != "clarify":
        return policy.refusal or DEFAULT_REFUSAL
    list_items = [f"- {item['question']}" for item in result.get("clarifications", ())]
    return "\n".join([policy.refusal or DEFAULT_CLARIFICATION_REQUEST, *list_items])
