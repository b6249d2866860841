"""A draft holds a right and a wrong wording of each claim; a record selects between them."""

from dataclasses import dataclass
from typing import Any, Literal

from .writer import Writer

CONTRADICTED = "contradicted"
UNSUPPORTED = "unsupported"
MAX_SENTENCES = 5


@dataclass(frozen=True)
class Claim:
    """One sentence. `wrong` is None for a sentence that is right in every record."""

    right: str
    wrong: str | None = None
    label: str = CONTRADICTED


@dataclass(frozen=True)
class Draft:
    """`layout` "free" permits bullets; "table" claims are rows below `header`."""

    question: str
    passages: list[str]
    claims: list[Claim]
    layout: Literal["free", "prose", "numbered", "table"] = "free"
    header: str = ""


def build_polar_claim(writer: Writer, is_true: bool, positive: str, negative: str) -> Claim:
    """Return a bare Yes or No, or one that leads the sentence `positive` or `negative`."""
    yes, no = writer.write_phrase("yes"), writer.write_phrase("no")
    if writer.draw_boolean() or not positive:
        return build_binary_claim(is_true, f"{yes}.", f"{no}.")
    separator = writer.choice([", ", ", ", " – ", ": "])
    yes, no = (
        word + separator + sentence[0].lower() + sentence[1:]
        for word, sentence in [(yes, positive), (no, negative)]
    )
    return build_binary_claim(is_true, yes, no)


def build_binary_claim(is_true: bool, positive: str, negative: str) -> Claim:
    return Claim(positive, negative) if is_true else Claim(negative, positive)


def _select_wrong_indices(writer: Writer, claims: list[Claim]) -> set[int]:
    if writer.draw_boolean():
        return set()
    indices = [index for index, claim in enumerate(claims) if claim.wrong is not None]
    if len(indices) > 1 and writer.draw_boolean(0.08):
        return set(writer.sample(indices, 2))
    return {indices[0] if writer.draw_boolean(0.2) else writer.choice(indices)}


def build_record(writer: Writer, draft: Draft, task: str) -> dict[str, Any]:
    """Lay out the answer. No layout decision depends on which claims are wrong."""
    claims = draft.claims[:MAX_SENTENCES]
    wrong_indices = _select_wrong_indices(writer, claims)
    marker = "{}. " if draft.layout == "numbered" else ""
    if draft.layout == "free" and len(claims) > 1 and writer.draw_boolean(0.25):
        marker = writer.choice(["- ", "* ", "• "])
    is_multiline = bool(marker or draft.header)
    paragraph_separator = "\n\n" if is_multiline else " "
    has_capacity = len(claims) <= MAX_SENTENCES - 2
    answer = ""
    if has_capacity and writer.draw_boolean(0.12):
        answer = writer.write_sentence("opener") + paragraph_separator
    if draft.header:
        answer += draft.header + "\n"
    errors = []
    for index, claim in enumerate(claims):
        if index:
            answer += "\n" if is_multiline else " "
        answer += marker.format(index + 1)
        text = claim.wrong if index in wrong_indices and claim.wrong else claim.right
        if index in wrong_indices:
            errors.append([len(answer), len(answer) + len(text), claim.label])
        answer += text
    if has_capacity and writer.draw_boolean(0.12):
        answer += paragraph_separator + writer.write_sentence("closer")
    return {
        "question": draft.question,
        "passages": draft.passages,
        "answer": answer,
        "task": task,
        "correct": not errors,
        "errors": errors,
    }
