"""From the probabilities of each row to the figures of report.json."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mnist_lit.files.image_set import Array, ImageSet, Scale
from mnist_lit.report.statistics import wilson_interval

_BINS = 10


@dataclass(frozen=True)
class Evaluation:
    """A model's answers on the rows of one split."""

    split: str  # "test" or "validation"
    class_names: tuple[str, ...]
    log_probabilities: Array  # (N, classes)
    labels: Array  # (N,)
    rows: Array  # (N,) rows of `source`
    available: int  # Rows in the split. A Trainer limit can make N smaller.
    source: ImageSet
    pixels: Array  # (all rows of `source`, H, W), upright
    scale: Scale

    @property
    def predicted(self) -> Array:
        return self.log_probabilities.argmax(1)  # type: ignore[no-any-return]

    @property
    def confidence(self) -> Array:
        return np.exp(self.log_probabilities.max(1))  # type: ignore[no-any-return]


def score(evaluation: Evaluation) -> dict[str, Any]:
    labels, predicted, names = evaluation.labels, evaluation.predicted, evaluation.class_names
    confusion = np.zeros((len(names), len(names)), np.int64)  # [true, predicted]
    np.add.at(confusion, (labels, predicted), 1)
    correct, total = int(confusion.trace()), len(labels)
    counts = zip(
        confusion.diagonal().tolist(),
        confusion.sum(0).tolist(),
        confusion.sum(1).tolist(),
        strict=True,
    )
    return {
        "accuracy": correct / total,
        "correct": correct,
        "total": total,
        "interval": wilson_interval(correct, total),
        "loss": -float(evaluation.log_probabilities[np.arange(total), labels].mean(dtype=float)),
        "partial": total < evaluation.available,
        "available": evaluation.available,
        "classes": [
            {
                "name": name,
                "precision": _ratio(right, claimed),
                "recall": _ratio(right, support),
                "f1": _ratio(2 * right, claimed + support),
                "support": support,
            }
            for name, (right, claimed, support) in zip(names, counts, strict=True)
        ],
        "confusion": confusion.tolist(),
        "reliability": _reliability(evaluation.confidence, predicted == labels),
    }


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _reliability(confidence: Array, is_right: Array) -> list[dict[str, float]]:
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return [
        {
            "confidence": float(confidence[bins == n].mean()),
            "accuracy": float(is_right[bins == n].mean()),
            "rows": int((bins == n).sum()),
        }
        for n in np.unique(bins)
    ]
