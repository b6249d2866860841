"""A calibration: the user's fitted weights and threshold, and the conditions of their validity."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..errors import SetupError
from ..schema.messages import Message, extract_text
from ..settings import Settings, format_flag
from ..utils.atomic_file import open_atomic
from ..utils.digest import compute_digest
from ..utils.redaction import redact_body
from ..utils.unicode import TEXT_ENCODING
from .features import Features
from .score_digest import BOUND_SETTINGS, SAMPLING_SETTINGS, compute_score_digest

CALIBRATION_FORMAT = 3
CHECKER_ROLES = ("checker", "multilingual_checker")


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: int
    features: int = 1  # Stored by format 2 only, instead of `score_digest`.
    score_digest: str | None = None  # Of the `risk` that was certified. Since format 3.
    # These are absent from a calibration that only fits `ambiguity`.
    max_error: float | None = Field(default=None, gt=0, lt=1)
    confidence: float | None = None
    threshold: float | None = Field(default=None, ge=0, le=1)
    answered: float | None = None  # The share of the certifying rows that got `answer`.
    fitted_on: int = 0
    certified_on: int = 0
    weights: dict[str, float] = {}
    always_present: list[str] = []  # The optional features that every row had.
    fewest_samples: int = 0
    adaptive: bool = False  # Whether the stopping rule set the sample count.
    kinds: list[str] = []  # Each `Table.calibration_kind` among the rows.
    settings: dict[str, Any] = {}
    models: dict[str, str] = {}
    prompts: list[str] | None = None  # None if the system prompt varied between rows.
    ambiguity: dict[str, dict[str, float]] = {}  # By `AmbiguityFeatures.weights_name`.

    @model_validator(mode="after")
    def _validate_required_fields(self) -> Self:
        required = {"max_error", "confidence", "threshold", "weights", "always_present", "models"}
        required |= {"fewest_samples", "settings", "prompts"}
        if self.threshold is None and (not self.ambiguity or self.weights):
            raise ValueError("it has no `threshold`")
        if self.threshold is not None and (missing := required - self.model_fields_set):
            raise ValueError(f"it has no `{min(missing)}`")
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            calibration = cls.model_validate_json(Path(path).read_text(TEXT_ENCODING))
        except (OSError, UnicodeError) as error:
            raise SetupError(f"cannot read the calibration {path}: {error}") from None
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))
            cause = f"{location} {first_error['msg'].removeprefix('Value error, ')}".strip()
            raise SetupError(f"{path} is not a calibration: {cause}") from None
        if calibration.format > CALIBRATION_FORMAT:
            raise SetupError(f"{path} is from a newer eigendoubt: upgrade")
        return calibration

    def save(self, path: str | os.PathLike[str]) -> None:
        text = self.model_dump_json(indent=2, exclude={"features"} - self.model_fields_set)
        with open_atomic(Path(path)) as file:
            file.write(f"{text}\n".encode())

    def merge_settings(self, options: Mapping[str, Any]) -> Settings:
        """Merge the stored settings with `options`, which must not change a bound setting."""
        if self.threshold is None:  # It gives no guarantee, so no setting is bound.
            return Settings(**options)
        # An outdated calibration does not bind the checker's settings.
        bound = SAMPLING_SETTINGS if self.find_score_mismatch() else BOUND_SETTINGS
        stored = {name: self.settings[name] for name in bound if name in self.settings}
        settings = Settings(**stored | dict(options))
        current = settings.to_stored_dict()
        for name in bound:
            expected, actual = stored.get(name), current.get(name)
            if name == "extra_body":
                expected = redact_body(expected) or None
            if name == "model" and actual and self.models.get("model", "").startswith(f"{actual}@"):
                continue  # The default model, named explicitly.
            if expected != actual:
                description = (
                    f"no {format_flag(name)}"
                    if expected is None
                    else f"{format_flag(name)} {expected!r}"
                )
                raise SetupError(
                    f"the calibration was made with {description}, "
                    f"so it does not hold for {actual!r}: calibrate again"
                )
        return settings

    def format_job_key(self, journal_version: int) -> str:
        """Return the text that represents this calibration in the job key of a journal."""
        excluded = [] if self.score_digest else ["score_digest"]
        if journal_version == 1:
            excluded += ["features", "adaptive", "kinds", "ambiguity"]
        return " ".join(f"{name}={value!r}" for name, value in self if name not in excluded)

    def find_score_mismatch(self) -> str | None:
        """Return why the weights and the guarantee are outdated, or None."""
        if self.score_digest == compute_score_digest(self.settings):
            return None
        return (
            "the calibration was fitted to another release's `risk`, so only its threshold is "
            "used, where that is the stricter. Refit it with `eigendoubt calibrate`"
        )

    def find_model_mismatch(self, models: Mapping[str, str]) -> str | None:
        for role in ("model", "verifier", *CHECKER_ROLES):
            expected = self.models.get(role)
            if role in models and models[role] != expected and (expected or role == "model"):
                description = expected or "recorded samples, with no --model named"
                return f"the calibration was made with {description}, not {models[role]}"
        return None

    def find_prompt_mismatch(self, prompt_key: str) -> str | None:
        if self.prompts is not None and prompt_key not in self.prompts:
            return "the calibration was made under another system prompt"
        return None

    def find_evidence_mismatch(
        self, features: Features, sample_count: int, is_adaptive: bool, kind: str
    ) -> str | None:
        """Return why the guarantee does not cover a record's evidence, or None."""
        if kind not in self.kinds:
            return f"the calibration was fitted on no record of this kind ({kind})"
        if sample_count and is_adaptive != self.adaptive:
            mode = "adaptive rounds" if self.adaptive else "a fixed number of samples"
            return f"the calibration was made with {mode}, and this record was not"
        if 0 < sample_count < self.fewest_samples:
            return f"the calibration was made with at least {self.fewest_samples} samples"
        if missing := set(self.always_present) - features.keys():
            return f"the calibration needs `{min(missing)}`, which this record cannot give"
        return None


def compute_prompt_key(messages: Sequence[Message], settings: Settings) -> str:
    if messages:
        turns = [turn for turn in messages if turn["role"] in ("system", "developer")]
        return compute_digest("\n".join(map(extract_text, turns))).hex()
    return "built-in" if settings.system is None else compute_digest(settings.system).hex()
