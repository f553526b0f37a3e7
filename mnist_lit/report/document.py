"""The content of report.json, and the files that are made from it."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import mean, stdev
from typing import Any

import numpy as np

from mnist_lit.core.text import note
from mnist_lit.formats.image_set import Array
from mnist_lit.report import PAGE, PREDICTIONS, REPORT, REPORT_FORMAT
from mnist_lit.report.schema import Metadata, Scores
from mnist_lit.report.scores import Evaluation, brief_score, score
from mnist_lit.report.tables import csv_text

_NOTHING_TO_MEASURE = "No accuracy was measured: there are no test labels and no validation images."
_ON_VALIDATION = (
    "There are no test labels, so this report is on validation data. "
    "If that data chose the weights, the figure runs a little high."
)


@dataclass(frozen=True)
class Report:
    metadata: Metadata
    evaluations: dict[str, Evaluation]  # Under "test" or "validation".
    notes: list[str] = field(default_factory=list)
    weights: Array | None = None  # (classes, H, W) of softmax regression
    is_held_out: bool = False  # The validation images are a fold's, and chose nothing.

    @property
    def shown(self) -> Evaluation | None:
        """The images that the page and predictions.csv are about."""
        return self.evaluations.get(
            "validation" if self.is_held_out or "test" not in self.evaluations else "test"
        )

    @cached_property
    def content(self) -> dict[str, Any]:
        content = {"format": REPORT_FORMAT, "split": None, "test": None, "validation": None}
        if self.shown is None:
            return {**content, **self.metadata, "notes": [_NOTHING_TO_MEASURE, *self.notes]}
        scores = {split: score(evaluation) for split, evaluation in self.evaluations.items()}
        split = "test" if "test" in scores else "validation"
        notes = [] if split == "test" or self.is_held_out else [_ON_VALIDATION]
        for name, figures in scores.items():
            notes += _warnings(name, figures) if name in (split, self.shown.split) else []
        main = self.evaluations[split]
        rows = hashlib.sha256(main.source.fingerprint.encode() + main.indices.tobytes())
        return {
            **content,
            "split": split,
            **scores,
            "rows_fingerprint": rows.hexdigest()[:16],
            **self.metadata,
            "notes": [*notes, *self.notes],
        }

    def sharpened(self, temperature: float) -> "Report":
        """With an ensemble's own temperature."""
        if temperature == 1:
            return self
        evaluations = {}
        for split, evaluation in self.evaluations.items():
            scaled = evaluation.log_probabilities / temperature
            scaled -= np.logaddexp.reduce(scaled, axis=1, keepdims=True)
            shift = None if evaluation.prior_shift is None else evaluation.prior_shift / temperature
            evaluations[split] = replace(evaluation, log_probabilities=scaled, prior_shift=shift)
        return replace(
            self, evaluations=evaluations, metadata={**self.metadata, "temperature": temperature}
        )

    def files(self) -> dict[str, str]:
        """Each file's name and text. report.json comes last, as the mark of a whole report."""
        from mnist_lit.report import page  # Matplotlib takes a while to import.

        files, content = {}, self.content
        try:
            files[PAGE] = page.render(content, self.shown, self.weights)
        except Exception as error:  # The figures matter more than their plots.
            note(f"{PAGE} could not be drawn: {error!r}")
        if (evaluation := self.shown) is not None:
            names = np.array(evaluation.class_names, object)
            columns = {
                "source": map(str, evaluation.source.positions[evaluation.indices].tolist()),
                "label": names[evaluation.predicted],
                "confidence": map("{:.4f}".format, evaluation.confidence.tolist()),
                "true_label": names[evaluation.labels],
            }
            files[PREDICTIONS] = csv_text(columns)
        return {**files, REPORT: json.dumps(content, allow_nan=False) + "\n"}


def combined(kind: str, reports: dict[Any, Report], metadata: Metadata) -> Report:
    """Of several "seeds", "folds" or "runs": each one's accuracy, and their ensemble's."""
    members = list(reports.values())
    history = [
        {key: mean(e[key] for e in epochs) for key in epochs[0] if all(key in e for e in epochs)}
        # Some may stop early.
        for epochs in zip(*(r.metadata["history"] for r in members), strict=False)
    ]
    metadata = {
        **members[0].metadata,
        "history": history,
        "train_seconds": mean(report.metadata["train_seconds"] for report in members),
        "weights": f"the mean probabilities of the {kind}"
        if members[1:]
        else members[0].metadata["weights"],
        "temperature": None,
        "finished": all(report.metadata["finished"] for report in members),
        **metadata,
    }
    notes = list(dict.fromkeys(note for report in members for note in report.notes))
    evaluations = {
        split: (out_of_fold if kind == "folds" and split == "validation" else _ensemble)(
            [r.evaluations[split] for r in members]
        )
        for split in members[0].evaluations
    }
    if evaluations:
        rows = [
            {
                kind[:-1]: name,
                **brief_score(report.shown),
                "train_seconds": report.metadata["train_seconds"],
            }
            for name, report in reports.items()
            if report.shown
        ]
        accuracies = [row["accuracy"] for row in rows]
        metadata |= {
            kind: rows,  # type: ignore[misc]
            "mean": mean(accuracies),
            "sd": stdev(accuracies) if rows[1:] else None,
        }
    return Report(metadata, evaluations, notes, is_held_out=kind == "folds")


def out_of_fold(folds: Sequence[Evaluation]) -> Evaluation:
    """Each image's answer from the model that never saw it, in the order of the source."""
    order = np.argsort(np.concatenate([fold.indices for fold in folds]))
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(fold, name) for fold in folds])[order]
        for name in ("log_probabilities", "labels", "indices")
    }
    return replace(folds[0], **joined, available=len(folds[0].source))


def _ensemble(evaluations: Sequence[Evaluation]) -> Evaluation:
    summed = np.logaddexp.reduce([evaluation.log_probabilities for evaluation in evaluations])
    return replace(evaluations[0], log_probabilities=summed - math.log(len(evaluations)))


def _warnings(split: str, scores: Scores) -> list[str]:
    notes = []
    if scores["partial"]:
        notes.append(
            f"This report is partial: it covers {scores['total']:,} of the "
            f"{scores['available']:,} {split} images."
        )
    if scores["interval"][0] <= scores["majority_accuracy"] < 1:
        is_ahead = scores["accuracy"] > scores["majority_accuracy"]
        notes.append(
            f"By {split} accuracy, the model is no better than always answering the largest class, "
            f"which gives {scores['majority_accuracy']:.2%}"
            f"{', or not by more than chance allows' if is_ahead else ''}."
        )
    return notes
