"""The texts of a record under assessment, and their conversion from and to stored fields."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..decision.features import SELF_CHECKS
from ..schema.completion import Reply
from ..schema.messages import Message, extract_text
from ..schema.record import Clarification, Record, Row
from ..schema.result import is_result
from ..schema.source import Source, build_sources, filter_failed_sources
from ..schema.validation import get_passage_ids, to_row, validate_record
from ..text.language import NON_LATIN_RUN, identify_languages

GENERATING_ROLES = ("model", "clarifier", "verifier")
CONTEXT_ROLES = ("system", "developer", "tool", "function")
DIALOGUE_ROLES = ("user", "assistant")
PROBABILITY_FIELDS = ("stated_probability", *SELF_CHECKS.values())


@dataclass(frozen=True)
class RelayedRequest:
    """A proxy client's request to the model. Its pending `reply` is the answer."""

    reply: Awaitable[Reply]
    form: Mapping[str, Any]


@dataclass(frozen=True)
class AssessmentState:
    """Immutable, so that a failed step leaves the previous state intact."""

    record: Record
    question: str
    messages: tuple[Message, ...]  # The prompt, without a logged reply.
    answer: Source | None = None
    samples: tuple[Source, ...] = ()
    verifier_samples: tuple[Source, ...] = ()
    clarifications: tuple[Clarification, ...] = ()
    # By role, the identities of the models that generated the texts of a stored result.
    recorded_models: Mapping[str, str] = field(default_factory=dict)
    relayed: RelayedRequest | None = None
    passage_ids: tuple[str | None, ...] = ()
    generated_fields: frozenset[str] = frozenset()  # The names of those that this run extended.
    answer_is_sample: bool = False
    stopped_early: bool = False
    is_adaptive: bool = False  # Whether the stopping rule set the sample count.
    clarifier_error: str | None = None
    stated_probability: float | None = None
    true_probability: float | None = None
    stated_confidence: float | None = None

    @classmethod
    def load(
        cls, item: object, max_samples: int | None = None, relayed: RelayedRequest | None = None
    ) -> Self:
        """Return the initial state for a record or a stored result."""
        record, row = validate_record(item), to_row(item)
        run = row["run"] if is_result(row) else {}
        messages, answer = list(record.messages or ()), record.answer
        if record.logged_reply is not None and not relayed:
            del messages[-1]
            answer = record.logged_reply if answer is None else answer
        if answer is not None:
            is_truncated = bool(run.get("answer_cut_off"))
            answer = Source(answer, "answer", 0, is_truncated, record.answer_logprobs)
        truncated_indices, logprobs = run.get("cut_off_at", ()), record.logprobs
        samples = tuple(
            Source(value, "sample", i, i in truncated_indices, logprobs[i] if logprobs else None)
            for i, value in enumerate((record.samples or [])[:max_samples])
        )
        models = run.get("models", {})
        return cls(
            record,
            record.get_question(),
            tuple(messages),
            answer,
            samples,
            build_sources(record.verifier_samples, "verifier"),
            tuple(record.clarifications or ()),
            {role: identity for role, identity in models.items() if role in GENERATING_ROLES},
            relayed,
            get_passage_ids(row),
            answer_is_sample=bool(run.get("answer_is_sample")),
            stopped_early=bool(run.get("stopped_early")),
            is_adaptive=bool(run.get("adaptive") or run.get("stopped_early")),
            **{name: getattr(record, name) for name in PROBABILITY_FIELDS},
        )

    def format_generated_fields(self) -> Row:
        """Return the record fields that this run filled in, in their stored form."""
        fields: Row = {}
        if self.answer and self.record.answer is None:
            fields["answer"] = self.answer.value
            if self.answer.token_logprobs or self.record.answer_logprobs:
                fields["answer_logprobs"] = self.answer.logprobs
        generated = self.generated_fields
        if "samples" in generated:
            fields["samples"] = [sample.value for sample in self.samples]
            if self.record.logprobs or any(sample.token_logprobs for sample in self.samples):
                fields["logprobs"] = [sample.token_logprobs for sample in self.samples]
        if "verifier_samples" in generated:
            fields["verifier_samples"] = [sample.value for sample in self.verifier_samples]
        if "clarifications" in generated:
            fields["clarifications"] = [
                item.model_dump(exclude_unset=True) for item in self.clarifications
            ]
        return fields | {n: getattr(self, n) for n in PROBABILITY_FIELDS if n in generated}

    def format_run_fields(self) -> Row:
        """Return the sample metadata that the result stores in `run`."""
        usable_count = len(self.usable_samples)
        truncated_indices = [sample.index for sample in self.samples if sample.is_truncated]
        counts = {
            "samples": usable_count,
            "dropped": len(self.samples) - usable_count,
            "cut_off": len(truncated_indices),
        }
        flags = {
            "cut_off_at": truncated_indices,
            "answer_cut_off": self.answer and self.answer.is_truncated,
            "answer_is_sample": self.answer_is_sample,
            "stopped_early": self.stopped_early,
            "adaptive": self.is_adaptive,
        }
        return counts | {name: value for name, value in flags.items() if value}

    def with_generated(self, **fields: Any) -> Self:
        return replace(self, generated_fields=self.generated_fields | fields.keys(), **fields)

    def with_clarifications_of(self, other: Self) -> Self:
        """Merge in the clarifier's output from a concurrent step."""
        return replace(
            self,
            clarifications=other.clarifications,
            stated_probability=other.stated_probability,
            clarifier_error=other.clarifier_error,
            generated_fields=self.generated_fields | other.generated_fields,
        )

    def with_question(self, question: str) -> Self:
        """Return a state for `question` in the same context, with no answer or samples."""
        messages = _replace_question(self.messages, self.question, question)
        models, relayed = self.recorded_models, self.relayed
        return type(self)(self.record, question, messages, recorded_models=models, relayed=relayed)

    def for_clarification(self, clarification: Clarification) -> Self:
        """Return the initial state for the verdict on the answer of `clarification`."""
        state = self.with_question(clarification.question or self.question)
        if clarification.answer is not None:
            state = replace(state, answer=Source(clarification.answer, "answer"))
        if self.has_user_clarified_samples:
            state = replace(state, samples=build_sources(clarification.samples, "sample"))
        return state

    @property
    def has_user_clarified_samples(self) -> bool:
        """Whether the user supplied the clarifications' samples, so that a verdict may use them.

        Generated ones have a low temperature, at which even a guess is repeated.
        """
        return "clarifications" not in self.generated_fields and "model" not in self.recorded_models

    @property
    def is_recorded(self) -> bool:
        """Whether the record came with an answer or samples."""
        record = self.record
        logged_reply = None if self.relayed else record.logged_reply
        clarified_samples = [item.samples for item in record.clarifications or ()]
        values = record.answer, logged_reply, record.samples, *clarified_samples
        return any(value is not None for value in values)

    @property
    def needs_answer(self) -> bool:
        """Whether the answer must be generated. Existing samples would supply one."""
        return not (self.answer or self.samples)

    @property
    def missing_self_checks(self) -> list[str]:
        return [name for name in SELF_CHECKS.values() if getattr(self, name) is None]

    @property
    def is_follow_up(self) -> bool:
        """Whether earlier turns, a context or passages may disambiguate the question."""
        turns = [turn for turn in self.messages if turn["role"] not in ("system", "developer")]
        has_context = self.record.context and not self.record.instruction
        return bool(has_context or self.passages or len(turns) > 1)

    @property
    def dialogue(self) -> str:
        """The checker's question text, which includes any earlier turns."""
        turns = [(m["role"], extract_text(m)) for m in self.messages if m["role"] in DIALOGUE_ROLES]
        turns = [(role, text) for role, text in turns if text]
        if len(turns) > 1:
            return "\n".join(f"{role.capitalize()}: {text}" for role, text in turns)
        # An instruction's input is part of the user's request.
        task_input = self.record.context if self.record.instruction else None
        return "\n".join(filter(None, [self.question, task_input]))

    @property
    def prompt_context(self) -> str:
        """Everything in the model's prompt except the question, as one text."""
        turns = [(turn["role"], extract_text(turn)) for turn in self.messages]
        if (index := _find_last_user_turn(self.messages)) is not None:
            before, _, after = turns[index][1].rpartition(self.question)
            turns[index] = "user", (before + after).strip()
        chat = "\n".join(f"{role}: {text}" for role, text in turns if text)
        texts = [*(passage.text for passage in self.passages or ()), self.record.context]
        return "\n\n".join(filter(None, [*(t for t in texts if t and t not in chat), chat]))

    @property
    def usable_samples(self) -> list[Source]:
        return filter_failed_sources(self.samples)

    @property
    def sample_texts(self) -> list[str]:
        return [sample.text for sample in self.usable_samples]

    @property
    def independent_samples(self) -> list[Source]:
        """The usable samples, except one that was selected as the answer."""
        samples, texts = self.usable_samples, self.sample_texts
        if self.answer and self.answer_is_sample and self.answer.text in texts:
            del samples[texts.index(self.answer.text)]
        return samples

    @property
    def passages(self) -> tuple[Source, ...] | None:
        """None if the record has no such field. An empty list supports no claim."""
        values = self.record.passages
        return None if values is None else build_sources(values, "passage")

    @property
    def context(self) -> tuple[Source, ...]:
        """The record's `context`, then its system messages and tool results."""
        turns = [extract_text(turn) for turn in self.messages if turn["role"] in CONTEXT_ROLES]
        # An instruction's input is excluded, because a correction of it would contradict it.
        record_context = [] if self.record.instruction else [self.record.context]
        return build_sources(filter(None, [*record_context, *turns]), "context")

    def detect_languages(self) -> list[str]:
        passages = [passage.text for passage in (self.passages or ())[:3]]
        answer = self.answer.prose if self.answer else ""
        # The English checker would read a sentence in another script as one unknown token.
        other_scripts = NON_LATIN_RUN.findall(answer)[:1]
        return identify_languages([self.question[-400:], answer, *passages, *other_scripts])


def _find_last_user_turn(messages: Sequence[Message]) -> int | None:
    return max((i for i, turn in enumerate(messages) if turn["role"] == "user"), default=None)


def _replace_question(messages: Sequence[Message], old: str, new: str) -> tuple[Message, ...]:
    """Return `messages` with the question `new` instead of `old` in the last user turn."""
    if not messages:
        return ()
    if (index := _find_last_user_turn(messages)) is None:
        return *messages, {"role": "user", "content": new}
    before, match, after = extract_text(messages[index]).rpartition(old)
    text = f"{before}{new}{after}" if match else f"{after}\n\nThat is: {new}"
    parts = messages[index].get("content")
    media_parts = [part for part in parts if "text" not in part] if isinstance(parts, list) else []
    content = [*media_parts, {"type": "text", "text": text}] if media_parts else text
    return *messages[:index], {**messages[index], "content": content}, *messages[index + 1 :]
