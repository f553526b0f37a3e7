"""The content of report.json, and the files that are written from it."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np

from mnist_lit.files.image_set import Array
from mnist_lit.files.output import write_whole
from mnist_lit.report.scores import Evaluation, score
from mnist_lit.report.tables import csv_text
from mnist_lit.runs import folder

_NOTHING_TO_MEASURE = "No accuracy was measured: there are no test labels and no validation rows."
_ON_VALIDATION = (
    "There are no test labels, so this report is on validation data. "
    "If that data chose the weights, the figure runs a little high."
)


@dataclass(frozen=True)
class Report:
    facts: dict[str, Any]  # About the model, the data and the settings.
    evaluation: Evaluation | None
    notes: Sequence[str] = ()
    weights: Array | None = None  # (classes, H, W) of softmax regression

    def to_dict(self) -> dict[str, Any]:
        content = {"format": folder.REPORT_FORMAT, "split": None, "test": None, "validation": None}
        if (evaluation := self.evaluation) is None:
            return {**content, **self.facts, "notes": [_NOTHING_TO_MEASURE, *self.notes]}
        scores = score(evaluation)
        notes = [] if evaluation.split == "test" else [_ON_VALIDATION]
        if scores["partial"]:
            notes.append(
                f"This report is partial: it covers {scores['total']:,} of the "
                f"{scores['available']:,} {evaluation.split} rows."
            )
        rows = hashlib.sha256(evaluation.source.fingerprint.encode() + evaluation.rows.tobytes())
        return {
            **content,
            "split": evaluation.split,
            evaluation.split: scores,
            "rows_fingerprint": rows.hexdigest()[:16],
            **self.facts,
            "notes": [*notes, *self.notes],
        }

    def write(self, run: Path) -> dict[str, Any]:
        from mnist_lit.report import page  # Matplotlib takes a while to import.

        content = self.to_dict()
        write_whole(run / folder.PAGE, page.render(content, self.evaluation, self.weights))
        if (evaluation := self.evaluation) is not None:
            names = np.array(evaluation.class_names, object)
            columns = {
                "source": map(str, evaluation.source.positions[evaluation.rows].tolist()),
                "label": names[evaluation.predicted],
                "confidence": map("{:.4f}".format, evaluation.confidence.tolist()),
                "true_label": names[evaluation.labels],
            }
            write_whole(run / folder.PREDICTIONS, csv_text(columns))
        write_whole(run / folder.REPORT, json.dumps(content, allow_nan=False) + "\n")
        return content


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("torch", "lightning")}


def over_seeds(reports: Sequence[Report], facts: dict[str, Any]) -> Report:
    """Each seed's accuracy, their mean and spread, and the scores of their ensemble."""
    histories = [report.facts["history"] for report in reports]
    history = [
        {key: mean(e[key] for e in epochs) for key in epochs[0] if all(key in e for e in epochs)}
        for epochs in zip(*histories, strict=False)  # Early stopping can end a seed sooner.
    ]
    seconds = mean(report.facts["train_seconds"] for report in reports)
    weights = "the mean probabilities of the seeds"
    facts = {
        **reports[0].facts,
        "history": history,
        "train_seconds": seconds,
        "weights": weights,
        **facts,
    }
    evaluations = [report.evaluation for report in reports if report.evaluation is not None]
    if not evaluations:
        return Report(facts, None)
    seeds = [
        {
            "seed": report.facts["settings"]["seed_everything"],
            **{
                key: value
                for key, value in score(evaluation).items()
                if key in ("accuracy", "loss")
            },
            "train_seconds": report.facts["train_seconds"],
        }
        for report, evaluation in zip(reports, evaluations, strict=True)
    ]
    accuracies = [seed["accuracy"] for seed in seeds]
    facts |= {
        "seeds": seeds,
        "mean": mean(accuracies),
        "sd": stdev(accuracies) if seeds[1:] else None,
    }
    summed = np.logaddexp.reduce([evaluation.log_probabilities for evaluation in evaluations])
    ensemble = replace(evaluations[0], log_probabilities=summed - math.log(len(evaluations)))
    return Report(facts, ensemble, reports[0].notes)
