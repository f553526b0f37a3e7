"""The page's pictures, as data URLs. No user's text goes into them."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mnist_lit.formats.image_set import Array
from mnist_lit.report.sheet import data_url

_COLOURS = {"train": "#64748b", "val": "#2563eb", "test": "#ea580c"}
_NAMES = {"train": "training", "val": "validation", "test": "test"}


def learning_curve(history: Sequence[Mapping[str, float]], measure: str) -> str:
    axes = _axes("epoch", measure)
    for split, colour in _COLOURS.items():
        key = f"{split}_{measure}"
        if points := [(epoch["epoch"], epoch[key]) for epoch in history if key in epoch]:
            marker = "o" if len(points) <= 30 else None
            axes.plot(*np.transpose(points), color=colour, marker=marker, ms=3, label=_NAMES[split])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(_percent)
    axes.legend(frameon=False, loc="lower right" if measure == "accuracy" else "upper right")
    return _svg(axes)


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
            for own, marker, colour in ((is_finished, "o", "val"), (~is_finished, "x", "train")):
                axes.scatter(
                    np.array(values)[own], scores[own], 14, _COLOURS[colour], marker=marker
                )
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


def weight_picture(weights: Array, largest: float) -> str:
    """Weights (H, W): red for the class, blue against it."""
    share = (weights / (largest or 1))[..., None]
    colours = 1 - np.abs(share) * np.where(share > 0, [0.25, 0.9, 0.9], [0.9, 0.65, 0.15])
    return data_url(colours.transpose(2, 0, 1))


def _percent(share: float, _: object) -> str:
    return f"{100 * share:.4g}%"


def _axes(x_label: str, y_label: str) -> Axes:
    # Fixed margins: a layout engine would draw every figure twice.
    axes = Figure(figsize=(4, 3)).add_axes((0.19, 0.16, 0.78, 0.8))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=5)
    axes.grid(color="#e2e8f0")
    return axes


def _svg(axes: Axes) -> str:
    assert isinstance(axes.figure, Figure)
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    axes.figure.savefig(file := io.BytesIO(), format="svg", metadata=no_metadata)
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
