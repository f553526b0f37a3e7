"""An audit's findings, as a table, a page and a few lines."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from mnist_lit.formats.image_set import Array, ImageSet
from mnist_lit.report import page
from mnist_lit.report.scores import Evaluation
from mnist_lit.report.tables import csv_text

WRONG = "wrong label"
CONFLICT = "copy with another label"
COPY = "copy"
LEAK = "also in the test split"
_SHOWN = 300  # Pictures of each problem.
Found = dict[str, list[tuple[int, str]]]  # For each problem, its rows and where their copies are.


def is_audit_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return "<title>Audit · mnist-lit</title>".encode() in file.read(1000)


@dataclass(frozen=True)
class Audit:
    # Each has source, label, suggested, score and problem. The most suspect comes first.
    rows: list[dict[str, Any]]
    table: Path
    evaluation: Evaluation
    found: Found

    @classmethod
    def of(
        cls,
        evaluation: Evaluation,
        copies: Array,
        in_test: tuple[ImageSet, Array] | None,
        table: Path,
    ) -> Self:
        """`copies` has each row's first copy, and `in_test` its copy in the test split, or -1."""
        source, names, labels = evaluation.source, evaluation.class_names, evaluation.labels
        every, others = np.arange(len(labels)), evaluation.log_probabilities.copy()
        given = others[every, labels]
        others[every, labels] = -np.inf
        # A ratio, since a label can be clearly wrong where the model is unsure of the right one.
        scores = others.max(1) - given
        # A first copy points to its last, so that every row of a group names another.
        last = np.zeros_like(copies)
        last[copies] = every
        twin = np.where(copies == every, last[copies], copies)
        is_mixed = np.isin(copies, copies[labels != labels[copies]])

        found: Found = {problem: [] for problem in (WRONG, CONFLICT, LEAK, COPY)}
        rows, places = [], source.positions.tolist()
        for n in np.argsort(-scores, kind="stable").tolist():
            problems = {WRONG: ""} if scores[n] > 0 else {}
            if twin[n] != n:
                problems[CONFLICT if is_mixed[n] else COPY] = source.place(twin[n])
            if in_test and in_test[1][n] >= 0:
                problems[LEAK] = in_test[0].place(in_test[1][n])
            for problem, remark in problems.items():
                found[problem].append((n, remark))
            rows.append(
                {
                    "source": str(places[n]),
                    "label": names[labels[n]],
                    "suggested": names[evaluation.predicted[n]],
                    "score": round(float(scores[n]), 6),
                    "problem": "; ".join(
                        f"{problem} ({remark})" if remark else problem
                        for problem, remark in problems.items()
                    ),
                }
            )
        return cls(rows, table, evaluation, found)

    @property
    def page(self) -> Path:
        return self.table.with_suffix(".html")

    def summary(self) -> str:
        counts = {problem: len(rows) for problem, rows in self.found.items()}
        return (
            f"Of {len(self.rows):,} images, {counts[WRONG]:,} have a label that a model trained "
            "without them disagrees with.\n"
            f"{counts[COPY] + counts[CONFLICT]:,} have a copy, {counts[CONFLICT]:,} of them with "
            "another label. "
            f"{counts[LEAK]:,} are also in the test split."
        )

    def files(self) -> dict[Path, str]:
        text = page.template("audit.html").render(
            summary=self.summary(),
            source=self.evaluation.source.summary(),
            found=self.found,
            problems={
                problem: [page.card(self.evaluation, *row) for row in rows[:_SHOWN]]
                for problem, rows in self.found.items()
            },
        )
        columns = {
            key: [f"{row[key]:.6f}" if key == "score" else row[key] for row in self.rows]
            for key in self.rows[0]
        }
        return {self.table: csv_text(columns), self.page: text}
