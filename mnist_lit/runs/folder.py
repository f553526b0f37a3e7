"""The run folder: its names, claiming one, and the right to write in it."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import note
from mnist_lit.report import REPORT, REPORT_FILES

LOGS = "lightning_logs"
CONFIG = "config.yaml"
METRICS = "metrics.csv"
SEARCH = "search.json"
TRIALS = "trials.csv"
ENSEMBLE = "ensemble.json"
EXPLANATION = "explain.html"
BACKBONE = "backbone"
JOURNAL = "trials.jsonl"
LAST = Path("checkpoints/last.ckpt")
BEST = Path("checkpoints/best.ckpt")
OWN_FILES = (CONFIG, METRICS, SEARCH, TRIALS, JOURNAL, ENSEMBLE, *REPORT_FILES, LAST, BEST)
BACKBONE_FILES = (f"{BACKBONE}/model.safetensors", f"{BACKBONE}/config.json")
_LOCK = ".lock"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


class InUse(UserError):
    pass


def claim(parent: Path, prefix: str) -> Path:
    """Make the next `prefix_N`. Of runs that start together, only one `mkdir` succeeds."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        number = max(numbered(parent, prefix), default=-1) + 1
        while True:
            try:
                (folder := parent / f"{prefix}_{number}").mkdir()
            except FileExistsError:
                number += 1
            else:
                return folder
    except OSError as error:
        raise UserError(f"cannot make a folder in {parent}: {error.strerror}.") from error


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Hold a run against other writers. The system lets go of it if the process is killed."""
    _refuse_ways_out(folder)
    real = folder.resolve()
    is_one_of_several = (
        re.fullmatch(r"(seed|fold)_\d+", real.name) and (real.parent / CONFIG).exists()
    )
    lock = FileLock((real.parent if is_one_of_several else folder) / _LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InUse(f"{folder} is in use by another mnist-lit. Wait for it, or stop it.") from None
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
            raise UserError(f"cannot write in {folder}: {error.strerror}.") from error
        note(f"{folder} is on a file system without locks, so let nothing else write to it.")
    try:
        yield
    finally:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
        with suppress(OSError):  # Leave nothing behind where training never started.
            folder.rmdir()


def is_run_folder(path: Path) -> bool:
    marks = (LAST.parent, METRICS, REPORT, SEARCH)
    has_models = bool(kind_of(path)) and (path / CONFIG).exists()
    return has_models or any((path / name).exists() for name in marks)


def kind_of(path: Path) -> str | None:
    return next((f"{k}s" for k in ("seed", "fold") if path.is_dir() and numbered(path, k)), None)


def logs_of(settings: dict[str, Any]) -> Path:
    return Path(settings["trainer"]["default_root_dir"] or "") / LOGS


def came_with_a_run(file: Path) -> bool:
    return any(
        (path.parent / CONFIG).is_file() and is_run_folder(path.parent)
        for path in (file, file.resolve())
    )


def numbered(parent: Path, prefix: str) -> dict[int, Path]:
    matches = (re.fullmatch(rf"{prefix}_(\d+)", path.name) for path in parent.iterdir())
    return dict(sorted((int(match[1]), parent / match[0]) for match in matches if match))


def _refuse_ways_out(folder: Path) -> None:
    """The run's own files are replaced, never written into. Loggers are not so careful."""
    own = {Path(name).name for name in OWN_FILES}
    for path in folder.rglob("*"):
        is_replaced = (
            path.name in own
            and not path.is_dir()
            and (path.name != METRICS or (path.parent / CONFIG).exists())
        )
        require(
            not path.is_symlink() or is_replaced or path.resolve().is_relative_to(folder.resolve()),
            f"{path} is a link that leads out of the run. Remove it, or put a copy in its place.",
        )
