"""The immutable settings. The command's shared options are generated from their fields."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from types import MappingProxyType
from typing import Any
from urllib.parse import urlsplit

from . import limits
from .errors import SetupError
from .utils.redaction import redact_body, redact_url

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_NLI = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
MULTILINGUAL_NLI = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
FIRST_RELEASE_NLI = "cross-encoder/nli-deberta-v3-base"  # The default in its stored data.
# Each answer type's class, by name. Among samples, a tie between types goes to the earlier one.
ANSWER_TYPES = {
    "text": "eigendoubt.answers.text:TextType",
    "final": "eigendoubt.answers.final.answer_type:FinalAnswerType",
    "json": "eigendoubt.answers.json.answer_type:JsonType",
    "code": "eigendoubt.answers.code.answer_type:CodeType",
}
DEFAULT_SAMPLES = 10
DEFAULT_MAX_TOKENS = 256
# Parameters that control evidence. All others belong to a measure.
EVIDENCE_PARAMS: dict[str, Any] = {
    "nli.with_question": False,
    "ice.separate": False,
    "claims.measures": False,
    "cocoa.model": "cross-encoder/stsb-roberta-large",
}
MAPPING_FIELDS = ("extra_body", "params", "headers")
# These affect speed and access but not results, so they are not stored.
RUNTIME_FIELDS = ("device", "concurrency", "timeout", "headers")


def _define_option(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, repr=False)
class Settings:
    model: str | None = _define_option(
        None, f"A hub name or folder, or the endpoint's model name. [default: {DEFAULT_MODEL}]"
    )
    base_url: str | None = _define_option(
        None, "An OpenAI-compatible endpoint; key: EIGENDOUBT_MODEL_KEY."
    )
    clarifier: str | None = _define_option(
        None, "The model that writes readings. [default: --model]"
    )
    clarifier_base_url: str | None = _define_option(
        None, "Its endpoint; key: EIGENDOUBT_CLARIFIER_KEY."
    )
    verifier: str | None = _define_option(
        None, "A second model, asked where the first leaves doubt."
    )
    verifier_base_url: str | None = _define_option(
        None, "Its endpoint; key: EIGENDOUBT_VERIFIER_KEY."
    )
    embedder: str = _define_option(
        "sentence-transformers/all-mpnet-base-v2", "The embedding model."
    )
    nli: str = _define_option(DEFAULT_NLI, "The entailment model of the published methods.")
    checker: str | None = _define_option(
        None,
        "An entailment classifier, or the endpoint's model, that says whether a source supports a "
        "claim. [default: our trained checker]",
    )
    checker_base_url: str | None = _define_option(
        None, "Its endpoint, for a language model; key: EIGENDOUBT_CHECKER_KEY."
    )
    escalate: bool = _define_option(
        False, "Send to --checker-base-url only what the local checker cannot decide."
    )
    answer_type: str = _define_option(
        "auto", f"How to read answers: auto, {', '.join(ANSWER_TYPES)}."
    )
    device: str | None = _define_option(None, "cpu, cuda or mps. [default: the best one here]")
    samples: int | None = _define_option(
        None, "Samples a question. [default: 10, or fewer where only a verdict is wanted]"
    )
    temperature: float = _define_option(1.0, "The samples' temperature.")
    top_p: float = _define_option(0.9, "Nucleus sampling; 1 turns it off.")
    top_k: int = _define_option(50, "Top-k sampling, for local models; 0 turns it off.")
    max_tokens: int | None = _define_option(
        None, "Tokens a reply. [default: 256, or twice a given answer's length if more]"
    )
    clarified_temperature: float = _define_option(
        0.5, "The temperature of answers to clarifications."
    )
    clarifications: str = _define_option(
        "readings", "What the clarifier writes: readings or paraphrases."
    )
    system: str | None = _define_option(
        None, "A system prompt, in place of ours that asks for brevity."
    )
    seed: int | None = _define_option(None, "Makes sampling, and --limit, repeatable.")
    concurrency: int = _define_option(16, "Requests in flight to an endpoint.")
    timeout: float = _define_option(600.0, "Seconds that one request may take, retries included.")
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in MAPPING_FIELDS:
            object.__setattr__(self, name, MappingProxyType(dict(getattr(self, name) or {})))
        self._validate_number("samples", 2, limits.MAX_SAMPLES, int)
        self._validate_number("top_k", 0, 10**6, int)
        self._validate_number("max_tokens", 1, 10**6, int)
        self._validate_number("seed", -(2**63), 2**64, int)
        self._validate_number("concurrency", 1, 1024, int)
        self._validate_number("top_p", 0.01, 1, float)
        self._validate_number("timeout", 0.01, math.inf, float)
        for name in ("temperature", "clarified_temperature"):
            self._validate_number(name, 0.01, 100, float, ": at 0 every sample would be a copy")
        if self.top_k == 1:
            raise SetupError("--top-k 1 would make every sample a copy")
        if self.clarifications not in ("readings", "paraphrases"):
            raise SetupError(
                f"--clarifications must be readings or paraphrases, not {self.clarifications!r}"
            )
        if reserved := {"model", "messages", "n", "seed", "stream", "temperature"} & {
            *self.extra_body
        }:
            raise SetupError(
                f"--extra-body cannot set {min(reserved)!r}: it is set for each request"
            )
        if self.answer_type not in ("auto", *ANSWER_TYPES):
            choices = ", ".join(["auto", *ANSWER_TYPES])
            raise SetupError(f"--answer-type must be one of {choices}, not {self.answer_type!r}")
        if self.escalate and not self.checker_base_url:
            raise SetupError("--escalate needs the --checker-base-url to escalate to")
        if self.headers and not self.base_url:
            raise SetupError("--header needs the --base-url that it is for")
        self._validate_endpoint("checker", "checker_base_url")
        self._validate_endpoint("model", "base_url")
        self._validate_endpoint("clarifier", "clarifier_base_url")
        self._validate_endpoint("verifier", "verifier_base_url")

    def _validate_number(
        self, name: str, low: float, high: float, number_type: Any, detail: str = ""
    ) -> None:
        value = getattr(self, name)
        if value is None and getattr(Settings, name) is None:
            return
        is_number = isinstance(value, int if number_type is int else int | float)
        if not is_number or not low <= value <= high:
            expected = "a whole number" if number_type is int else "a number"
            raise SetupError(
                f"{format_flag(name)} must be {expected} from {low:g} to {high:g}, "
                f"not {value!r}{detail}"
            )
        object.__setattr__(self, name, number_type(value))

    def _validate_endpoint(self, model_field: str, url_field: str) -> None:
        if (url := getattr(self, url_field)) is None:
            return
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise SetupError(
                f"{format_flag(url_field)} must be a URL such as http://localhost:8080/v1"
            )
        if not getattr(self, model_field):
            raise SetupError(
                f"{format_flag(url_field)} needs {format_flag(model_field)}, "
                "the endpoint's name for its model"
            )

    def get_param(self, name: str) -> Any:
        return self.params.get(name, EVIDENCE_PARAMS[name])

    def to_dict(self) -> dict[str, Any]:
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        return values | {name: dict(getattr(self, name)) for name in MAPPING_FIELDS}

    def to_stored_dict(self) -> dict[str, Any]:
        """Return the settings that affect results, with credentials redacted."""
        body = redact_body(self.extra_body)
        return {
            name: redact_url(str(value)) if name.endswith("base_url") else value
            for name, value in (self.to_dict() | {"extra_body": body}).items()
            if name not in RUNTIME_FIELDS
            and value not in (None, {})
            and (name, value) not in (("answer_type", "auto"), ("escalate", False))
        }

    def __repr__(self) -> str:
        return f"Settings({self.to_stored_dict()})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Settings, tuple(self.to_dict().values())


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")
