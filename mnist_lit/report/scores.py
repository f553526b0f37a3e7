"""From the probabilities of each image to the figures of report.json."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torchmetrics.functional.classification import binary_calibration_error

from mnist_lit.formats.image_set import Array, ImageSet, Scale
from mnist_lit.report.schema import Scores
from mnist_lit.report.statistics import wilson_interval

_BINS = 15
_LARGEST_MATRIX = 1000  # Classes. Past this, the matrix would outgrow all else.


@dataclass(frozen=True)
class Evaluation:
    """A model's answers on the images of one split."""

    split: str  # "test" or "validation"
    class_names: tuple[str, ...]
    log_probabilities: Array  # (N, classes)
    labels: Array  # (N,)
    indices: Array  # (N,) into `source`
    available: int  # Images in the split. A Trainer limit can make N smaller.
    source: ImageSet
    pixels: Array  # (all of `source`, C, H, W), upright
    scale: Scale
    priors: str  # The class frequencies that the probabilities are for: "data" or "even".
    prior_shift: Array | None  # (classes,) from even classes to the training data's, if uneven
    groups: Array | None = None  # (all of `source`,) the same for related images

    @cached_property
    def predicted(self) -> Array:
        return self.log_probabilities.argmax(1)  # type: ignore[no-any-return]

    @cached_property
    def confidence(self) -> Array:
        return np.exp(self.log_probabilities.max(1))  # type: ignore[no-any-return]


def score(evaluation: Evaluation) -> Scores:
    labels, predicted, names = evaluation.labels, evaluation.predicted, evaluation.class_names
    is_right, total = predicted == labels, len(labels)
    right, claimed, support = (
        np.bincount(codes, minlength=len(names)) for codes in (labels[is_right], predicted, labels)
    )
    confusion = None  # [true, predicted]
    if len(names) <= _LARGEST_MATRIX:
        pairs = np.bincount(labels * len(names) + predicted, minlength=len(names) ** 2)
        confusion = pairs.reshape(len(names), -1).tolist()
    worth = _design_effect(evaluation, is_right)
    # torchmetrics would give a confidence of exactly 1 a sixteenth bin.
    confidence = torch.from_numpy(evaluation.confidence).clamp(max=1 - 1e-7)
    error = binary_calibration_error(confidence, torch.tensor(is_right), _BINS, validate_args=False)
    return {
        "accuracy": (brief := brief_score(evaluation))["accuracy"],
        "loss": brief["loss"],
        "correct": (correct := int(right.sum())),
        "total": total,
        "interval": wilson_interval(correct / worth, total / worth),
        "balanced_accuracy": float(np.mean(right[support > 0] / support[support > 0])),
        "majority_accuracy": float(support.max() / total),
        "auc": _mean_auc(evaluation, np.flatnonzero(support)),
        "calibration_error": float(error),
        "partial": total < evaluation.available,
        "available": evaluation.available,
        "classes": [
            {
                "name": name,
                "precision": _ratio(hits, answers),
                "recall": _ratio(hits, rows),
                "f1": _ratio(2 * hits, answers + rows),
                "support": rows,
            }
            for name, hits, answers, rows in zip(
                names, right.tolist(), claimed.tolist(), support.tolist(), strict=True
            )
        ],
        "priors": _under_each_prior(evaluation),
        "confusion": confusion,
        "reliability": _reliability(evaluation.confidence, is_right),
    }


def _design_effect(evaluation: Evaluation, is_right: Array) -> float:
    """How many images are worth one. Related images tend to be right or wrong together."""
    if evaluation.groups is None:
        return 1
    group = np.unique(evaluation.groups[evaluation.indices], return_inverse=True)[1]
    sizes, errors = np.bincount(group), is_right - is_right.mean()
    most = float(sizes @ sizes / sizes.sum())
    if len(sizes) < 2 or not errors.any():
        return most
    between = np.square(np.bincount(group, errors)).sum() * len(sizes) / (len(sizes) - 1)
    return float(np.clip(between / (errors @ errors), 1, most))


def brief_score(evaluation: Evaluation) -> dict[str, float]:
    labels = evaluation.labels
    return {
        "accuracy": float(np.mean(evaluation.predicted == labels)),
        "loss": -float(
            evaluation.log_probabilities[np.arange(len(labels)), labels].mean(dtype=float)
        ),
    }


def _under_each_prior(evaluation: Evaluation) -> dict[str, dict[str, float]] | None:
    """The trade between accuracy and balanced accuracy, where the training classes are uneven."""
    if (shift := evaluation.prior_shift) is None:
        return None
    labels = evaluation.labels
    figures, support = {}, np.bincount(labels)
    for priors in ("data", "even"):
        way = (evaluation.priors == "even") - (priors == "even")
        blocks = np.array_split(evaluation.log_probabilities, 1 + len(labels) * len(shift) // 2**22)
        is_right = np.concatenate([(own + way * shift).argmax(1) for own in blocks]) == labels
        recalls = np.bincount(labels, is_right)[support > 0] / support[support > 0]
        figures[priors] = {
            "accuracy": float(is_right.mean()),
            "balanced_accuracy": float(recalls.mean()),
        }
    return figures


def _mean_auc(evaluation: Evaluation, classes: Array) -> float | None:
    """One class against the rest, over the classes that occur."""
    if len(classes) < 2:
        return None
    labels, scores, areas = evaluation.labels, torch.from_numpy(evaluation.log_probabilities), []
    # By ranks. torchmetrics would trace a whole curve for each class, at many times the cost.
    for block in np.array_split(classes, 1 + len(classes) // 64):
        columns = scores.index_select(1, torch.from_numpy(block)).T.contiguous().numpy()
        for n, column, ordered in zip(block, columns, np.sort(columns), strict=True):
            own = column[labels == n]
            ranks = (ordered.searchsorted(own, "left") + ordered.searchsorted(own, "right")) / 2
            areas.append((ranks.mean() - len(own) / 2) / (len(labels) - len(own)))
    return float(np.mean(areas))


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
