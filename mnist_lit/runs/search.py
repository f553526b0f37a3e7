"""The state of a search, which is on disk after every trial."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.output import write_whole
from mnist_lit.report.tables import csv_text
from mnist_lit.runs import folder, search_space


@dataclass
class Search:
    settings: dict[str, Any]  # Of the starting point.
    space: search_space.Space
    most_trials: int | None
    most_minutes: float | None
    prunes: bool
    trials: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    fingerprint: str = ""
    validation_rows: int = 0
    format: int = 1

    @classmethod
    def read(cls, home: Path) -> Self:
        try:
            search = cls(**json.loads((home / folder.SEARCH).read_bytes()))
        except FileNotFoundError:
            raise UserError(f"{home} is no search: it holds no {folder.SEARCH}.") from None
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{home / folder.SEARCH} is damaged, or from a newer mnist-lit."
            ) from error
        return search

    def write(self, home: Path) -> None:
        write_whole(home / folder.SEARCH, json.dumps(asdict(self)))
        columns: dict[str, Any] = {
            key: [_cell(t[key]) for t in self.trials]
            for key in ("trial", "state", "score", "loss", "epochs", "seconds")
        }
        columns |= {
            name: [_cell(trial["settings"][name]) for trial in self.trials] for name in self.space
        }
        write_whole(home / folder.TRIALS, csv_text(columns))

    @property
    def winner(self) -> dict[str, Any]:
        finished = [trial for trial in self.trials if trial["state"] == "finished"]
        failure = next((trial["error"] for trial in self.trials if trial["error"]), "")
        require(bool(finished), f"no trial finished. {failure}")
        return max(finished, key=lambda trial: (trial["score"], -trial["loss"]))

    @property
    def is_over(self) -> bool:
        is_timed_out = self.most_minutes is not None and self.seconds >= 60 * self.most_minutes
        return len(self.trials) >= (self.most_trials or math.inf) or (
            is_timed_out and bool(self.trials)
        )

    def verdict(self) -> str:
        first, best = self.trials[0], self.winner
        opening = f"Of {len(self.trials)} trials, number {best['trial']} won"
        opening += f", with {best['score']:.2%} on validation data"
        if best is first:
            return f"{opening}. That is the starting point: the search found no gain."
        if first["state"] != "finished":
            return f"{opening}. The starting point failed."
        noise = 1.96 * math.sqrt(
            sum(t["score"] * (1 - t["score"]) for t in (first, best)) / self.validation_rows
        )
        judgement = "within" if best["score"] - first["score"] <= noise else "beyond"
        return (
            f"{opening} against the starting point's {first['score']:.2%}. The gain is {judgement} "
            f"the noise of {self.validation_rows:,} rows, which is {100 * noise:.2f} points."
        )


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
