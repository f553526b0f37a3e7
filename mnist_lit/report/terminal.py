"""A report as plain text."""

from collections.abc import Mapping
from typing import Any

from mnist_lit.text import printable, table


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def epoch_line(epoch: Mapping[str, float]) -> str:
    parts = [f"epoch {epoch['epoch']:>3}", f"loss {epoch['train_loss']:.4f}"]
    for split in ("train", "val", "test"):
        if f"{split}_accuracy" in epoch:
            parts.append(f"{split} accuracy {percent(epoch[f'{split}_accuracy']):>7}")
    return "  ".join([*parts, f"{epoch['train_seconds']:.2f} s"])


def headline(split: str, scores: Mapping[str, Any]) -> str:
    low, high = scores["interval"]
    return (
        f"{split.capitalize()} accuracy {percent(scores['accuracy'])} "
        f"({scores['correct']:,} of {scores['total']:,}; 95% interval {percent(low)} to "
        f"{percent(high)}), loss {scores['loss']:.4f}"
    )


def over_seeds(report: Mapping[str, Any]) -> str:
    spread = "" if report["sd"] is None else f" ± {100 * report['sd']:.2f}"
    return (
        f"Mean {report['split']} accuracy {percent(report['mean'])}{spread} "
        f"(sd over {len(report['seeds'])} seeds)"
    )


def render(report: Mapping[str, Any]) -> str:
    lines = []
    if (split := report["split"]) is not None:
        scores = report[split]
        if "seeds" in report:
            rows = [
                [
                    str(s["seed"]),
                    percent(s["accuracy"]),
                    f"{s['loss']:.4f}",
                    f"{s['train_seconds']:.1f}",
                ]
                for s in report["seeds"]
            ]
            lines += [
                table([["seed", "accuracy", "loss", "seconds"], *rows]),
                "",
                over_seeds(report),
            ]
            lines.append(f"Ensemble: {headline(split, scores)}")
        else:
            lines.append(headline(split, scores))
        rows = [
            [
                c["name"],
                *(percent(c[key]) for key in ("precision", "recall", "f1")),
                f"{c['support']:,}",
            ]
            for c in scores["classes"]
        ]
        lines += ["", table([["class", "precision", "recall", "F1", "rows"], *rows]), ""]
    return "\n".join([*lines, *map(printable, report["notes"])])
