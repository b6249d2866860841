"""Expands the scenario files (see ../scenarios/README.md) into labelled records."""

import random
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

Record = dict[str, Any]
DIRECTORY = Path(__file__).parents[1] / "scenarios"
EDIT = re.compile(r"\{\{((?:(?!\{\{).)*?)\|\|((?:(?!\{\{).)*?)\|\|([CUS])\}\}", re.DOTALL)
LABELS = {"C": "contradicted", "U": "unsupported"}
SPLITS = {"1": "development", "test": "test"}  # By the last part of a file's name.
MULTILINGUAL_KINDS = ("multilingual", "languages")
SAMPLE_KINDS = ("samples", "replies", "paraphrases", "worked")


def load_scenarios(split: str) -> list[Record]:
    """Return the scenarios of the "train", "development" or "test" files."""
    scenarios = []
    for path in sorted(DIRECTORY.glob("*.toml")):
        kind, _, suffix = path.stem.rpartition("-")
        if SPLITS.get(suffix, "train") == split:
            for index, scenario in enumerate(tomllib.loads(path.read_text("utf-8"))["scenario"]):
                scenarios.append(scenario | {"task": kind, "group": f"{path.stem}-{index}"})
    return scenarios


def list_errors(scenario: Record) -> list[Any]:
    """Return the index of each wrong answer edit, and each source edit."""
    edits = enumerate(EDIT.finditer(scenario["answer"]))
    return [i for i, edit in edits if edit[3] != "S"] + scenario.get("source_edits", [])


def list_rewordings(scenario: Record) -> list[int]:
    return [i for i, edit in enumerate(EDIT.finditer(scenario["answer"])) if edit[3] == "S"]


def render_record(scenario: Record, edits: Sequence[Any] = ()) -> Record:
    """Apply `edits`, which are indices of answer edits or source edits, to the scenario."""
    template = scenario["answer"].strip()
    answer, errors, edited_spans, offset = "", [], [], 0
    for index, edit in enumerate(EDIT.finditer(template)):
        answer += template[offset : edit.start()]
        text = edit[2] if index in edits else edit[1]
        if index in edits:
            span = [len(answer) + len(text) - len(text.lstrip()), len(answer) + len(text.rstrip())]
            edited_spans.append(span)
            errors += [[*span, LABELS[edit[3]]]] if edit[3] in LABELS else []
        answer, offset = answer + text, edit.end()
    answer += template[offset:]
    question, passages = scenario["question"], scenario["passages"]
    for source_edit in (edit for edit in edits if isinstance(edit, dict)):
        find, replace, wrong_text = (source_edit[key] for key in ("find", "replace", "wrong_text"))
        question, *passages = (text.replace(find, replace) for text in (question, *passages))
        start = answer.index(wrong_text)
        errors.append([start, start + len(wrong_text), LABELS[source_edit["label"]]])
    return {
        **{key: scenario[key] for key in scenario.keys() - {"source_edits", "domain"}},
        "question": question,
        "passages": passages,
        "answer": answer,
        "correct": not errors,
        "errors": errors,
        "edited_spans": edited_spans,
    }


def make_pairs(scenarios: Sequence[Record], error_count: int = 1) -> Iterator[Record]:
    """Yield each scenario's right record, and `error_count` records with one random error."""
    for scenario in scenarios:
        errors = list_errors(scenario)
        yield render_record(scenario)
        for error in random.Random(scenario["group"]).sample(errors, min(error_count, len(errors))):
            yield render_record(scenario, [error])


def sample_variants(scenario: Record, rng: random.Random) -> Iterator[Record]:
    """Yield a record for each error, and nearly as many right ones.

    If most records were wrong, the model would learn to doubt the weakest segment of any answer.
    """
    errors = list_errors(scenario)
    answer_errors = [error for error in errors if isinstance(error, int)]
    rewordings = list_rewordings(scenario)
    for error in [*errors, *[None] * max(1, round(0.7 * len(errors)))]:
        if isinstance(error, dict):  # Its `wrong_text` refers to the unedited answer.
            yield render_record(scenario, [error])
            continue
        edits = [index for index in rewordings if rng.random() < 0.5]
        if error is not None:
            edits += [error, rng.choice(answer_errors)] if rng.random() < 0.2 else [error]
        yield render_record(scenario, edits)
