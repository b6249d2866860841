"""Extra `max_tokens` for a model's reasoning, which counts against the limit but is discarded."""

from cachetools import TTLCache

from ..errors import SetupError
from ..schema.completion import Reply
from ..schema.reasoning import strip_reasoning
from ..utils.unicode import count_utf8_bytes

BUDGET_STEPS = (4096, 16_384, 32_768)
MAX_REASONING_TOKENS = BUDGET_STEPS[-1]
BYTES_PER_TOKEN = 3
FAILURE_TTL_SECONDS = 60  # A service must recover even if its first prompt exhausted the limit.


def is_truncated_by_reasoning(reply: Reply, answer_tokens: int, has_reasoned: bool) -> bool:
    """Whether reasoning left `reply` with fewer than the intended `answer_tokens`."""
    if not reply.cut_off or reply.refusal or reply.tool_calls:
        return False
    answer_bytes = count_utf8_bytes(strip_reasoning(reply.text))
    return not answer_bytes or (has_reasoned and answer_bytes < BYTES_PER_TOKEN * answer_tokens)


class ReasoningTokenBudget:
    """The reasoning tokens that one model has been observed to need."""

    def __init__(self, model_name: str) -> None:
        self.model_name = model_name
        self.tokens = 0
        self.has_answered = False
        self._exhausted_limits: TTLCache[tuple[int, bool], None] = TTLCache(
            1024, FAILURE_TTL_SECONDS
        )

    def increase_above(self, tokens: int) -> None:
        next_step = next((step for step in BUDGET_STEPS if step > tokens), MAX_REASONING_TOKENS)
        self.tokens = max(self.tokens, next_step)

    def mark_exhausted(self, max_tokens: int, is_fixed: bool) -> None:
        """Record that a limit that cannot be raised produced no answer, and call `check_limit`."""
        self._exhausted_limits[max_tokens, is_fixed] = None
        self.check_limit(max_tokens, is_fixed)

    def check_limit(self, max_tokens: int, is_fixed: bool) -> None:
        """Raise `SetupError` if this limit failed recently and the model has never answered."""
        if not self.has_answered and (max_tokens, is_fixed) in self._exhausted_limits:
            raise SetupError(self.describe_exhaustion(is_fixed))

    def describe_exhaustion(self, is_fixed: bool) -> str:
        advice = "Raise --max-tokens or leave it out" if is_fixed else "Set a larger --max-tokens"
        return (
            f"{self.model_name} spent its token limit on reasoning. {advice}, "
            "or ask for less reasoning with --extra-body"
        )
