"""The report's charts. Each is a separate image, so that a narrow screen can stack them."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .accumulator import DISTANCE_BIN_EDGES
from .comparison import Comparison
from .ranking_metrics import compute_curves

MAX_PLOTTED_METHODS = 6
WIDTH_INCHES = 3.7  # A phone's screen width, so that the text is not scaled down.
CLASS_COLORS = ("#2b7a78", "#c8553d")  # Negative, positive.


@dataclass(frozen=True)
class Chart:
    title: str
    url: str


def _create_axes(height: float, xlabel: str, ylabel: str) -> Axes:
    axes = Figure(figsize=(WIDTH_INCHES, height), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    return axes


def _render_chart(title: str, axes: Axes) -> Chart:
    figure, buffer = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    if labels := axes.get_legend_handles_labels()[1]:
        column_count = 2 if max(map(len, labels)) > 8 else 3
        figure.legend(
            loc="outside lower center", ncols=column_count, frameon=False, columnspacing=1
        )
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return Chart(title, "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode())


def _get_top_scores(comparison: Comparison) -> dict[str, np.ndarray]:
    names = list(comparison.methods)[:MAX_PLOTTED_METHODS]
    return {name: comparison.get_scores(name) for name in names}


def plot_curves(comparison: Comparison, classes: tuple[str, str]) -> list[Chart]:
    """Return the ROC chart and the accuracy-rejection chart of the top methods."""
    scores, positive = _get_top_scores(comparison), comparison.get_labels()
    roc = _create_axes(
        3.6, f"Share of {classes[0]} ones rejected", f"Share of {classes[1]} ones caught"
    )
    rejection = _create_axes(3.6, "Share rejected", f"Share {classes[0]} among the rest")
    for name, values in scores.items():
        curve = compute_curves(values, positive)
        roc.plot(curve["false_positive"], curve["true_positive"], label=name)
        rejection.plot(curve["rejected"], curve["accuracy"], label=name)
    roc.plot([0, 1], [0, 1], ":", color="grey")
    rejection.axhline(1 - positive.mean(), linestyle=":", color="grey")
    return [_render_chart("ROC", roc), _render_chart("Accuracy against rejection", rejection)]


def plot_densities(comparison: Comparison, classes: tuple[str, str]) -> Iterator[Chart]:
    scores, positive = _get_top_scores(comparison), comparison.get_labels()
    for name, values in scores.items():
        axes = _create_axes(2.4, "Score", "Density")
        edges = np.histogram_bin_edges(values, 20).tolist()
        for mask, color, label in zip((~positive, positive), CLASS_COLORS, classes, strict=True):
            axes.hist(values[mask], edges, density=True, alpha=0.55, color=color, label=label)
        axes.set(yticks=[])
        yield _render_chart(name, axes)


def plot_distances(counts: np.ndarray) -> Chart:
    axes = _create_axes(2.4, "Squared distance", "Share of pairs")
    axes.stairs(counts / counts.sum(), DISTANCE_BIN_EDGES, fill=True, color=CLASS_COLORS[0])
    return _render_chart("Distances between different samples", axes)


def plot_sweeps(comparison: Comparison) -> Iterator[Chart]:
    for parameter, by_method in comparison.sweeps.items():
        axes = _create_axes(3, parameter, "AUROC")
        for name in [name for name in comparison.methods if name in by_method][
            :MAX_PLOTTED_METHODS
        ]:
            points = by_method[name]
            axes.plot(
                [f"{v:g}" for v in points], [100 * a for a in points.values()], "o-", label=name
            )
        yield _render_chart(f"AUROC against {parameter}", axes)
