"""`mnist_lit.compare`: what differs between runs, in settings and results."""

import math
import os
from statistics import mean
from typing import Any

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import printable, table
from mnist_lit.report import REPORT
from mnist_lit.report.statistics import welch_interval
from mnist_lit.report.terminal import percent
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import differences, flatten

Report = Any  # As stored, by any release.
# The sd of a recipe's error rate over seeds, as a share of it. The presets have 0.02 to 0.18.
# Even weak models on small sets stay under 3 points.
_SEED_SPREAD, _MOST_SPREAD = 0.2, 0.03


def compare(*runs: str | os.PathLike[str]) -> str:
    """A table of the runs, and a verdict on each against the first."""
    require(len(runs) > 1, "name two or more runs.")
    reports = [Run(run).report for run in runs]
    try:
        settings = [flatten(report["settings"]) for report in reports]
        rows = [["", *map(str, runs)]]
        rows += [
            [name, *(str(s.get(name, "-")) for s in settings)] for name in differences(*settings)
        ]
        results = [_results(report) for report in reports]
        rows += [[name, *(result[name] for result in results)] for name in results[0]]
        verdicts = [
            f"{run} against {runs[0]}: {_verdict(reports[0], report)}"
            for run, report in zip(runs[1:], reports[1:], strict=True)
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"a {REPORT} is damaged. Write it again with `mnist-lit test`.") from error
    return "\n".join([table(rows), "", *map(printable, verdicts)])


def _is_finished(report: Report) -> bool:
    trainer = report["settings"].get("trainer", {})
    # A report from before the key was there shows it only by its history.
    is_cut = trainer.get("max_time") and len(report["history"]) < (trainer.get("max_epochs") or 0)
    return bool(report.get("finished", not is_cut))


def _accuracies(report: Report) -> list[float]:
    if report["split"] is None:
        return []
    return [seed["accuracy"] for seed in report.get("seeds", [report[report["split"]]])]


def _results(report: Report) -> dict[str, str]:
    accuracies, scores = _accuracies(report), report.get(report["split"])
    spread = f" ± {100 * report['sd']:.2f}" if len(accuracies) > 1 else ""
    return {
        "measured on": f"{scores['total']:,} {report['split']} images" if scores else "-",
        "accuracy": percent(mean(accuracies)) + spread if accuracies else "-",
        "seeds run": str(max(1, len(accuracies))),
        "finished": "yes" if _is_finished(report) else "no",
        "training seconds": f"{report['train_seconds']:.1f}",
    }


def _verdict(first: Report, second: Report) -> str:
    before, after = _accuracies(first), _accuracies(second)
    if not (before and after) or first["rows_fingerprint"] != second["rows_fingerprint"]:
        return "not comparable, because they were not measured on the same images."
    if not (_is_finished(first) and _is_finished(second)):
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
    verdict = "more accurate" if low > 0 else "less accurate" if high < 0 else "inconclusive"
    return f"{difference} (95% interval {100 * low:+.2f} to {100 * high:+.2f}), {verdict}."
