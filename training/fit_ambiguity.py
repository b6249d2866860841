"""Refit the ambiguity probes and weights, on questions that are not held out.

data/ambiguity.jsonl is model-labelled. A large model saw AmbigQA's development questions, and
none of their labels. For each it gave a probability of ambiguity, and for 400 clarifications too.
A row identifies its question by a digest.

Usage: python -m training.fit_ambiguity DATA
"""

import json
import sys
import tomllib
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

from eigendoubt import Doubt
from eigendoubt.decision.ambiguity import (
    PROBE_QUESTION,
    AmbiguityFeatures,
    build_probe_text,
    compute_disagreement,
    select_typical_answer,
)
from eigendoubt.decision.fitting import fit_weights
from eigendoubt.decision.risk import compute_logit
from eigendoubt.utils.digest import compute_digest
from training.reporting import print_table
from training.splits import (
    load_held_out_questions,
    load_recorded_rows,
    load_rows,
    normalize_question,
)

TRAINING_DIRECTORY = Path(__file__).parent
PACKAGE_DIRECTORY = Path(str(files("eigendoubt.decision")))
# The row weight of each source. The model-labelled rows are few, but closest to real traffic.
SOURCE_WEIGHTS = {"ambigqa": 1.0, "trivia": 1.0, "questions": 3.0, "instructions": 3.0}
L2_STRENGTHS = (3e3, 1e4, 3e4)
WEAK_CLARIFIER_ROW_COUNT = 80  # Rows that the default model also clarifies.


@dataclass(frozen=True)
class Example:
    source: str
    question: str
    label: bool
    probability: float | None = None  # The large model's.
    clarifications: list[str] | None = None

    @property
    def text(self) -> str:
        return build_probe_text(self.question, "given" if self.source == "instructions" else None)

    @property
    def target(self) -> float:
        """The mean of the label and the large model's probability, since one label is noisy."""
        return self.label if self.probability is None else (self.label + self.probability) / 2


def load_examples(data_directory: Path) -> list[Example]:
    lines = (TRAINING_DIRECTORY / "data/ambiguity.jsonl").read_text("utf-8").splitlines()
    annotations = {row["key"]: row for row in map(json.loads, lines)}
    rows = []
    for row in load_rows(data_directory / "native/ambigqa-dev_light.json"):
        key = compute_digest(normalize_question(row["question"])).hex()[:12]
        if annotation := annotations.get(key):
            probability, clarifications = annotation["percent"] / 100, annotation.get("readings")
            rows.append(
                Example("ambigqa", row["question"], row["ambiguous"], probability, clarifications)
            )
    trivia = [
        row["question"] for row in load_recorded_rows(data_directory, "llama2-triviaqa")[-400:]
    ]
    rows += [Example("trivia", text, False) for text in trivia if len(text) < 80][:200]
    model_labelled = tomllib.loads((TRAINING_DIRECTORY / "model_labelled.toml").read_text("utf-8"))
    rows += [
        Example(source, text, label == "ambiguous")
        for source, by_label in model_labelled.items()
        for label, texts in by_label.items()
        for text in texts
    ]
    held_out = load_held_out_questions(data_directory)
    return [row for row in rows if normalize_question(row.question) not in held_out]


def fit_probe(states: np.ndarray, rows: list[Example]) -> tuple[np.ndarray, np.ndarray]:
    """Return a probe's weights and bias, and each row's out-of-fold logit."""
    mean, scale = states.mean(0), states.std(0)
    standardized = (states - mean) / scale
    targets, sources = np.array([r.target for r in rows]), np.array([r.source for r in rows])
    labels = np.array([row.label for row in rows])
    weights = np.array([SOURCE_WEIGHTS[row.source] for row in rows])
    report, out_of_fold = [], {}
    for l2_strength in L2_STRENGTHS:
        scores = out_of_fold[l2_strength] = np.zeros(len(rows))
        for train, test in KFold(5, shuffle=True, random_state=0).split(standardized):
            ridge = Ridge(l2_strength).fit(standardized[train], targets[train], weights[train])
            scores[test] = ridge.predict(standardized[test])
        parts = [sources == name for name in ("ambigqa", "questions", "instructions")]
        report.append(
            [l2_strength, *(round(roc_auc_score(labels[p], scores[p]), 3) for p in parts)]
        )
    print_table(["Penalty", "AmbigQA dev", "questions", "instructions"], report)
    l2_strength = max(report, key=lambda row: row[1])[0]
    ridge = Ridge(l2_strength).fit(standardized, targets, weights)
    to_logit = LogisticRegression(C=1e4).fit(out_of_fold[l2_strength][:, None], labels)
    logit_scale, logit_offset = to_logit.coef_[0, 0], to_logit.intercept_[0]
    slope = logit_scale * ridge.coef_ / scale
    bias = logit_scale * ridge.intercept_ + logit_offset - slope @ mean
    logits = logit_scale * out_of_fold[l2_strength] + logit_offset
    return np.append(slope, bias).astype(np.float32), logits


def compute_clarifier_features(
    doubt: Doubt, rows: list[Example]
) -> list[tuple[int, str, AmbiguityFeatures]]:
    """Return (row index, clarifier, features) for both clarifiers. `probe_logit` is 0."""
    strong: dict[int, Any] = {
        index: {
            "clarifications": [{"question": text} for text in row.clarifications or [row.question]]
        }
        | {"question": row.question, "stated_probability": row.probability}
        for index, row in enumerate(rows)
        if row.clarifications is not None
    }
    weak: dict[int, Any] = {
        index: rows[index].question for index in list(strong)[:WEAK_CLARIFIER_ROW_COUNT]
    }
    results = []
    for clarifier, records in {"strong": strong, "weak": weak}.items():
        # `aleatoric` generates the clarifications and their samples. One alone needs no samples.
        plan = doubt.engine.make_plan("aleatoric")
        ambiguous_indices = [n for n in records if clarifier == "weak" or rows[n].clarifications]
        outcomes = doubt.engine.assess_all([records[index] for index in ambiguous_indices], plan)
        answered = {
            index: o.to_dict() for index, o in zip(ambiguous_indices, outcomes, strict=True)
        }
        for index, record in (records | answered).items():
            if clarifications := record.get("clarifications"):
                groups = [[*filter(None, item.get("samples", ()))] for item in clarifications]
                answers = [
                    select_typical_answer(record["question"], group) for group in groups if group
                ]
                disagreement = compute_disagreement(record["question"], answers, {})
                ambiguity_features = AmbiguityFeatures(
                    0, len(clarifications), record.get("stated_probability"), disagreement
                )
                results.append((index, clarifier, ambiguity_features))
    return results


def fit_feature_weights(
    ambiguity_features: list[AmbiguityFeatures], labels: np.ndarray, clarifiers: np.ndarray
) -> dict[str, float]:
    """Return the weights for one `weights_name`, and print their cross-validated AUROC."""
    features = np.array([item.to_dict() for item in ambiguity_features])
    prior = dict.fromkeys(features[0], 0.0)
    logits, row_weights = np.zeros(len(ambiguity_features)), np.ones(len(ambiguity_features))
    # A clarifier that states no usable probability is usually a weak one.
    if ambiguity_features[0].weights_name == "readings":
        weak = np.char.startswith(clarifiers, "weak")
        row_weights[weak] = 3 * (~weak).sum() / weak.sum()
    # The rows of a question are adjacent, so unshuffled folds do not separate them.
    for train, test in KFold(5).split(features):
        weights = fit_weights(features[train], labels[train], prior, row_weights=row_weights[train])
        logits[test] = [compute_logit(row, weights) for row in features[test]]
    probe = np.array([item.probe_logit for item in ambiguity_features])
    lines = []
    for name in sorted(set(clarifiers)):
        part = clarifiers == name
        aurocs = [round(roc_auc_score(labels[part], v[part]), 3) for v in (logits, probe)]
        lines.append([name, part.sum(), *aurocs, expit(logits[part]).mean().round(2)])
    print_table(
        [ambiguity_features[0].weights_name, "Rows", "AUROC", "The probe alone", "Mean"], lines
    )
    return fit_weights(features.tolist(), labels, prior, row_weights=row_weights)


def main(data_directory: Path) -> None:
    rows = load_examples(data_directory)
    texts = [row.text for row in rows]
    pairs = [(PROBE_QUESTION, text) for text in texts]
    with Doubt(cache=True, seed=0, samples=4, max_tokens=12) as doubt:
        models, run_blocking = doubt.engine.models, doubt.engine.loop.run_blocking
        states = {
            "model": run_blocking(models.question_state_encoder(texts)),
            "english": run_blocking(models.get_sentence_state_encoder(True)(pairs)),
            "multilingual": run_blocking(models.get_sentence_state_encoder(False)(pairs)),
        }
        results = compute_clarifier_features(doubt, rows)
    probes: dict[str, Any] = {}
    logits = {}
    for name, vectors in states.items():
        print(name)
        probes[name], logits[name] = fit_probe(np.array(vectors), rows)
    np.savez(PACKAGE_DIRECTORY / "probes.npz", **probes)

    stated = [
        (
            replace(ambiguity_features, probe_logit=logits[probe][n]),
            rows[n].label,
            f"{clarifier}, {probe} probe",
        )
        for n, clarifier, ambiguity_features in sorted(results, key=lambda item: item[0])
        for probe in ("model", "english")
    ]
    unstated = [
        (replace(ambiguity_features, stated_probability=None), *rest)
        for ambiguity_features, *rest in stated
    ]
    weights = {"probe": {"bias": 0.0, "probe": 1.0}}
    subsets: dict[str, list[Any]] = {"stated": stated, "readings": unstated}
    for kind, subset in subsets.items():
        ambiguity_features, labels, names = zip(
            *(item for item in subset if item[0].weights_name == kind), strict=True
        )
        weights[kind] = fit_feature_weights(
            list(ambiguity_features), np.array(labels), np.array(names)
        )
    (PACKAGE_DIRECTORY / "ambiguity.json").write_text(json.dumps(weights, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
