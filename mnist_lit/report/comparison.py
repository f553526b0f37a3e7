"""Runs as text, a CSV file and a page."""

import shutil
import textwrap
from collections import Counter
from dataclasses import dataclass
from statistics import mean
from typing import TYPE_CHECKING, Any, Self

from mnist_lit.core.text import printable, table
from mnist_lit.report.tables import csv_text
from mnist_lit.report.terminal import percent
from mnist_lit.report.verdicts import Report, accuracies_of, is_finished, verdict

if TYPE_CHECKING:
    import pandas as pd

_LONGEST_VALUE = 40


@dataclass(frozen=True)
class Row:
    name: str
    settings: dict[str, Any]
    state: str
    report: Report = None
    accuracy: float | None = None  # For several seeds, their mean.
    accuracy_text: str = "-"
    measured_on: str = ""
    seconds_text: str = "-"

    @classmethod
    def of(cls, name: str, report: Report, settings: dict[str, Any]) -> Self:
        each, split = accuracies_of(report), report["split"]
        remark = "" if is_finished(report) else ", not finished"
        spread = f" ± {100 * report['sd']:.2f}" if len(each) > 1 else ""
        return cls(
            name,
            settings,
            "finished" if is_finished(report) else "not finished",
            report,
            mean(each) if each else None,
            percent(mean(each)) + spread if each else "-",
            f"{report[split]['total']:,} {split} images{remark}" if each else f"nothing{remark}",
            f"{report['train_seconds']:.1f}",
        )


class Comparison(str):
    """The text for a terminal. A notebook shows its page."""

    rows: list[Row]  # The best first.
    names: list[str]  # Of the settings that differ.
    notes: list[str]

    @classmethod
    def of(cls, rows: list[Row], names: list[str], are_named: bool) -> Self:
        ranked = sorted(rows, key=lambda row: 1 if row.accuracy is None else -row.accuracy)
        usual, width = _usual(rows, names), shutil.get_terminal_size((100, 24)).columns
        verdicts = [
            f"{row.name} against {rows[0].name}: {verdict(rows[0].report, row.report)}"
            for row in rows[1:]
            if are_named and row.report and rows[0].report
        ]
        notes = [f"Unless a run says otherwise: {_words(usual)}"] if usual else []
        if (
            len({row.report.get("rows_fingerprint") for row in rows if row.accuracy is not None})
            > 1
        ):
            notes.append("They were not all measured on the same images.")
        if any("±" in row.accuracy_text for row in rows):
            notes.append("A figure with ± is the mean and sd of seeds, and not their ensemble's.")
        if sum(row.accuracy is not None and row.report["split"] == "test" for row in rows) > 2:
            notes.append("The best of many test figures is too high. Choose by validation data.")
        text = _side_by_side(rows, names) if are_named else ""
        if text and max(map(len, text.splitlines())) <= width:
            after = list(map(printable, verdicts))
        else:
            text = _listed(ranked, names, usual, width)
            after = [textwrap.fill(printable(line), width) for line in notes]
            after += map(printable, verdicts)
        self = cls("\n".join([text, "", *after]).rstrip())
        self.rows, self.names, self.notes = ranked, names, notes + verdicts
        return self

    def __repr__(self) -> str:
        best = self.rows[0]
        return f"Comparison({len(self.rows)} runs; best: {best.name!r}, {best.accuracy_text})"

    def _columns(self) -> dict[str, list[Any]]:
        reports = [row.report or {} for row in self.rows]
        return {
            "run": [row.name for row in self.rows],
            "state": [row.state for row in self.rows],
            "accuracy": [row.accuracy for row in self.rows],
            **{key: [own.get(key) for own in reports] for key in ("sd", "split", "train_seconds")},
            "validation_accuracy": [
                (own.get("validation") or {}).get("accuracy") for own in reports
            ],
            **{name: [row.settings.get(name) for row in self.rows] for name in self.names},
        }

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd  # It takes a while to import.

        return pd.DataFrame(self._columns())

    def csv(self) -> str:
        cells = self._columns().items()
        return csv_text({k: ["" if v is None else str(v) for v in own] for k, own in cells})

    def html(self) -> str:
        from mnist_lit.report import pages, plots  # Matplotlib takes a while to import.

        usual = _usual(self.rows, self.names)
        rows = [
            (row, plots.colour(n), _own(row, self.names, usual)) for n, row in enumerate(self.rows)
        ]
        curves = plots.learning_curves([(row.report or {}).get("history", []) for row in self.rows])
        return pages.template("compare.html").render(rows=rows, curves=curves, notes=self.notes)

    def _repr_html_(self) -> str:
        from mnist_lit.report.pages import for_notebook

        return for_notebook(self.html())


def _usual(rows: list[Row], names: list[str]) -> dict[str, str]:
    """Each setting's commonest value, if several runs share one."""
    counts = {
        n: Counter(_value(row.settings[n]) for row in rows if n in row.settings) for n in names
    }
    commonest = {name: own.most_common(1)[0] for name, own in counts.items()}
    known = [row for row in rows if row.settings]
    return {
        name: value
        for name, (value, count) in commonest.items()
        if count > 1 and all(name in row.settings for row in known)
    }


def _own(row: Row, names: list[str], usual: dict[str, str]) -> str:
    values = {name: _value(row.settings[name]) for name in names if name in row.settings}
    return _words({name: value for name, value in values.items() if value != usual.get(name)})


def _value(value: Any) -> str:
    """The end of a long path says the most."""
    text = str(value).replace(", ", ",")
    return text if len(text) <= _LONGEST_VALUE else f"…{text[1 - _LONGEST_VALUE :]}"


def _words(values: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def _side_by_side(rows: list[Row], names: list[str]) -> str:
    results = {
        "measured on": [row.measured_on for row in rows],
        "accuracy": [row.accuracy_text for row in rows],
        "seeds run": [
            str(len(row.report.get("seeds", [0]))) if row.report else "-" for row in rows
        ],
        "finished": ["yes" if row.state == "finished" else "no" for row in rows],
        "training seconds": [row.seconds_text for row in rows],
    }
    settings = {name: [str(row.settings.get(name, "-")) for row in rows] for name in names}
    header = ["", *(row.name for row in rows)]
    return table([header, *([name, *cells] for name, cells in (settings | results).items())])


def _listed(rows: list[Row], names: list[str], usual: dict[str, str], width: int) -> str:
    """A line for each run, and its own settings beside it or else below it."""
    cells = [[_value(r.name), r.accuracy_text, r.seconds_text, r.measured_on] for r in rows]
    header, *starts = table([["run", "accuracy", "seconds", "measured on"], *cells], 4).splitlines()
    lines, column = textwrap.wrap(header, width), max(map(len, starts)) + 2
    for row, start in zip(rows, starts, strict=True):
        own = printable(_own(row, names, usual))
        if column + len(own) <= width:
            lines.append((start.ljust(column) + own).rstrip())
        else:
            lines += textwrap.wrap(start, width, subsequent_indent="    ")
            lines += textwrap.wrap(own, width, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)
