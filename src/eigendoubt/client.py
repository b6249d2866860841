"""`Doubt`, the library's entry point."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Never, Self

from .decision.calibration import Calibration
from .errors import DoubtError, SetupError
from .files import frames
from .keywords import SETTING_NAMES, reject_unknown_options, validate_field_names
from .models.protocols import Embedder, Entailer
from .models.registry import ModelRegistry
from .pipeline import ASK_METHODS, Engine, Methods, Outcome, Plan
from .schema.completion import Sampler
from .schema.messages import Message
from .schema.result import Result
from .settings import Settings
from .utils.cache import Cache, get_cache_path
from .utils.event_loop import EventLoopThread

if TYPE_CHECKING:
    from .evaluation.evaluate import Evaluation

StrPath = str | os.PathLike[str]
# By setting, the method that a user-supplied model object must have.
MODEL_METHODS = {
    "model": "sample",
    "clarifier": "sample",
    "verifier": "sample",
    "embedder": "embed",
    "nli": "entail",
    "checker": "entail",
}


class Doubt:
    """Assesses records. Models load on first use.

    The keywords are the fields of `Settings`; None selects the calibration's value or the default.
    `model`, `clarifier`, `verifier`, `embedder`, `nli` and `checker` each take a name or an object.
    """

    def __init__(
        self,
        *,
        model: StrPath | Sampler | None = None,
        base_url: str | None = None,
        clarifier: StrPath | Sampler | None = None,
        clarifier_base_url: str | None = None,
        verifier: StrPath | Sampler | None = None,
        verifier_base_url: str | None = None,
        embedder: StrPath | Embedder | None = None,
        nli: StrPath | Entailer | None = None,
        checker: StrPath | Entailer | None = None,
        checker_base_url: str | None = None,
        escalate: bool | None = None,
        answer_type: str | None = None,
        device: str | None = None,
        samples: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        top_k: int | None = None,
        max_tokens: int | None = None,
        clarified_temperature: float | None = None,
        clarifications: str | None = None,
        system: str | None = None,
        seed: int | None = None,
        concurrency: int | None = None,
        timeout: float | None = None,
        extra_body: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        calibration: Calibration | StrPath | None = None,
        cache: bool | StrPath = False,
        **unknown: Never,
    ) -> None:
        arguments = locals()
        reject_unknown_options(unknown)
        options = {name: arguments[name] for name in SETTING_NAMES if arguments[name] is not None}
        self.arguments = {"calibration": calibration, "cache": cache, **options}
        user_models = _extract_user_models(options)
        if calibration is not None and not isinstance(calibration, Calibration):
            calibration = Calibration.load(calibration)
        self.calibration = calibration
        self.settings = calibration.merge_settings(options) if calibration else Settings(**options)
        cache_store = Cache(get_cache_path(None if cache is True else cache)) if cache else None
        self._start_engine(
            ModelRegistry(self.settings, user_models, cache_store), frozenset(options)
        )

    def _start_engine(self, models: ModelRegistry, explicit_settings: frozenset[str]) -> None:
        self._engine = Engine(
            models, self.calibration, EventLoopThread(models.close), explicit_settings
        )
        self._finalizer = weakref.finalize(self, self._engine.loop.stop)

    @property
    def engine(self) -> Engine:
        """The engine of this process. A fork gets new threads and connections."""
        engine = self._engine
        if engine.loop.is_inherited and self._finalizer.alive:
            if engine.models.scheduler.has_started:
                raise SetupError(
                    "this Doubt ran a local model before the process forked, and a model's threads "
                    "do not survive a fork. Use it only after the fork, or start workers by spawn"
                )
            self._start_engine(
                ModelRegistry(self.settings, engine.models.user_models, engine.models.cache),
                engine.explicit_settings,
            )
        return self._engine

    def ask(
        self,
        question: str | None = None,
        *,
        context: str | None = None,
        passages: Sequence[Any] | None = None,
        messages: Sequence[Message] | None = None,
        answer: Any = None,
        methods: Methods = None,
        on_verdict: Callable[[Result], object] | None = None,
        **extra_fields: Any,
    ) -> Result:
        """Return one question's result: by default with both papers' scores, risk and verdict.

        Any other field of a record may be given too, but no setting. `on_verdict` receives the
        partial result as soon as it has a verdict. Raises `DoubtError` if it cannot be scored.
        """
        fields = {"context": context, "passages": passages, "messages": messages, "answer": answer}
        record = {"question": question} | fields | extra_fields
        return self.engine.loop.run_blocking(self._ask(record, methods, on_verdict))

    async def aask(
        self,
        question: str | None = None,
        *,
        context: str | None = None,
        passages: Sequence[Any] | None = None,
        messages: Sequence[Message] | None = None,
        answer: Any = None,
        methods: Methods = None,
        on_verdict: Callable[[Result], object] | None = None,
        **extra_fields: Any,
    ) -> Result:
        """The asynchronous form of `ask`. Concurrent calls share the models' batches."""
        fields = {"context": context, "passages": passages, "messages": messages, "answer": answer}
        record = {"question": question} | fields | extra_fields
        return await self.engine.loop.run_async(self._ask(record, methods, on_verdict))

    async def _ask(
        self,
        fields: Mapping[str, Any],
        methods: Methods,
        on_verdict: Callable[[Result], object] | None,
    ) -> Result:
        record = {name: value for name, value in fields.items() if value is not None}
        validate_field_names(record)
        plan = self.engine.make_plan(ASK_METHODS if methods is None else methods)
        if on_verdict:
            plan = replace(plan, on_verdict=lambda outcome: on_verdict(outcome.to_result()))
        outcome = await self.engine.assess(record, plan)
        if outcome.error:
            raise DoubtError(outcome.error)
        return outcome.to_result()

    def score(self, records: Any, methods: Methods = None) -> Any:
        """Return a lazy iterator of results in input order, or a data frame for a data frame."""
        outcomes = self._iterate_outcomes(
            frames.to_records(records), self.engine.make_plan(methods)
        )
        if frames.is_frame(records):
            return frames.add_result_columns(
                records, [outcome.added_fields for outcome in outcomes]
            )
        return (outcome.to_result() for outcome in outcomes)

    def _iterate_outcomes(self, items: Iterable[object], plan: Plan) -> Iterator[Outcome]:
        """Hold a reference to `self`, so that it is not finalized during the iteration."""
        yield from self.engine.assess_all(items, plan)

    def evaluate(self, records: Any, methods: Methods = None, **options: Any) -> "Evaluation":
        """Compare methods on labelled records. Takes `target`, `judge`, `repeats` and `sweep`."""
        from .evaluation.evaluate import evaluate

        return evaluate(self.engine, frames.to_records(records), methods, **options)

    def calibrate(
        self, records: Any, max_error: float = 0.1, *, target: str = "correct", **options: Any
    ) -> Calibration:
        """Fit `risk` to labelled records, and certify a threshold. Takes `judge` and `features`.

        With `target="ambiguous"`, it fits `ambiguity` to those labels instead.
        """
        from .evaluation.ambiguity_calibration import calibrate_ambiguity
        from .evaluation.labelling import validate_target
        from .evaluation.risk_calibration import calibrate

        validate_target(target)
        if target == "ambiguous":
            return calibrate_ambiguity(self.engine, frames.to_records(records), **options)
        return calibrate(self.engine, frames.to_records(records), max_error, **options)

    def close(self) -> None:
        """Close connections and the cache. This also happens when the object is collected."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _extract_user_models(options: dict[str, Any]) -> dict[str, Any]:
    """Return the model objects in `options`, and replace each there with its `identity`."""
    user_models = {}
    for role, method in MODEL_METHODS.items():
        model = options.get(role, "")
        if isinstance(model, os.PathLike):
            options[role] = os.fspath(model)
        elif not isinstance(model, str):
            if not hasattr(model, method) or not isinstance(getattr(model, "identity", None), str):
                raise SetupError(
                    f"{role} must be a name, or have `{method}` and a string `identity`"
                )
            user_models[role], options[role] = model, model.identity
    return user_models
