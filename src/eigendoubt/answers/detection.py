"""Selection of a record's answer type, without a model.

The answer and the question decide wherever they can, since samples arrive in rounds.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from pkgutil import resolve_name

from ..schema.source import Source
from ..settings import ANSWER_TYPES
from .base import AnswerType
from .final.extraction import truncate_question

DEFAULT_TYPE = "text"
STRUCTURED_TYPE = "json"  # For tool calls, and for values that were not given as text.


@cache
def get_answer_class(name: str) -> type[AnswerType]:
    return resolve_name(ANSWER_TYPES[name])


def select_answer_type(
    name: str,
    question: str,
    answer: Source | None,
    samples: Sequence[Source],
    has_passages: bool = False,
) -> AnswerType:
    """Return the type called `name` or, if that is "auto", the detected one."""
    # Only one type compares tool calls, and prose cannot represent a structured value.
    if answer and (answer.has_tool_calls or (name == DEFAULT_TYPE and answer.data is not None)):
        name = STRUCTURED_TYPE
    elif name == "auto":
        name = _detect_record_type(truncate_question(question), answer, samples, has_passages)
    return get_answer_class(name)(name, question, samples)


def _detect_record_type(
    question: str, answer: Source | None, samples: Sequence[Source], has_passages: bool
) -> str:
    """Return a type's name. `samples` decide only if `answer` is None or matches no detector."""

    def detect_source_type(source: Source) -> str:
        if source.data is not None:
            return STRUCTURED_TYPE
        if source.status != "ok":
            return DEFAULT_TYPE
        return _detect_reply_type(source.reply, question, has_passages)

    if not answer:
        return max(ANSWER_TYPES, key=list(map(detect_source_type, samples)).count)
    if (name := detect_source_type(answer)) != DEFAULT_TYPE or answer.status != "ok":
        return name
    for name in ANSWER_TYPES:
        if get_answer_class(name).is_plausible(answer.reply.strip(), question):
            sample_count = sum(detect_source_type(sample) == name for sample in samples)
            if 2 * sample_count > len(samples):
                return name
    return DEFAULT_TYPE


@lru_cache(maxsize=1024)
def _detect_reply_type(reply: str, question: str, has_passages: bool) -> str:
    detectors = [(d, name) for name in ANSWER_TYPES for d in get_answer_class(name).detectors]
    for detector, name in sorted(detectors, key=lambda pair: -pair[0].priority):
        if detector.matches(reply, question, has_passages):
            return name
    return DEFAULT_TYPE
