"""The page's pictures, as data URLs. No user's text goes into them."""

import base64
import io
from collections.abc import Mapping, Sequence
from colorsys import hsv_to_rgb
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mnist_lit.formats.image_set import Array
from mnist_lit.pictures.thumbnails import data_url

_COLOURS = {"train": "#64748b", "val": "#2563eb", "test": "#ea580c"}
_NAMES = {"train": "training", "val": "validation", "test": "test"}


def learning_curve(history: Sequence[Mapping[str, float]], measure: str) -> str:
    axes = _axes("epoch", measure)
    for split, own in _COLOURS.items():
        key = f"{split}_{measure}"
        if points := [(epoch["epoch"], epoch[key]) for epoch in history if key in epoch]:
            marker = "o" if len(points) <= 30 else None
            axes.plot(*np.transpose(points), color=own, marker=marker, ms=3, label=_NAMES[split])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(_percent)
    return _svg(axes)


def learning_curves(histories: Sequence[Sequence[Mapping[str, float]]]) -> str:
    """Each run's accuracy in its `colour`. The first is drawn on top."""
    axes = _axes("epoch", "accuracy", 6)
    for n, history in reversed(list(enumerate(histories))):
        has_validation = any("val_accuracy" in epoch for epoch in history)
        key, style = ("val_accuracy", ".-") if has_validation else ("train_accuracy", ".--")
        if points := [(epoch["epoch"], epoch[key]) for epoch in history if key in epoch]:
            axes.plot(*np.transpose(points), style, color=colour(n), ms=4, linewidth=1.3)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(_percent)
    return _svg(axes) if axes.lines else ""


def spreads(quantiles: Sequence[Sequence[float]], name: str, is_log: bool = False) -> str:
    """For each layer, five quantiles."""
    axes, (low, lower, middle, upper, high) = _layer_axes(name, is_log), np.transpose(quantiles)
    layers = np.arange(len(quantiles)) + 1
    axes.vlines(layers, low, high, _COLOURS["train"], linewidth=1)
    axes.vlines(layers, lower, upper, "#93b4f5", linewidth=min(10, 120 / len(layers)))
    axes.plot(layers, middle, "_", color=_COLOURS["val"], markeredgewidth=2)
    return _svg(axes)


def by_layer(lengths: Mapping[str, Sequence[float]]) -> str:
    axes = _layer_axes("length of the gradient", True)
    for (name, own), split in zip(lengths.items(), ("val", "test"), strict=False):
        axes.plot(np.arange(len(own)) + 1, own, "o-", color=_COLOURS[split], ms=3, label=name)
    return _svg(axes)


def colour(n: int) -> str:
    """Of the nth class or run. Past the first ten, the golden ratio keeps neighbours apart."""
    return to_hex(f"C{n}" if n < 10 else hsv_to_rgb(n * 0.618 % 1, 0.7, 0.6 + 0.15 * (n % 3)))


def reliability_diagram(bins: Sequence[Mapping[str, float]]) -> str:
    axes = _axes("confidence", "accuracy")
    axes.plot([0, 1], [0, 1], color=_COLOURS["train"], linestyle="--", linewidth=1)
    x, y, rows = np.transpose([(b["confidence"], b["accuracy"], b["rows"]) for b in bins])
    axes.plot(x, y, color=_COLOURS["val"], linewidth=1)
    axes.scatter(x, y, s=8 + 140 * np.sqrt(rows / rows.sum()), color=_COLOURS["val"], zorder=3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_percent)
    return _svg(axes)


def search_plots(trials: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The score by trial, and against each setting that is a number."""
    pictures = {}
    scores = np.array([trial["score"] or 0 for trial in trials])
    is_finished = np.array([trial["state"] == "finished" for trial in trials])
    columns = {"trial": [trial["trial"] for trial in trials]}
    columns |= {
        name: [trial["settings"][name] for trial in trials] for name in trials[0]["settings"]
    }
    for name, values in columns.items():
        if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
            axes = _axes("", "validation score")
            if min(values) > 0 and max(values) > 30 * min(values):
                axes.set_xscale("log")
            for own, marker, split in ((is_finished, "o", "val"), (~is_finished, "x", "train")):
                axes.scatter(np.array(values)[own], scores[own], 14, _COLOURS[split], marker=marker)
            if name == "trial":
                axes.step(
                    values,
                    np.maximum.accumulate(scores * is_finished),
                    where="post",
                    color=_COLOURS["test"],
                )
            axes.yaxis.set_major_formatter(_percent)
            pictures[name] = _svg(axes)
    return pictures


def signed_picture(values: Array, image: Array | None = None) -> str:
    """(1, H, W) in red above 0 and blue below, over a faint `image`; or (3, H, W) around grey."""
    share = (values / (np.percentile(np.abs(values), 99.5) or np.abs(values).max() or 1)).clip(
        -1, 1
    )
    if len(values) == 3:
        return data_url(0.5 + share / 2)
    tints = np.where(share[0, ..., None] > 0, [0.2, 0.9, 0.9], [0.9, 0.6, 0.1]).transpose(2, 0, 1)
    paper = 1 if image is None else 1 - 0.3 * np.abs(image.mean(0) - np.median(image))
    return data_url(paper * (1 - np.abs(share) * tints))


def _percent(share: float, _: object) -> str:
    return f"{100 * share:.4g}%"


def _layer_axes(y_label: str, is_log: bool) -> Axes:
    axes = _axes("layer", y_label)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    if is_log:
        axes.set_yscale("log")
    return axes


def _axes(x_label: str, y_label: str, width: float = 4) -> Axes:
    # Fixed margins: a layout engine would draw every figure twice.
    axes = Figure(figsize=(width, 3.1)).add_axes((0.78 / width, 0.15, 1 - 0.9 / width, 0.74))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=5)
    axes.grid(color="#e2e8f0")
    return axes


def _svg(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    if axes.get_legend_handles_labels()[0]:  # Above the curves, and never on them.
        spacing: dict[str, Any] = {"columnspacing": 1, "handlelength": 1.2, "borderaxespad": 0}
        axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, **spacing)
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    axes.figure.savefig(file := io.BytesIO(), format="svg", metadata=no_metadata)
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
