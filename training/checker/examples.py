"""From a labelled record to token sequences with a label for each segment and token."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from eigendoubt.checking.evidence import TRAINED_BUDGET, Evidence, shorten_question, split_windows
from eigendoubt.models.local.checker_input import EncodedRequest, encode_request
from eigendoubt.schema.check import REFUSAL_PROBE, CheckRequest, Role
from eigendoubt.text.segmentation import Span, segment_json, segment_text, slice_segments

from .records import is_multilingual
from .scenarios import Record

UNKNOWN = -1
CONTRADICTION_LABELS = {"contradicted": 1, "unsupported": 0}


class Example(NamedTuple):
    key: str  # The indices of its record and first segment; independent of the tokenizer.
    encoded: EncodedRequest
    errors: list[float]
    contradictions: list[int]
    roles: list[int]
    token_errors: list[int]


def _split_answer(record: Record) -> list[Span]:
    answer = record["answer"]
    if not (record["correct"] or record["errors"]):  # The label does not locate the error.
        return [(0, len(answer))]
    if answer.startswith("{"):
        with suppress(ValueError):
            json.loads(answer)
            return segment_json(answer)
    return segment_text(answer)


def _overlaps(span: Span, other: list[Any]) -> bool:
    return span[0] < other[1] and other[0] < span[1]


def _label_role(record: Record, span: Span, errors: list[list[Any]]) -> int:
    text = record["answer"][slice(*span)]
    if text == REFUSAL_PROBE:
        return Role.REFUSAL
    if any(_overlaps(span, edited) for edited in record.get("edited_spans", ())):
        return Role.CLAIM if any(error[2] == "unsupported" for error in errors) else UNKNOWN
    if "no_claim" not in record:
        return UNKNOWN if "edited_spans" in record or len(text) < len(record["answer"]) else 0
    for role, key in ((Role.REFUSAL, "refusals"), (Role.NO_CLAIM, "no_claim")):
        for listed in record.get(key, ()):
            if text in listed or listed in text:
                return role if len(listed) > 0.7 * len(text) else UNKNOWN
    return Role.CLAIM


def encode_record(index: int, record: Record, tokenizer: Any) -> list[Example]:
    """Return one example for each window of the record's answer."""
    spans = _split_answer(record)
    segments = slice_segments(record["answer"], spans)
    question = shorten_question(record.get("question") or "", TRAINED_BUDGET.question)
    evidence, language = Evidence(record["passages"]), "und" if is_multilingual(record) else "en"
    is_located = record["correct"] or bool(record["errors"])
    examples = []
    for window in split_windows(segments, TRAINED_BUDGET.answer):
        texts = tuple(segments[i] for i in window)
        source = evidence.select(texts, question, TRAINED_BUDGET.source)
        encoded = encode_request(CheckRequest(question, source, texts), tokenizer, language)
        example = Example(f"{index}:{window.start}", encoded, [], [], [], [])
        for span, offsets in zip((spans[i] for i in window), encoded.offsets, strict=True):
            errors = [error for error in record["errors"] if _overlaps(span, error)]
            label = errors[0][2] if errors else None if is_located else record.get("label")
            example.errors.append(float(bool(errors) or not is_located))
            example.contradictions.append(CONTRADICTION_LABELS.get(label or "", UNKNOWN))
            example.roles.append(int(_label_role(record, span, errors)))
            # Synthetic records mark a whole sentence, whichever of its words are wrong.
            has_token_labels = is_located and not (errors and record["task"] == "synthetic")
            for start, end in offsets:
                is_wrong = any(_overlaps((span[0] + start, span[0] + end), e) for e in errors)
                example.token_errors.append(int(is_wrong) if has_token_labels else UNKNOWN)
        examples.append(example)
    return examples
