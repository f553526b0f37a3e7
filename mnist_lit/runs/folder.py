"""The run folder: its names, claiming one, and finding the runs that a path stands for."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mnist_lit.errors import UserError, require

LOGS = "lightning_logs"
CONFIG = "config.yaml"
METRICS = "metrics.csv"
REPORT = "report.json"
PAGE = "report.html"
PREDICTIONS = "predictions.csv"
REPORT_FILES = (REPORT, PAGE, PREDICTIONS)
LAST = Path("checkpoints/last.ckpt")
BEST = Path("checkpoints/best.ckpt")
REPORT_FORMAT = 1


def claim(parent: Path, prefix: str) -> Path:
    """Make the next `prefix_N`. Of runs that start together, only one `mkdir` succeeds."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        number = max(_numbered(parent, prefix), default=-1) + 1
        while True:
            try:
                (folder := parent / f"{prefix}_{number}").mkdir()
            except FileExistsError:
                number += 1
            else:
                return folder
    except OSError as error:
        raise UserError(f"cannot make a folder in {parent}: {error.strerror}.") from error


def seed_folder(group: Path, seed: int) -> Path:
    return group / f"seed_{seed}"


def members(run: Path) -> list[Path]:
    """The single runs in a run of several seeds, or else the run itself."""
    require(run.exists(), f"{run} does not exist. Name a run folder or a checkpoint file.")
    seeds = _numbered(run, "seed") if run.is_dir() else {}
    return [seeds[seed] for seed in sorted(seeds)] or [run]


def chosen_checkpoint(run: Path) -> Path:
    """The weights that stand for a single run: the best on validation data, or else the last."""
    if run.is_file():
        return run
    found = next((run / name for name in (BEST, LAST) if (run / name).is_file()), None)
    if found is None:
        raise UserError(f"{run} holds no {LAST}. Name a run folder or a checkpoint file.")
    return found


def folder_of(run: Path) -> Path | None:
    """The run folder itself, or the one that a checkpoint file lies in."""
    if run.is_dir():
        return run
    home = run.absolute().parent.parent if len(run.parts) < 3 else run.parent.parent
    in_run = run.absolute().parent.name == LAST.parent.name and (home / CONFIG).is_file()
    return home if in_run else None


def files_of(runs: Iterable[Path]) -> Iterator[Path]:
    """Every file of the runs that a command's output must not replace."""
    for run in runs:
        for member in {run, *members(run)}:
            yield member
            yield from (member / name for name in (CONFIG, METRICS, *REPORT_FILES, LAST, BEST))


def is_run_folder(path: Path) -> bool:
    marks = (LAST.parent, METRICS, REPORT)
    return any((path / name).exists() for name in marks) or bool(_numbered(path, "seed"))


def read_report(run: Path) -> dict[str, Any]:
    path = (folder_of(run) or run) / REPORT
    require(path.is_file(), f"{run} has no {REPORT}. Write one with `mnist-lit test`.")
    try:
        report: dict[str, Any] = json.loads(path.read_bytes())
        is_known = report["format"] <= REPORT_FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged, or not a report of mnist-lit.") from error
    require(is_known, f"{path} is from a newer mnist-lit. Upgrade mnist-lit.")
    return report


def _numbered(parent: Path, prefix: str) -> dict[int, Path]:
    matches = (re.fullmatch(rf"{prefix}_(\d+)", path.name) for path in parent.iterdir())
    return {int(match[1]): parent / match[0] for match in matches if match}
