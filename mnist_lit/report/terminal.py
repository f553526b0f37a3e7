"""A report as plain text."""

from collections.abc import Mapping
from typing import Any

from mnist_lit.core.text import printable, table
from mnist_lit.formats.labels import is_uneven


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def epoch_line(epoch: Mapping[str, float]) -> str:
    parts = [f"epoch {epoch['epoch']:>3}"]
    parts += [f"loss {epoch['train_loss']:.4f}"] if "train_loss" in epoch else []
    for split in ("train", "val", "test"):
        if f"{split}_accuracy" in epoch:
            parts.append(f"{split} accuracy {percent(epoch[f'{split}_accuracy']):>7}")
    if "val_balanced_accuracy" in epoch:
        parts.append(f"balanced {percent(epoch['val_balanced_accuracy']):>7}")
    return "  ".join([*parts, f"{epoch['train_seconds']:.2f} s"])


def headline(split: str, scores: Mapping[str, Any]) -> str:
    low, high = scores["interval"]
    is_shown = is_uneven([row["support"] for row in scores["classes"]])
    balanced = f", balanced accuracy {percent(scores['balanced_accuracy'])}" if is_shown else ""
    chose = ", measured on the images that chose the settings" * ("tuned-on" in split)
    return (
        f"{split[0].upper()}{split[1:]} accuracy {percent(scores['accuracy'])} "
        f"({scores['correct']:,} of {scores['total']:,}; 95% interval {percent(low)} to "
        f"{percent(high)}){balanced}, loss {scores['loss']:.4f}{chose}"
    )


def priors_line(scores: Mapping[str, Any]) -> str:
    """Empty where the training classes are even."""
    return "; ".join(
        f"--model.priors={name}: accuracy {percent(own['accuracy'])}, "
        f"balanced {percent(own['balanced_accuracy'])}"
        for name, own in (scores.get("priors") or {}).items()
    )


def group_of(report: Mapping[str, Any]) -> str | None:
    """One seed makes no ensemble."""
    return next((k for k in ("seeds", "folds", "runs") if len(report.get(k, ())) > 1), None)


def split_name(report: Mapping[str, Any], split: str) -> str:
    if split == "validation" and "search" in report:
        return "tuned-on validation"
    return "out-of-fold" if split == "validation" and "folds" in report else split


def spread(report: Mapping[str, Any]) -> str:
    kind = group_of(report) or ""
    sd = "" if report["sd"] is None else f" ± {100 * report['sd']:.2f}"
    split = split_name(report, "validation" if kind == "folds" else report["split"])
    return (
        f"Mean {split} accuracy {percent(report['mean'])}{sd} (sd over {len(report[kind])} {kind})"
    )


def render(report: Mapping[str, Any]) -> str:
    lines, kind = [], group_of(report)
    if kind:
        rows = [
            [
                str(row[kind[:-1]]),
                percent(row["accuracy"]),
                f"{row['loss']:.4f}",
                f"{row['train_seconds']:.1f}",
            ]
            for row in report[kind]
        ]
        lines += [table([[kind[:-1], "accuracy", "loss", "seconds"], *rows]), "", spread(report)]
    splits = [
        split for split in ("test", "validation")[:: -1 if kind == "folds" else 1] if report[split]
    ]
    for split in splits:
        is_ensemble = kind and split_name(report, split) != "out-of-fold"
        lines.append(
            ("Ensemble: " if is_ensemble else "")
            + headline(split_name(report, split), report[split])
        )
    if splits:
        scores = report[splits[0]]
        auc = "-" if scores["auc"] is None else f"{scores['auc']:.4f}"
        lines.append(
            f"AUC {auc}, calibration error {percent(scores['calibration_error'])}; "
            f"always answering the largest class gives {percent(scores['majority_accuracy'])}"
        )
        lines += filter(None, [priors_line(scores)])
        rows = [
            [
                c["name"],
                *(percent(c[key]) for key in ("precision", "recall", "f1")),
                f"{c['support']:,}",
            ]
            for c in scores["classes"]
        ]
        lines += ["", table([["class", "precision", "recall", "F1", "images"], *rows]), ""]
    return "\n".join([*lines, *map(printable, [*report["notes"], f"Weights: {report['weights']}"])])
