"""report.html: one file, with no scripts and nothing to fetch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from mnist_lit.files.image_set import Array
from mnist_lit.report import plots, terminal
from mnist_lit.report.scores import Evaluation

_FIRST, _MISTAKES, _CONFUSIONS = 18, 27, 10
_LARGEST_MATRIX = 100  # Classes. Past this, only the commonest confusions are listed.


def render(report: Mapping[str, Any], evaluation: Evaluation | None, weights: Array | None) -> str:
    """`weights` (classes, H, W) are those of softmax regression."""
    templates = Environment(
        loader=PackageLoader("mnist_lit.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": terminal.percent}
    history = report["history"]
    return templates.get_template("page.html").render(
        report=report,
        scores=report[evaluation.split] if evaluation else None,
        over_seeds=terminal.over_seeds(report) if "seeds" in report else None,
        settings=yaml.safe_dump(report["settings"], sort_keys=False, allow_unicode=True),
        curves={m: plots.learning_curve(history, m) for m in ("loss", "accuracy") if history},
        weights=[] if weights is None else _weight_pictures(weights),
        **(_findings(report[evaluation.split], evaluation) if evaluation else {}),
    )


def _weight_pictures(weights: Array) -> list[str]:
    return [plots.weight_picture(w, float(np.abs(w).max())) for w in weights[:_LARGEST_MATRIX]]


def _findings(scores: Mapping[str, Any], evaluation: Evaluation) -> dict[str, Any]:
    names, (low, high) = evaluation.class_names, evaluation.scale
    predicted, confidence = evaluation.predicted, evaluation.confidence

    def card(n: int) -> dict[str, Any]:
        row = int(evaluation.rows[n])
        image = (evaluation.pixels[row].astype(float) - low) / (high - low)
        return {
            "picture": plots.grey_picture(image),
            "actual": names[evaluation.labels[n]],
            "predicted": names[predicted[n]],
            "confidence": confidence[n],
            "place": evaluation.source.place(row),
        }

    wrong = np.flatnonzero(predicted != evaluation.labels)
    pairs, counts = np.unique(
        [evaluation.labels[wrong], predicted[wrong]], axis=1, return_counts=True
    )
    return {
        "names": names,
        "reliability": plots.reliability_diagram(scores["reliability"]),
        "first": [card(n) for n in range(min(_FIRST, len(predicted)))],
        "mistakes": [card(n) for n in wrong[np.argsort(-confidence[wrong])][:_MISTAKES]],
        "show_matrix": len(names) <= _LARGEST_MATRIX,
        "worst": int(counts.max(initial=1)),
        "confusions": [
            (names[pairs[0, n]], names[pairs[1, n]], counts[n])
            for n in np.argsort(-counts, kind="stable")[:_CONFUSIONS]
        ],
        "file": evaluation.source.path.name,
    }
