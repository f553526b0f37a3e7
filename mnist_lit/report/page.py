"""report.html, and a run in a notebook."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mnist_lit.formats.image_set import Array, to_unit
from mnist_lit.pictures.thumbnails import data_url
from mnist_lit.report import plots, terminal
from mnist_lit.report.pages import template
from mnist_lit.report.scores import Evaluation

_FIRST, _MISTAKES, _CONFUSIONS = 18, 27, 10
_LARGEST_MATRIX = 100  # Classes. Past this, only the commonest confusions are listed.


def render(report: Mapping[str, Any], evaluation: Evaluation | None, weights: Array | None) -> str:
    """`weights` (classes, H, W) are those of softmax regression."""
    return template("page.html").render(
        report=report,
        scores=report[evaluation.split] if evaluation else None,
        split=evaluation and terminal.split_name(report, evaluation.split),
        priors=evaluation and terminal.priors_line(report[evaluation.split]),
        group=(group := terminal.group_of(report)),
        spread=group and terminal.spread(report),
        test_line=terminal.headline("Ensemble: test", report["test"])
        if group == "folds" and report["test"]
        else None,
        search=plots.search_plots(report["search"]["trials"]) if "search" in report else {},
        settings=yaml.safe_dump(report["settings"], sort_keys=False, allow_unicode=True),
        curves=_curves(report["history"]),
        weights=[] if weights is None else _weight_pictures(weights),
        **(_findings(report[evaluation.split], evaluation) if evaluation else {}),
    )


def summary(report: Mapping[str, Any], path: str) -> str:
    """For a notebook, from report.json alone."""
    split = report["split"]
    return template("run.html").render(
        report=report,
        path=path,
        group=terminal.group_of(report),
        scores=report.get(split),
        split=terminal.split_name(report, split),
        curves=_curves(report["history"]),
    )


def _curves(history: Sequence[Mapping[str, float]]) -> dict[str, str]:
    return {
        measure: plots.learning_curve(history, measure)
        for measure in ("loss", "accuracy")
        if any(key.endswith(measure) for epoch in history for key in epoch)
    }


def card(evaluation: Evaluation, n: int, twin: str = "") -> dict[str, Any]:
    """What the `cards` macro shows of the nth answer. `twin` is the place of a copy."""
    row, names = int(evaluation.indices[n]), evaluation.class_names
    return {
        "picture": data_url(to_unit(evaluation.pixels[row], evaluation.scale)),
        "label": names[evaluation.labels[n]],
        "answer": names[evaluation.predicted[n]],
        "confidence": evaluation.confidence[n],
        "place": evaluation.source.short_place(row),
        "twin": "/".join(Path(twin).parts[-3:]),
    }


def _weight_pictures(weights: Array) -> list[str]:
    return [plots.signed_picture(w[None]) for w in weights[:_LARGEST_MATRIX]]


def _findings(scores: Mapping[str, Any], evaluation: Evaluation) -> dict[str, Any]:
    names = evaluation.class_names
    predicted, confidence = evaluation.predicted, evaluation.confidence
    wrong = np.flatnonzero(predicted != evaluation.labels)
    surest_wrong = wrong[np.argsort(-confidence[wrong])]
    pairs, counts = np.unique(
        [evaluation.labels[wrong], predicted[wrong]], axis=1, return_counts=True
    )
    return {
        "names": names,
        "reliability": plots.reliability_diagram(scores["reliability"]),
        "first": [card(evaluation, n) for n in range(min(_FIRST, len(predicted)))],
        "mistakes": [card(evaluation, n) for n in surest_wrong[:_MISTAKES]],
        "show_matrix": len(names) <= _LARGEST_MATRIX,
        "worst": int(counts.max(initial=1)),
        "confusions": [
            (names[pairs[0, n]], names[pairs[1, n]], counts[n])
            for n in np.argsort(-counts, kind="stable")[:_CONFUSIONS]
        ],
        "file": evaluation.source.path.name,
    }
