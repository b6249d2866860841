"""Build a `Calibration` of `risk` from a user's labelled records."""

from collections.abc import Iterable, Iterator, Sequence

from ..decision.calibration import CALIBRATION_FORMAT, Calibration
from ..decision.features import SELF_CHECKS
from ..decision.score_digest import BOUND_SETTINGS, SAMPLING_SETTINGS, compute_score_digest
from ..errors import DoubtError, SetupError
from ..pipeline import Engine
from ..schema.record import Row
from ..schema.result import is_result
from ..schema.validation import to_row
from ..utils.digest import compute_digest
from .certification import CONFIDENCE
from .labelling import ResultCallback, assess_and_label
from .threshold_fitting import CalibrationExample, fit_and_certify

MAX_PROMPT_COUNT = 20


def calibrate(
    engine: Engine,
    records: Iterable[object],
    max_error: float = 0.1,
    *,
    judge: str | None = None,
    features: str | Sequence[str] = (),
    on_result: ResultCallback | None = None,
) -> Calibration:
    """Fit the weights of `risk` and certify a threshold. `features` adds methods to the fit."""
    extra_features = _parse_extra_features(features)
    if not 0 < max_error < 1:
        raise SetupError(f"--max-error must lie between 0 and 1, such as 0.1, not {max_error:g}")
    if engine.calibration and engine.calibration.threshold is not None:
        raise SetupError("calibrate starts from the shipped weights: omit --calibration")
    sampling_settings: dict[bytes, Row] = {}  # Of the inputs that are stored results, by digest.

    def collect_sampling_settings() -> Iterator[object]:
        for item in records:
            if is_result(row := to_row(item)) and row["run"].get("models", {}).get("model"):
                stored = row["run"].get("settings", {})
                values = {name: stored[name] for name in SAMPLING_SETTINGS if name in stored}
                sampling_settings[compute_digest(values)] = values
            yield item

    examples: dict[int, CalibrationExample] = {}
    prompt_keys: set[str] = set()
    models: dict[str, str] = {}
    kinds: set[str] = set()
    sample_counts: set[int] = set()
    is_adaptive, first_error = False, None
    plan = engine.make_plan(["risk", *extra_features])
    results = assess_and_label(
        engine, collect_sampling_settings(), plan, judge, on_result=on_result
    )
    for index, outcome, record, _ in results:
        first_error = first_error or outcome.error
        if record is None or record.correct is None:
            continue
        if missing := [name for name in extra_features if outcome.scores[name] is None]:
            # The calibration does not apply to such a record at inference time either.
            field = SELF_CHECKS[missing[0]]
            first_error = first_error or f"a record has no `{field}`: name the --model"
            continue
        examples[index] = CalibrationExample.from_outcome(outcome, record)
        if outcome.table and outcome.table.rows:
            kinds.add(outcome.table.calibration_kind)
        run = outcome.run
        prompt_keys.add(outcome.prompt_key)
        sample_counts |= {run["samples"] + run["dropped"]} - {0}
        is_adaptive |= bool(run.get("adaptive"))
        for role, identity in run["models"].items():
            if models.setdefault(role, identity) != identity:
                raise SetupError(f"the records come from both {models[role]} and {identity}")
    if not examples:
        cause = (
            f"The first error: {first_error}"
            if first_error
            else "Add `correct` or `references`, or for `ambiguous` labels use --target ambiguous"
        )
        raise DoubtError(f"no record is both scored and labelled. {cause}")
    settings = _merge_settings(engine, list(sampling_settings.values()))
    if sample_counts and not is_adaptive:  # New questions then get the same number of samples.
        settings.setdefault("samples", max(2, *sample_counts))
    if engine.settings.model:
        models.setdefault("model", engine.models.get_sampler("model").model.identity)
    ordered = [examples[index] for index in sorted(examples)]
    feature_names = [set(example.features) for example in ordered if example.features]
    return Calibration(
        format=CALIBRATION_FORMAT,
        score_digest=compute_score_digest(settings),
        max_error=max_error,
        confidence=CONFIDENCE,
        **fit_and_certify(ordered, max_error, extra_features),
        always_present=sorted({"has_verifier", *extra_features}.intersection(*feature_names)),
        fewest_samples=min(sample_counts, default=0),
        adaptive=is_adaptive,
        kinds=sorted(kinds),
        settings=settings,
        models=models,
        prompts=sorted(prompt_keys) if len(prompt_keys) <= MAX_PROMPT_COUNT else None,
        ambiguity=engine.calibration.ambiguity if engine.calibration else {},
    )


def _parse_extra_features(features: str | Sequence[str]) -> list[str]:
    names = features.replace(",", " ").split() if isinstance(features, str) else list(features)
    if unknown := [name for name in names if name not in SELF_CHECKS]:
        raise SetupError(f"--features takes {' and '.join(SELF_CHECKS)}, not {unknown[0]!r}")
    return sorted(set(names))


def _merge_settings(engine: Engine, sampling_settings: list[Row]) -> Row:
    """Return the engine's bound settings, updated with those that generated the stored samples."""
    current = engine.settings.to_stored_dict()
    settings = {name: value for name, value in current.items() if name in BOUND_SETTINGS}
    if len(sampling_settings) > 1:
        raise SetupError(
            "the records were sampled with different settings: calibrate each set separately"
        )
    for name, value in sampling_settings[0].items() if sampling_settings else ():
        if name in engine.explicit_settings and settings.get(name) != value:
            raise SetupError(
                f"the records were generated with {name} {value!r}, not {settings.get(name)!r}"
            )
        settings[name] = value
    return settings
