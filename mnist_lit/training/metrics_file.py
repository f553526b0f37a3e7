"""metrics.csv. Lightning's CSVLogger deletes the file when a run goes on in the same folder."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from mnist_lit.core.errors import UserError
from mnist_lit.core.output import write_whole
from mnist_lit.runs.folder import METRICS


class MetricsFile(Logger):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self._columns = ["epoch", "step"]
        self._unsaved: list[dict[str, Any]] = []
        self._is_open = False

    # A user's ModelCheckpoint puts its files in save_dir/name/version/checkpoints.
    @property
    def save_dir(self) -> str:
        return str(self.folder.parent)

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return self.folder.name

    @property
    def log_dir(self) -> str:
        return str(self.folder)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """config.yaml holds them."""

    @rank_zero_only
    def open(self, step: int) -> None:
        """Start at `step`. Rows from there on are of work that was lost and will be redone."""
        rows = self._saved_rows()
        kept = [
            row for row in rows if (row.get("step") or "").isdecimal() and int(row["step"]) < step
        ]
        self._rewrite(kept)
        self._is_open = True

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self._unsaved.append({**metrics, "step": step})

    @rank_zero_only
    def save(self) -> None:
        if not (self._is_open and self._unsaved):
            return
        rows, self._unsaved = self._unsaved, []
        if any(key not in self._columns for row in rows for key in row):
            self._rewrite(self._saved_rows() + rows)
            return
        try:
            with (self.folder / METRICS).open("a", newline="", encoding="utf-8") as file:
                csv.DictWriter(file, self._columns).writerows(rows)
        except OSError as error:
            raise UserError(f"cannot write {self.folder / METRICS}: {error.strerror}.") from error

    def finalize(self, status: str) -> None:
        if status == "success":
            self.save()

    def _saved_rows(self) -> list[dict[str, Any]]:
        if not (self.folder / METRICS).is_file():
            return []
        lines = (self.folder / METRICS).read_text("utf-8", errors="replace").splitlines()
        # A kill can cut the last row short.
        return [
            row for row in csv.DictReader(lines) if None not in row and None not in row.values()
        ]

    def _rewrite(self, rows: list[dict[str, Any]]) -> None:
        self._columns = list(dict.fromkeys([*self._columns, *(key for row in rows for key in row)]))
        writer = csv.DictWriter(text := io.StringIO(), self._columns)
        writer.writeheader()
        writer.writerows(rows)
        write_whole(self.folder / METRICS, text.getvalue())
