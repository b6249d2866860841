"""Refit `risk.json`, on development rows only.

Usage: python -m training.fit_risk DATA [GENERATED_DIRECTORY]
Without the output of training.generate, the likelihood features keep their weights.
"""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from eigendoubt import Doubt
from eigendoubt.checking.table import Table
from eigendoubt.decision.features import LIKELIHOOD_FEATURES, Features, compute_claim_features
from eigendoubt.decision.risk import (
    compute_answer_features,
    compute_logit,
    is_offset,
    load_risk_weights,
)
from eigendoubt.decision.threshold import DecisionThreshold
from eigendoubt.pipeline import VERIFIER_SAMPLE_COUNT
from training.checker.scenarios import (
    MULTILINGUAL_KINDS,
    SAMPLE_KINDS,
    Record,
    load_scenarios,
    make_pairs,
)
from training.generate import OUTPUT_FILENAME
from training.sample_examples import load_json_lines, load_reply_records, load_sentence_records
from training.splits import load_development_rows, select_evenly

SAMPLE_FEATURES: tuple[str, ...] = ("dissent", "contradicted", "scatter")
SAMPLE_FEATURES += ("has_others", "unstated", "unconfirmed")
PASSAGE_FEATURES = ("unentailed", "other_doubts")
VERIFIER_FEATURES = ("has_verifier", "unverified")
# The weight of a row of each data set: the large ones and our own count less.
SAMPLE_SET_WEIGHTS = {
    "recorded/qwen25-triviaqa": 2,
    "recorded/llama33-triviaqa": 1,
    "recorded/llama32-triviaqa": 1,
    "recorded/mistral24b-nq": 1,
    "recorded/llama2-triviaqa": 0.6,
    "long/gpt3-wikibio": 0.5,
    "sentences": 0.25,
    "replies": 0.6,
}
PASSAGE_SETS = {"dialogues": 0.75, "grounding/ragtruth": 0.25}  # Their weights in the threshold.
# Evenly spaced subsets keep a refit under half an hour on one core.
MAX_ROW_COUNTS = {"recorded/llama2-triviaqa": 100, "long/gpt3-wikibio": 5, "grounding/ragtruth": 60}
MAX_SAMPLE_COUNT = 10
# Each data set has its own intercept. The shipped one for a lone claim is the recorded models'
# mean less this offset, which keeps more right answers at the default threshold.
LONE_CLAIM_OFFSET = 0.35
SOFTMAX_SHARPNESS = 3  # Of the soft maximum that stands for an answer's most doubtful claim.
L2_STRENGTH = 0.3
# In trivia, word overlap can stand in for the checker's support. Elsewhere it cannot.
MIN_WEIGHTS = {"dissent": 1.0}
Weights = dict[str, float]
Tables = dict[str, list[tuple[Record, Table]]]


@dataclass(frozen=True)
class Example:
    data_set: str
    claims: list[Features]
    is_wrong: bool
    weight: float = 1.0


def add_verifier_samples(rows: list[Record], verifier_rows: list[Record]) -> list[Record]:
    samples = {row["question"]: row["samples"][:VERIFIER_SAMPLE_COUNT] for row in verifier_rows}
    return [
        row | {"verifier_samples": samples[row["question"]]}
        for row in rows
        if row["question"] in samples
    ]


def load_rows(data: Path, generated_directory: Path | None) -> dict[str, list[Record]]:
    rows = {}
    for name in (name for name in (*SAMPLE_SET_WEIGHTS, *PASSAGE_SETS) if "/" in name):
        development = select_evenly(load_development_rows(data, name), MAX_ROW_COUNTS.get(name))
        rows[name] = [
            row | {"samples": row["samples"][:MAX_SAMPLE_COUNT]} if "samples" in row else row
            for row in development
        ]
    dialogues = [
        scenario
        for scenario in load_scenarios("development")
        if scenario["task"] not in (*SAMPLE_KINDS, *MULTILINGUAL_KINDS)
    ]
    large, small = rows["recorded/llama33-triviaqa"], rows["recorded/llama32-triviaqa"]
    rows |= {
        "dialogues": list(make_pairs(dialogues)),
        "sentences": select_evenly(load_sentence_records(), 155),
        "replies": load_reply_records(),
        "llama33 verified": add_verifier_samples(large, small),
        "llama32 verified": add_verifier_samples(small, large),
    }
    if generated_directory:
        rows["generated"] = load_json_lines(generated_directory / OUTPUT_FILENAME)
    return rows


def build_tables(doubt: Doubt, rows: Mapping[str, list[Record]]) -> Tables:
    """Return each data set's rows with their support tables, for answers with claims in prose."""
    plan = doubt.engine.make_plan("risk")
    return {
        name: [
            (row, table)
            for row, outcome in zip(records, doubt.engine.assess_all(records, plan), strict=True)
            if (table := outcome.table)
            and not (table.abstention_cause or table.no_claims)
            and table.answer_type == "text"
        ]
        for name, records in rows.items()
    }


def _make_examples(tables: Tables, set_weights: Mapping[str, float]) -> list[Example]:
    """Return an example for each answer or, where its wrong spans are marked, for each claim."""
    examples = []
    for name in sorted(set_weights.keys() & tables.keys()):
        for row, table in tables[name]:
            claims, weight = compute_claim_features(table), set_weights[name]
            if "sentences" not in row:
                examples.append(Example(name, claims, not row["correct"], weight))
                continue
            for features, table_row in zip(claims, table.rows, strict=True):
                start, end = table_row.claim.span or (0, 0)
                is_wrong = any(a < end and start < b for a, b in row.get("wrong_spans", ()))
                examples.append(Example(name, [features], is_wrong, weight))
    return examples


def _fit_logistic(
    examples: Sequence[Example], names: Sequence[str], fixed_weights: Weights
) -> tuple[Weights, Weights]:
    """Return weights for `names` beside `fixed_weights`, and each data set's intercept."""
    claims = [claim for example in examples for claim in example.claims]
    matrix = np.array([[claim.get(name, 0) for name in names] for claim in claims])
    matrix = matrix.reshape(len(claims), -1)
    offsets = np.array([compute_logit(claim, fixed_weights) for claim in claims])
    sizes = [len(example.claims) for example in examples]
    starts, owners = np.cumsum([0, *sizes[:-1]]), np.repeat(range(len(examples)), sizes)
    set_names, set_indices = np.unique([e.data_set for e in examples], return_inverse=True)
    labels, row_weights = np.array([[e.is_wrong, e.weight] for e in examples], float).T
    l2_strength = np.array([L2_STRENGTH] * len(names) + [0.0] * len(set_names))

    def compute_loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        terms = np.exp(SOFTMAX_SHARPNESS * (matrix @ values[: len(names)] + offsets))
        totals = np.add.reduceat(terms, starts)
        logits = np.log(totals) / SOFTMAX_SHARPNESS + values[len(names) :][set_indices]
        residuals = row_weights * (expit(logits) - labels)
        slopes = (residuals[owners] * terms / totals[owners]) @ matrix
        gradient = np.array([*slopes, *np.bincount(set_indices, residuals)])
        loss = row_weights @ (np.logaddexp(0, logits) - labels * logits)
        return loss + l2_strength @ values**2 / 2, gradient + l2_strength * values

    bounds = [(None if is_offset(name) else MIN_WEIGHTS.get(name, 0), None) for name in names]
    bounds += [(None, None)] * len(set_names)
    values = minimize(compute_loss, 0 * l2_strength, jac=True, method="L-BFGS-B", bounds=bounds).x
    intercepts = dict(zip(set_names, values[len(names) :], strict=True))
    return dict(zip(names, values, strict=False)), intercepts


def _fit_optional(examples: list[Example], names: Sequence[str], weights: Weights) -> Weights:
    """Fit evidence that may be absent. Its offset, the first name, makes it neutral on average."""
    offset, *slope_names = names
    slopes, intercepts = _fit_logistic(examples, slope_names, weights)
    baseline = _fit_logistic(examples, (), weights)[1]
    return {offset: float(np.mean([intercepts[n] - baseline[n] for n in baseline])), **slopes}


def _find_equal_error_logit(examples: Iterable[Example], weights: Weights) -> float:
    """Return the logit above which as many right answers lie as wrong ones below, by share."""
    pairs = [(max(compute_logit(c, weights) for c in e.claims), e.is_wrong) for e in examples]
    logits, is_wrong = (np.array(column) for column in zip(*pairs, strict=True))
    gaps = [abs((logits[~is_wrong] > x).mean() - (logits[is_wrong] <= x).mean()) for x in logits]
    return float(logits[np.argmin(gaps)])


def fit_weights(tables: Tables, excluded_model: str = "", dropped: Sequence[str] = ()) -> Weights:
    """Fit the features but `dropped`, on the data sets whose name lacks `excluded_model`."""
    tables = {
        n: rows for n, rows in tables.items() if not excluded_model or excluded_model not in n
    }
    default_threshold = DecisionThreshold().value
    threshold_logit = math.log(default_threshold / (1 - default_threshold))
    examples = _make_examples(tables, SAMPLE_SET_WEIGHTS)
    names = [name for name in SAMPLE_FEATURES if name not in dropped]
    weights, intercepts = _fit_logistic(examples, names, {})
    recorded = [value for name, value in intercepts.items() if "recorded" in name]
    weights["bias"] = float(np.mean(recorded)) - LONE_CLAIM_OFFSET
    # With several claims, and with passages, the default threshold balances the two errors.
    replies = (e for e in examples if e.data_set == "replies" and len(e.claims) > 1)
    weights["has_others"] += threshold_logit - _find_equal_error_logit(replies, weights)

    verified = _make_examples(tables, {name: 1.0 for name in tables if "verified" in name})
    verifier = _fit_optional(verified, VERIFIER_FEATURES, weights)
    if generated := _make_examples(tables, {"generated": 1.0}):
        weights |= _fit_optional(generated, LIKELIHOOD_FEATURES, weights)
    else:
        weights |= {name: load_risk_weights()[name] for name in LIKELIHOOD_FEATURES}

    grounded = [
        Example(name, [features], not row["correct"])
        for name in PASSAGE_SETS
        for row, table in tables[name]
        for features in [compute_answer_features(compute_claim_features(table), {"unentailed": 1})]
    ]
    weights |= verifier | _fit_logistic(grounded, PASSAGE_FEATURES, {})[0]
    equal_error_logits = [
        _find_equal_error_logit((e for e in grounded if e.data_set == name), weights)
        for name in PASSAGE_SETS
    ]
    mean_logit = float(np.average(equal_error_logits, weights=list(PASSAGE_SETS.values())))
    weights["has_passages"] = threshold_logit - mean_logit
    return {name: round(float(value), 2) for name, value in weights.items()}


def compute_left_out_logits(
    examples: list[Example], extra_features: Sequence[str] = ()
) -> dict[str, list[float]]:
    """Return each data set's logits, by a fit to the others that also uses `extra_features`."""
    logits = {}
    for name in dict.fromkeys(example.data_set for example in examples):
        others = [example for example in examples if example.data_set != name]
        weights, _ = _fit_logistic(others, (*SAMPLE_FEATURES, *extra_features), {})
        logits[name] = [
            max(compute_logit(claim, weights) for claim in example.claims)
            for example in examples
            if example.data_set == name
        ]
    return logits


def main(data: Path, generated_directory: Path | None = None) -> None:
    with Doubt(cache=True) as doubt:
        weights = fit_weights(build_tables(doubt, load_rows(data, generated_directory)))
    text = json.dumps(weights, indent=2)
    Path(str(files("eigendoubt.decision") / "risk.json")).write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
