"""The HTML report: one file, with embedded charts and no scripts."""

import json
import os
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..schema.result import split_error_spans
from ..utils.atomic_file import open_atomic
from ..utils.unicode import escape_surrogates
from . import charts, text_tables
from .accumulator import DISTANCE_BIN_EDGES, Miss
from .comparison import Comparison
from .recommendation import Recommendation, recommend_method


def _format_value(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, indent=2, default=str)


def _split_answer(miss: Miss) -> Iterator[tuple[Any, str | None]]:
    """Yield (text, None) for plain parts of the answer, and (parts, status) for doubtful claims.

    A claim's `parts` are its text, split at its `error_spans`.
    """
    text, offset = _format_value(miss.answer), 0
    doubtful = [
        (claim.start, claim.end, claim)
        for claim in (miss.claims if isinstance(miss.answer, str) else ())
        if claim.start is not None and claim.end is not None and claim.status != "supported"
    ]
    for start, end, claim in sorted(doubtful, key=lambda item: item[0]):
        if start >= offset:
            yield text[offset:start], None
            yield split_error_spans(text, claim.model_dump()), claim.status
            offset = end
    yield text[offset:], None


def _select_misses(
    comparison: Comparison, recommendation: Recommendation
) -> list[tuple[float, Miss]]:
    """Return the lowest-scored positive records that the threshold accepts, with their scores."""
    method, threshold = recommendation.method, recommendation.threshold
    if not (method and threshold):
        return []
    accumulator, compared_ids = comparison.accumulator, set(map(id, comparison.records))
    return [
        (-score, miss)
        for score, index, miss in sorted(accumulator.misses[method], reverse=True)
        if threshold.accepts(-score) and id(accumulator.records[-index]) in compared_ids
    ]


def write_report(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    histogram = comparison.accumulator.distance_histogram
    median_bin = np.searchsorted(histogram.cumsum(), histogram.sum() / 2)
    recommendation = recommend_method(comparison)
    classes = ("right", "wrong") if comparison.target == "correct" else ("clear", "ambiguous")
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    html = jinja2.Template(template, autoescape=True).render(
        comparison=comparison,
        recommendation=recommendation,
        classes=classes,
        summary_lines=text_tables.build_summary_lines(comparison),
        ranking_table=text_tables.build_ranking_table(comparison),
        sentence_tables=list(text_tables.build_sentence_tables(comparison)),
        sweep_tables=list(text_tables.build_sweep_tables(comparison)),
        curve_charts=charts.plot_curves(comparison, classes),
        density_charts=charts.plot_densities(comparison, classes),
        distance_chart=histogram.any() and charts.plot_distances(histogram),
        median_distance=DISTANCE_BIN_EDGES[1:][median_bin],
        sweep_charts=list(charts.plot_sweeps(comparison)),
        misses=_select_misses(comparison, recommendation),
        format_value=_format_value,
        split_answer=_split_answer,
    )
    with open_atomic(Path(path)) as file:
        file.write(escape_surrogates(html).encode())
