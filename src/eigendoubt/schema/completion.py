"""The interface of a language model: requests and replies."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from .messages import Message

PLACEHOLDER_LOGPROB = -9999.0  # What endpoints report for an unknown log-probability.


@dataclass(frozen=True)
class Request:
    """`count` independent replies to one prompt. Temperature 0 requests the greedy reply."""

    messages: Sequence[Message]
    count: int = 1
    first: int = 0  # The first reply's index among its record's samples.
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    max_tokens: int = 256
    seed: int | None = None  # Reply i uses only the random stream (seed, first + i).
    purpose: str = "sample"  # Distinguishes independent requests that share a prompt.
    shared: int = 0  # The number of leading messages that other requests repeat.
    logprobs: bool = True
    form: Mapping[str, Any] | None = None  # Fields such as `response_format`, for an endpoint.
    fixed_limit: bool = False  # The user chose `max_tokens`, so none are added for reasoning.


@dataclass(frozen=True)
class Reply:
    """One output of a model. With no text, refusal or tool call it has failed, and is dropped."""

    text: str
    logprobs: list[float] | None = None  # At temperature 1, before top-k and top-p.
    cut_off: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0
    note: str | None = None  # For `run.notes`, such as a rejected setting.
    refusal: str | None = None  # From the model or a content filter. Counts as disagreement.
    tool_calls: list[dict[str, Any]] | None = None  # In OpenAI's format.

    @property
    def failed(self) -> bool:
        return not (self.text or self.refusal or self.tool_calls)


Replies = Sequence[Sequence[Reply | str]]


class Sampler(Protocol):
    """A language model. `identity` names its exact weights or its endpoint."""

    @property
    def identity(self) -> str: ...

    def sample(self, requests: Sequence[Request]) -> Replies | Awaitable[Replies]:
        """Return `count` replies for each request.

        A synchronous method receives batches, one at a time, off the event loop. An `async` one
        is called for each request as it arises.
        """


def add_discarded_usage(replies: list[Reply], discarded: list[Reply]) -> list[Reply]:
    """Return `replies`, with the token counts of `discarded` added to the first."""
    billed = [replies[0], *discarded]
    first = replace(
        replies[0],
        prompt_tokens=sum(reply.prompt_tokens for reply in billed),
        completion_tokens=sum(reply.completion_tokens for reply in billed),
    )
    return [first, *replies[1:]]


def sanitize_logprobs(values: list[Any] | None) -> list[float] | None:
    """Return `values` clamped to at most 0, or None unless all are valid log-probabilities."""
    if values and all(
        isinstance(v, int | float) and PLACEHOLDER_LOGPROB < v < 1e-3 for v in values
    ):
        return [min(0.0, value) for value in values]
    return None
