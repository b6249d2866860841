"""Fit the weights of `ambiguity` to a user's labels."""

from collections import defaultdict
from collections.abc import Iterable

from ..decision.ambiguity import load_ambiguity_weights
from ..decision.calibration import CALIBRATION_FORMAT, Calibration
from ..decision.features import Features
from ..decision.fitting import fit_weights
from ..errors import DoubtError
from ..pipeline import Engine
from .labelling import ResultCallback, assess_and_label
from .threshold_fitting import L2_STRENGTH, MIN_EXAMPLE_COUNT


def calibrate_ambiguity(
    engine: Engine, records: Iterable[object], on_result: ResultCallback | None = None
) -> Calibration:
    """Return the engine's calibration, or a new one, with `ambiguity` fitted to `records`."""
    # By the name of the weight set, then by input index.
    examples: dict[str, dict[int, tuple[Features, bool]]] = defaultdict(dict)
    first_error = None
    plan = engine.make_plan("ambiguity")
    for index, outcome, record, _ in assess_and_label(engine, records, plan, on_result=on_result):
        first_error = first_error or outcome.error
        if record and record.ambiguous is not None and (ambiguity := outcome.ambiguity_features):
            examples[ambiguity.weights_name][index] = ambiguity.to_dict(), record.ambiguous
    weights = {}
    for name, by_index in examples.items():
        features, labels = zip(*map(by_index.get, sorted(by_index)), strict=True)
        if len(labels) >= MIN_EXAMPLE_COUNT and len(set(labels)) == 2:
            prior = load_ambiguity_weights()[name]
            weights[name] = fit_weights(features, labels, prior, L2_STRENGTH)
    if not weights:
        all_labels = [label for by_index in examples.values() for _, label in by_index.values()]
        raise DoubtError(
            f"fitting `ambiguity` takes {MIN_EXAMPLE_COUNT} records with an `ambiguous` label, "
            f"of both classes; got {all_labels.count(True)} true and {all_labels.count(False)} "
            "false" + (f". The first error: {first_error}" if first_error else "")
        )
    if engine.calibration:
        return engine.calibration.model_copy(update={"ambiguity": weights})
    return Calibration(format=CALIBRATION_FORMAT, ambiguity=weights)
