"""Resolving and validating the user's methods and parameters."""

import difflib
import importlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from ..decision.features import SELF_CHECKS
from ..errors import SetupError, summarize_error
from ..measures.catalog import DECISION_METHODS, PUBLISHED_MEASURES
from ..measures.definition import Evidence, Measure
from ..settings import EVIDENCE_PARAMS
from .outcome import Outcome

ASK_METHODS = ("rsu", "vne", "total", "aleatoric", "epistemic", *DECISION_METHODS)
CLARIFIED_FIELDS = ("clarified_embeddings", "clarified_clusters", "separate_clusters")
Methods = str | Measure | Iterable[str | Measure] | None


@dataclass(frozen=True)
class Plan:
    """What to compute for every record of a run."""

    measures: tuple[Measure, ...]
    risk: bool
    ambiguity: bool
    params: Mapping[str, Any]
    sweep_sample_count: int = 0  # The sample count of `Outcome.sweep_evidence`; 0 for none.
    repeat: int = 0  # Each value gives independent samples, despite the seed and the cache.
    generates_samples: bool = True  # False if only the passages check the answer.
    on_verdict: Callable[[Outcome], object] | None = None  # Receives the partial outcome.

    @property
    def method_names(self) -> list[str]:
        decision_methods = [name for name in DECISION_METHODS if getattr(self, name)]
        return [measure.name for measure in self.measures] + decision_methods

    @property
    def needs_clarifications(self) -> bool:
        return not self.needs.isdisjoint(CLARIFIED_FIELDS)

    @property
    def needs(self) -> set[str]:
        return {need for measure in self.measures for need in measure.needs}

    @property
    def needs_samples(self) -> bool:
        return self.risk or any(map(uses_samples, self.measures))


def uses_samples(measure: Measure) -> bool:
    non_sample_fields = {"answer_logprobs", *CLARIFIED_FIELDS, *SELF_CHECKS.values()}
    return not measure.needs or bool(measure.needs - non_sample_fields)


def make_plan(methods: Methods, params: Mapping[str, Any]) -> Plan:
    if methods is None:
        methods = "risk"
    if isinstance(methods, str):
        methods = [name.strip() for name in methods.split(",") if name.strip()]
    selected: list[str | Measure] = []
    for method in [methods] if isinstance(methods, Measure) else methods:
        selected += [*PUBLISHED_MEASURES, *DECISION_METHODS] if method == "all" else [method]
    if not selected:
        raise SetupError("no method was named")
    measures: dict[str, Measure] = {}
    for measure in map(_resolve_measure, filterfalse(_is_decision_method, selected)):
        existing = measures.setdefault(measure.name, PUBLISHED_MEASURES.get(measure.name, measure))
        if existing is not measure or measure.name in DECISION_METHODS:
            raise SetupError(f"two methods are named {measure.name!r}: rename yours")
    valid_params = _validate_params(params, [*PUBLISHED_MEASURES.values(), *measures.values()])
    # `claims.measures` needs the claims of a verdict.
    risk = "risk" in selected or bool(valid_params.get("claims.measures"))
    return Plan(tuple(measures.values()), risk, "ambiguity" in selected, valid_params)


def _is_decision_method(method: object) -> bool:
    return isinstance(method, str) and method in DECISION_METHODS


def _resolve_measure(method: object) -> Measure:
    if isinstance(method, str) and ":" in method:
        module, _, name = method.partition(":")
        if os.getcwd() not in sys.path:  # A console script omits the working directory.
            sys.path.append(os.getcwd())
        try:
            method = getattr(importlib.import_module(module), name)
        except Exception as error:
            raise SetupError(
                f"cannot import the method {method}: {summarize_error(error)}"
            ) from None
    elif isinstance(method, str):
        if method not in PUBLISHED_MEASURES:
            raise SetupError(
                _describe_unknown_name("method", method, [*PUBLISHED_MEASURES, *DECISION_METHODS])
            )
        return PUBLISHED_MEASURES[method]
    if not isinstance(method, Measure):
        raise SetupError(
            f"{method!r} is not a measure: decorate it with @eigendoubt.measure(needs=...)"
        )
    return method


def _validate_params(params: Mapping[str, Any], measures: Iterable[Measure]) -> dict[str, Any]:
    """Convert each value to its default's type, and run its measure once to reject it early."""
    defaults = dict(EVIDENCE_PARAMS)
    for measure in measures:
        defaults |= {f"{measure.family}.{name}": v for name, v in measure.defaults.items()}
    valid_params = {}
    for name, value in params.items():
        if name not in defaults:
            raise SetupError(_describe_unknown_name("parameter", name, list(defaults)))
        try:
            value_type: Any = object if defaults[name] is None else type(defaults[name])
            valid_params[name] = TypeAdapter(value_type).validate_python(value)
            for measure in PUBLISHED_MEASURES.values():
                if name.startswith(f"{measure.family}.") and name not in EVIDENCE_PARAMS:
                    measure(_build_toy_evidence(), {name: valid_params[name]})
        except ValidationError as error:
            raise SetupError(f"{name}={value}: {error.errors()[0]['msg']}") from None
        except ValueError as error:
            raise SetupError(f"{name}={value}: {error}") from None
    return valid_params


def _build_toy_evidence() -> Evidence:
    return Evidence(
        "?",
        "a",
        ["a", "b"],
        embeddings=np.eye(2),
        entailment=np.zeros((2, 2, 3)),
        clarified_embeddings=(np.eye(2), np.ones((2, 2))),
        clarified_clusters=[[0, 1], [0, 1]],
    )


def _describe_unknown_name(kind: str, name: str, known_names: list[str]) -> str:
    matches = difflib.get_close_matches(name, known_names, n=1)
    hint = f"Did you mean {matches[0]}? " if matches else ""
    return f"there is no {kind} {name!r}. {hint}Choose from: {', '.join(known_names)}"
