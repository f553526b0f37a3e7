"""Whether one run is more accurate than another, beyond the noise."""

import math
from statistics import mean
from typing import Any

from mnist_lit.report.statistics import welch_interval

Report = Any  # As stored, by any release.
# The sd of a recipe's error rate over seeds, as a share of it. The presets have 0.02 to 0.18.
# Even weak models on small sets stay under 3 points.
_SEED_SPREAD, _MOST_SPREAD = 0.2, 0.03


def is_finished(report: Report) -> bool:
    trainer = report["settings"].get("trainer", {})
    # A report from before the key was there shows it only by its history.
    is_cut = trainer.get("max_time") and len(report["history"]) < (trainer.get("max_epochs") or 0)
    return bool(report.get("finished", not is_cut))


def accuracies_of(report: Report) -> list[float]:
    if report["split"] is None:
        return []
    return [seed["accuracy"] for seed in report.get("seeds", [report[report["split"]]])]


def verdict(first: Report, second: Report) -> str:
    before, after = accuracies_of(first), accuracies_of(second)
    if not (before and after) or first["rows_fingerprint"] != second["rows_fingerprint"]:
        return "not comparable, because they were not measured on the same images."
    if not (is_finished(first) and is_finished(second)):
        return "not comparable, because one of them is not finished."
    difference = f"{100 * (mean(after) - mean(before)):+.2f} points"
    if min(len(before), len(after)) < 2:
        total, errors = first[first["split"]]["total"], [1 - mean(before), 1 - mean(after)]
        noise = math.sqrt(
            sum(
                (e * (1 - e) + 1 / total) / total + min(_SEED_SPREAD * e, _MOST_SPREAD) ** 2
                for e in errors
            )
        )
        if abs(errors[0] - errors[1]) < 3 * noise:
            return f"{difference}, inconclusive: one seed may be luck. Fit with --seeds 5."
        way = "more" if errors[1] < errors[0] else "less"
        return f"{difference}, far beyond what seeds and sampling explain: {way} accurate."
    if (interval := welch_interval(before, after)) is None:
        return f"{difference}, inconclusive: the seeds do not vary, so there is no interval."
    low, high = interval
    way = "more accurate" if low > 0 else "less accurate" if high < 0 else "inconclusive"
    return f"{difference} (95% interval {100 * low:+.2f} to {100 * high:+.2f}), {way}."
