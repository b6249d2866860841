"""Usage accounting for one record: models, tokens, encoder inputs and notes."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import thread_time
from typing import Any

from ..models.cached_sampler import CachedReply
from ..models.encoders import Encoder, count_characters
from ..schema.completion import Reply
from ..schema.record import Row


@dataclass
class Cost:
    """The cost of a method if run alone, including inputs that another method had encoded."""

    characters: Counter[Encoder] = field(default_factory=Counter)
    input_count: int = 0
    seconds: float = 0.0  # Excludes the encoders' time.

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.characters + other.characters,
            self.input_count + other.input_count,
            self.seconds + other.seconds,
        )


class UsageTracker:
    def __init__(self) -> None:
        self.identities: dict[str, str] = {}  # Of the models that were used, by role.
        self._prompt_tokens = self._completion_tokens = self._cached_reply_count = 0
        self._notes: list[str] = []
        self._cost = Cost()
        self._counted_inputs: set[tuple[Encoder, Hashable]] = set()

    def add_note(self, message: str) -> None:
        if message not in self._notes:
            self._notes.append(message)

    @contextmanager
    def track_cost(self, cost: Cost) -> Iterator[None]:
        """Add the block's encoder inputs, or else its CPU time, to `cost`."""
        self._cost, self._counted_inputs, start = cost, set(), thread_time()
        try:
            yield
        finally:
            # After awaiting a model, the thread's time includes other records' work.
            cost.seconds += 0 if cost.input_count else thread_time() - start
            self._cost = Cost()

    def record_replies(self, role: str, identity: str, replies: Sequence[Reply]) -> None:
        self.identities[role] = identity
        for reply in replies:
            self._prompt_tokens += reply.prompt_tokens
            self._completion_tokens += reply.completion_tokens
            self._cached_reply_count += isinstance(reply, CachedReply)
            if reply.note:
                self.add_note(reply.note)

    def record_inputs(self, encoder: Encoder, items: Sequence[Any]) -> None:
        new_items = [i for i in dict.fromkeys(items) if (encoder, i) not in self._counted_inputs]
        self._counted_inputs.update((encoder, item) for item in new_items)
        self._cost.characters[encoder] += count_characters(new_items)
        self._cost.input_count += len(new_items)

    def format_run_fields(self) -> Row:
        """Return the usage that the result stores in `run`."""
        fields = {
            "cached": self._cached_reply_count,
            "tokens": {"prompt": self._prompt_tokens, "completion": self._completion_tokens},
            "notes": list(self._notes),
        }
        return {name: value for name, value in fields.items() if value}
