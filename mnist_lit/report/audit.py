"""An audit's findings, as a table, a page and a few lines."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mnist_lit.formats.image_set import Array, ImageSet
from mnist_lit.report import page
from mnist_lit.report.pages import for_notebook, template
from mnist_lit.report.scores import Evaluation
from mnist_lit.report.tables import csv_text

if TYPE_CHECKING:
    import pandas as pd

WRONG = "wrong label"
DOUBTFUL = "doubtful label"
ALONE = "alone in its class"
NEAR = "near-duplicate"
NEAR_LEAK = "near-duplicate in the test split"
CONFLICT = "copy with another label"
COPY = "copy"
LEAK = "also in the test split"
_WEAK = "The model does no better than always answering one class, so its doubts mean little.\n"
_SHOWN = 300  # Pictures of each problem.
Found = dict[str, list[tuple[int, str]]]  # For each problem, its rows and where their copies are.


def is_audit_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return "<title>Audit · mnist-lit</title>".encode() in file.read(1000)


def _likely_wrong(evaluation: Evaluation, is_judged: Array) -> int:
    """In the surer half of its answers for each class, a model seldom errs itself.

    So how often it disagrees there estimates the share of wrong labels.
    """
    predicted, confidence = evaluation.predicted[is_judged], evaluation.confidence[is_judged]
    order, counts = np.lexsort((-confidence, predicted)), np.bincount(predicted)
    ranks = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    surer = order[ranks < np.repeat(counts, counts) / 2]
    disagreements = np.count_nonzero((predicted != evaluation.labels[is_judged])[surer])
    return round(disagreements * len(order) / max(1, len(surer)))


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
        groups: Array,
        copies: Array,
        near_pairs: Array,
        in_test: tuple[ImageSet, Array, Array] | None,
        table: Path,
    ) -> Self:
        """`groups` and `copies` have each image's first of its kind.

        `in_test` has its copy in the test split, and its near-duplicate there, or -1.
        """
        source, names, labels = evaluation.source, evaluation.class_names, evaluation.labels
        every, others = np.arange(len(labels)), evaluation.log_probabilities.copy()
        given = others[every, labels]
        others[every, labels] = -np.inf
        # A ratio, since a label can be clearly wrong where the model is unsure of the right one.
        scores = others.max(1) - given
        # With no other group of its class, the model that judged it could not know that class.
        classes = np.unique(np.column_stack([labels, groups]), axis=0)[:, 0]
        is_alone = np.bincount(classes)[labels] == 1
        scores[is_alone] = 0
        likely = _likely_wrong(evaluation, ~is_alone)
        near = np.full(len(labels), -1)
        # Each of a pair points to the other. The closest pairs are written last, and so stay.
        near[near_pairs[::-1].ravel()] = near_pairs[::-1, ::-1].ravel()
        # A first copy points to its last, so that every row of a group names another.
        last = np.zeros_like(copies)
        last[copies] = every
        twin = np.where(copies == every, last[copies], copies)
        is_mixed = np.isin(copies, copies[labels != labels[copies]])

        found: Found = {
            problem: []
            for problem in (WRONG, DOUBTFUL, ALONE, CONFLICT, LEAK, NEAR_LEAK, COPY, NEAR)
        }
        rows: list[dict[str, Any]] = []
        places = source.positions.tolist()
        for n in np.argsort(-scores, kind="stable").tolist():
            problems = {WRONG if len(rows) < likely else DOUBTFUL: ""} if scores[n] > 0 else {}
            problems |= {ALONE: ""} if is_alone[n] else {}
            if twin[n] != n:
                problems[CONFLICT if is_mixed[n] else COPY] = source.place(twin[n])
            elif near[n] >= 0:
                problems[NEAR] = source.place(near[n])
            if in_test:
                test, same, alike = in_test
                if same[n] >= 0:
                    problems[LEAK] = test.place_in_file(same[n])
                elif alike[n] >= 0:
                    problems[NEAR_LEAK] = test.place_in_file(alike[n])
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
        labels = self.evaluation.labels
        is_weak = np.mean(self.evaluation.predicted == labels) <= np.bincount(labels).max() / len(
            labels
        )
        return int(is_weak) * _WEAK + (
            f"Of {len(self.rows):,} images, about {counts[WRONG]:,} are likely to have a wrong "
            "label. A model trained without them disagrees with "
            f"{counts[WRONG] + counts[DOUBTFUL]:,}.\n"
            f"{counts[COPY] + counts[CONFLICT]:,} have a copy, {counts[CONFLICT]:,} of them with "
            f"another label, and {counts[NEAR]:,} a near-duplicate. {counts[LEAK]:,} are also in "
            f"the test split, and {counts[NEAR_LEAK]:,} have a near-duplicate there."
        )

    def __repr__(self) -> str:
        return f"Audit({len(self.rows):,} images, {len(self.found[WRONG]):,} likely wrong labels)"

    def _repr_html_(self) -> str:
        return for_notebook(self._html(_SHOWN // 12))

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd  # It takes a while to import.

        return pd.DataFrame(self.rows)

    def _html(self, most: int) -> str:
        return template("audit.html").render(
            summary=self.summary(),
            source=self.evaluation.source.summary(),
            found=self.found,
            problems={
                problem: [page.card(self.evaluation, *row) for row in rows[:most]]
                for problem, rows in self.found.items()
            },
        )

    def files(self) -> dict[Path, str]:
        columns = {
            key: [f"{row[key]:.6f}" if key == "score" else row[key] for row in self.rows]
            for key in self.rows[0]
        }
        return {self.table: csv_text(columns), self.page: self._html(_SHOWN)}
