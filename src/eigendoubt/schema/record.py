"""The input schema: a record, and the rows from which it is built."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from .. import limits
from ..errors import DoubtError
from ..utils.json_text import validate_nesting
from .messages import extract_text

PASSAGE_FIELDS = ("passages", "contexts", "retrieved_contexts", "retrieval_context")
ANSWER_COLUMN_PATTERN = re.compile(
    r"((model|llm|ai|bot|assistant|actual|generated|predicted|final)_?)?"
    r"(answer|response|output|completion|reply|prediction|generation|generated)s?(_text|\..*)?"
)
# One ASCII word, a number or a list of numbers: a tag, a count or ids, and not a passage.
METADATA_VALUE = re.compile(r"\s*([\w.+-]+|\[\d[\d ,.]*\])\s*", re.ASCII)
Row = dict[str, Any]
LocatedItems = Iterator[tuple[str, object]]  # Each with its location in a file, such as "line 3".


def _convert_number_to_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return None if value != value else str(value)
    return value


def _strip_label(value: object) -> object:
    return (value.strip() or None) if isinstance(value, str) else value


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float | dict) else value


def _validate_answer(value: object) -> object:
    value = _convert_number_to_text(value)
    if hasattr(value, "model_dump"):  # A message object, as a client library returns it.
        value = value.model_dump(exclude_none=True)
    if not isinstance(value, str | dict | list | None):
        raise ValueError(f"it must be a text or a JSON value, not {type(value).__name__}")
    if count_characters(value) > limits.MAX_ANSWER_CHARACTERS:
        raise ValueError(f"it should have at most {limits.MAX_ANSWER_CHARACTERS} characters")
    return value


def count_characters(value: object) -> int:
    """Return the length of a text, or of a JSON value when serialized."""
    if isinstance(value, str | None):
        return len(value or "")
    validate_nesting(value)
    return len(json.dumps(value, ensure_ascii=False, default=str))


def _convert_passages(value: object) -> object:
    """Convert to a list. An object yields its text field, or else remains a JSON passage."""
    passages = _wrap_in_list(value)
    if not isinstance(passages, list | tuple):
        return passages
    return [_convert_passage(item) for item in passages]


def _convert_passage(item: Any) -> Any:
    for name in ("text", "page_content"):
        text = item.get(name) if isinstance(item, dict) else getattr(item, name, None)
        if isinstance(text, str):
            return text
    return item if isinstance(item, dict | list) else "" if item is None else str(item)


AsText = BeforeValidator(_convert_number_to_text)
Answer = Annotated[Any, BeforeValidator(_validate_answer)]
Prompt = Annotated[Annotated[str, Field(max_length=limits.MAX_PROMPT_CHARACTERS)] | None, AsText]
Samples = Annotated[list[Answer], Field(max_length=limits.MAX_SAMPLES)]
Logprobs = list[Annotated[float, Field(le=1e-3)] | None]
Label = Annotated[bool | None, BeforeValidator(_strip_label)]
Probability = Annotated[Annotated[float, Field(ge=0, le=1)] | None, BeforeValidator(_strip_label)]


class Clarification(BaseModel):
    """A disambiguated question. A result may add its answer's `risk`, `verdict` and `cause`."""

    model_config = ConfigDict(extra="allow")

    question: Prompt = None
    samples: Samples | None = None
    answer: Answer = None


class Record(BaseModel):
    """A question, with any existing answer, samples and labels. Other fields pass through."""

    model_config = ConfigDict(extra="allow")

    id: Any = None
    question: Prompt = None
    context: Prompt = None
    passages: Annotated[list[Any] | None, BeforeValidator(_convert_passages)] = None
    instruction: Label = None
    messages: list[dict[str, Any]] | None = None
    answer: Answer = None
    samples: Samples | None = None
    verifier_samples: Samples | None = None
    logprobs: list[Logprobs | None] | None = None
    answer_logprobs: Logprobs | None = None
    clarifications: (
        Annotated[list[Clarification], Field(max_length=limits.MAX_CLARIFICATIONS)] | None
    ) = None
    stated_probability: Probability = None  # The clarifier's probability of ambiguity.
    true_probability: Probability = None  # The model's P(True) for its answer.
    stated_confidence: Probability = None
    references: Annotated[list[Answer] | None, BeforeValidator(_wrap_in_list)] = None
    correct: Label = None
    ambiguous: Label = None
    wrong_spans: list[tuple[int, int]] | None = None

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if self.messages and not all(isinstance(m.get("role"), str) for m in self.messages):
            raise ValueError("each of `messages` needs a `role`")
        if not (self.question and self.question.strip()) and not self.messages:
            raise ValueError("the record has no `question` and no `messages`")
        if self.correct is not None and self.answer is None and self.logged_reply is None:
            raise ValueError("`correct` requires the `answer` that it labels")
        if self.logprobs and len(self.logprobs) != len(self.samples or ()):
            raise ValueError(
                f"`logprobs` has {len(self.logprobs)} lists for {len(self.samples or ())} samples"
            )
        clarified_samples = [
            text for item in self.clarifications or () for text in item.samples or ()
        ]
        if len(clarified_samples) > limits.MAX_CLARIFIED_SAMPLES:
            raise ValueError(
                f"the clarifications have over {limits.MAX_CLARIFIED_SAMPLES:,} samples"
            )
        texts = [*clarified_samples, *(self.samples or ()), *(self.verifier_samples or ())]
        if sum(map(count_characters, texts)) > limits.MAX_RECORD_CHARACTERS:
            raise ValueError(
                f"the samples have over {limits.MAX_RECORD_CHARACTERS:,} characters in all"
            )
        if sum(map(count_characters, self.passages or ())) > limits.MAX_PROMPT_CHARACTERS:
            raise ValueError(
                f"the passages have over {limits.MAX_PROMPT_CHARACTERS:,} characters in all"
            )
        _validate_answer(self.logged_reply)
        if self.correct is None and self.wrong_spans is not None:
            self.correct = not self.wrong_spans
        return self

    @property
    def logged_reply(self) -> Any:
        """The last of `messages` if it is the assistant's: its text, or the whole message."""
        last_turn = self.messages[-1] if self.messages else {}
        if last_turn.get("role") != "assistant":
            return None
        is_plain_text = not any(
            last_turn.get(name) for name in ("tool_calls", "function_call", "refusal")
        )
        return extract_text(last_turn) if is_plain_text else last_turn

    def get_question(self) -> str:
        """Return `question`, or else the text of the last user turn."""
        if self.question and self.question.strip():
            return self.question.strip()
        turns = [message for message in self.messages or () if message["role"] == "user"]
        if not turns:
            raise DoubtError("`messages` has no user turn, and there is no `question`")
        return extract_text(turns[-1]).strip()


@dataclass
class UnreadableRow:
    """A placeholder for a row that could not be read, so that later rows keep their index."""

    message: str
    fields: Row


class LocatedRow(dict[str, Any]):
    """A row with its location in the input file."""

    location = ""
    source_columns: frozenset[str] = frozenset()  # The columns that were mapped to fields.
