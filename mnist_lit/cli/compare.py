"""mnist-lit compare RUN RUN..."""

from pathlib import Path
from statistics import mean
from typing import Any

from mnist_lit.cli.arguments import Parser
from mnist_lit.errors import UserError, require
from mnist_lit.report.statistics import welch_interval
from mnist_lit.report.terminal import percent
from mnist_lit.runs import folder
from mnist_lit.runs.stored_settings import differences, flatten
from mnist_lit.text import printable, table

Report = dict[str, Any]


def main(argv: list[str]) -> None:
    parser = Parser("compare")
    parser.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="each is set against the first"
    )
    runs = parser.parse_args(argv).runs
    require(len(runs) > 1, "name two or more runs.")
    reports = [folder.read_report(run) for run in runs]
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
        raise UserError(
            f"a {folder.REPORT} is damaged. Write it again with `mnist-lit test`."
        ) from error
    print(table(rows), "", *map(printable, verdicts), sep="\n")


def _accuracies(report: Report) -> list[float]:
    if report["split"] is None:
        return []
    return [seed["accuracy"] for seed in report.get("seeds", [report[report["split"]]])]


def _results(report: Report) -> dict[str, str]:
    accuracies, scores = _accuracies(report), report.get(report["split"])
    spread = f" ± {100 * report['sd']:.2f}" if len(accuracies) > 1 else ""
    return {
        "measured on": f"{scores['total']:,} {report['split']} rows" if scores else "-",
        "accuracy": percent(mean(accuracies)) + spread if accuracies else "-",
        "seeds run": str(max(1, len(accuracies))),
        "training seconds": f"{report['train_seconds']:.1f}",
    }


def _verdict(first: Report, second: Report) -> str:
    before, after = _accuracies(first), _accuracies(second)
    if not (before and after) or first["rows_fingerprint"] != second["rows_fingerprint"]:
        return "not comparable, because they were not measured on the same rows."
    difference = f"{100 * (mean(after) - mean(before)):+.2f} points"
    if min(len(before), len(after)) < 2:
        return f"{difference}, inconclusive: one seed may be luck. Fit with --seeds 5."
    if (interval := welch_interval(before, after)) is None:
        return f"{difference}, inconclusive: the seeds do not vary, so there is no interval."
    low, high = interval
    verdict = "more accurate" if low > 0 else "less accurate" if high < 0 else "inconclusive"
    return f"{difference} (95% interval {100 * low:+.2f} to {100 * high:+.2f}), {verdict}."
