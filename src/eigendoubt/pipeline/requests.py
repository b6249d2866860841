"""Building the language model requests for a record."""

from dataclasses import dataclass, replace

from ..models.prompts.answering import add_missing_passages, build_answer_prompt
from ..models.prompts.clarifier import ClarifierTask, build_clarifier_prompt
from ..models.prompts.self_checks import (
    CONFIDENCE_PROMPT,
    TRUE_OR_FALSE_PROMPT,
    build_self_check_prompt,
)
from ..schema.completion import Request
from ..schema.messages import Message
from ..settings import DEFAULT_MAX_TOKENS, DEFAULT_SAMPLES, Settings
from ..utils.digest import compute_digest
from ..utils.unicode import count_utf8_bytes
from .state import AssessmentState

CLARIFIER_TEMPERATURES = (0.0, 0.7, 0.7)  # By attempt.
CLARIFIER_ATTEMPTS = len(CLARIFIER_TEMPERATURES)
VERIFIER_SAMPLE_COUNT = 5
MIN_RELAYED_MAX_TOKENS = 1024
SELF_CHECK_MAX_TOKENS = 16
SELF_CHECK_PROMPTS = {
    "true_probability": TRUE_OR_FALSE_PROMPT,
    "stated_confidence": CONFIDENCE_PROMPT,
}


@dataclass(frozen=True)
class RequestBuilder:
    state: AssessmentState
    settings: Settings
    repeat: int

    def build_answer_request(self) -> Request:
        return self._build_request("answer", 1, 0.0)

    def build_samples_request(self, start: int, stop: int) -> Request:
        request = self._build_request("sample", stop - start, self.settings.temperature)
        return replace(request, first=start)

    def build_verifier_request(self) -> Request:
        return self._build_request("verifier", VERIFIER_SAMPLE_COUNT, self.settings.temperature)

    def build_clarified_request(self, question: str) -> Request:
        count, temperature = self._full_sample_count, self.settings.clarified_temperature
        messages = _build_prompt(self.state.with_question(question), self.settings)
        return self._build_request("clarified", count, temperature, messages)

    def build_self_check_request(self, field: str, votes: bool = False) -> Request:
        """Return a request for one greedy reply or, with `votes`, for several sampled ones."""
        state = self.state
        question = "\n\n".join(filter(None, [state.prompt_context, state.question]))
        answer = state.answer.text if state.answer else ""
        messages = build_self_check_prompt(SELF_CHECK_PROMPTS[field], question, answer)
        request = Request(
            messages,
            self._full_sample_count if votes else 1,
            temperature=float(votes),
            max_tokens=SELF_CHECK_MAX_TOKENS,
            purpose="self-check",
            shared=len(messages) - 1,
            logprobs=not votes,
        )
        return self._add_seed(request)

    @property
    def clarifier_task(self) -> ClarifierTask:
        if self.settings.clarifications == "paraphrases":
            return "paraphrases"
        return "instruction" if self.state.record.instruction else "question"

    @property
    def filters_drift(self) -> bool:
        """Whether clarifications must resemble the question. A follow-up's are fully reworded."""
        return self.clarifier_task == "question" and not self.state.is_follow_up

    def build_clarifier_request(self, attempt: int, force: bool = False) -> Request:
        state, task = self.state, self.clarifier_task
        messages = build_clarifier_prompt(task, state.question, state.prompt_context, force)
        # The reply repeats the question several times, so the budget grows with its length.
        max_tokens = max(DEFAULT_MAX_TOKENS, 2 * len(state.question), self.settings.max_tokens or 0)
        request = Request(
            messages,
            first=attempt,
            temperature=CLARIFIER_TEMPERATURES[attempt],
            top_p=0.9 if attempt else 1.0,
            max_tokens=max_tokens,
            purpose="clarifier",
            shared=len(messages) - 1,
            logprobs=False,
        )
        return self._add_seed(request)

    @property
    def _full_sample_count(self) -> int:
        return self.settings.samples or DEFAULT_SAMPLES

    def _build_request(
        self, purpose: str, count: int, temperature: float, messages: list[Message] | None = None
    ) -> Request:
        state, settings = self.state, self.settings
        messages = messages or _build_prompt(state, settings)
        request = Request(
            messages,
            count,
            temperature=temperature,
            top_p=settings.top_p if temperature else 1.0,
            top_k=settings.top_k,
            max_tokens=settings.max_tokens or self._estimate_max_tokens(),
            fixed_limit=settings.max_tokens is not None,
            purpose=purpose,
            shared=0 if state.messages else len(messages) - 1,
            logprobs=purpose in ("answer", "sample"),
            form=state.relayed.form if state.relayed and purpose != "verifier" else None,
        )
        return self._add_seed(request)

    def _estimate_max_tokens(self) -> int:
        state, answer, max_tokens = self.state, self.state.answer, DEFAULT_MAX_TOKENS
        if answer and (state.relayed or "answer" not in state.generated_fields):
            # Twice the length of a supplied answer with its tool calls, at three bytes a token.
            text = answer.raw_text + answer.text[len(answer.prose) :]
            max_tokens = max(max_tokens, 2 * count_utf8_bytes(text) // 3)
        if state.relayed and self.settings.base_url:  # Unused tokens are not billed; a retry is.
            max_tokens = max(max_tokens, MIN_RELAYED_MAX_TOKENS)
        return max_tokens

    def _add_seed(self, request: Request) -> Request:
        """Derive the request's seed. Each `repeat` gets its own seeds and cache entries."""
        if self.repeat and request.temperature:
            request = replace(request, purpose=f"{request.purpose}-{self.repeat}")
        if self.settings.seed is None:
            return request
        key = compute_digest(self.settings.seed, request.purpose, request.messages)
        return replace(request, seed=int.from_bytes(key) % 2**30)


def _build_prompt(state: AssessmentState, settings: Settings) -> list[Message]:
    passages = [passage.text for passage in state.passages or ()]
    if state.messages:
        return add_missing_passages([*state.messages], passages)
    return build_answer_prompt(
        state.question,
        state.record.context,
        instruction=bool(state.record.instruction),
        system=settings.system,
        passages=passages,
    )
