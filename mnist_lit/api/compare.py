"""`mnist_lit.compare`: runs side by side, or all runs under a folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.output import checked_output, write_output
from mnist_lit.report import REPORT
from mnist_lit.report.comparison import Comparison, Row
from mnist_lit.runs import folder
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import differences, flatten, read_config


def compare(*runs: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Comparison:
    """A table of the runs. Runs that are named one by one get a verdict against the first.

    Args:
        runs: Runs, or folders that have runs somewhere under them.
        out: A .csv file for the table, or an .html file for a page with the learning curves.
    """
    require(bool(runs), "name runs, or a folder of them.")
    paths = [Run(run).path for run in runs]
    found = [own for path in paths for own in _runs_under(path)]
    require(bool(found), f"there is no run in {', '.join(map(str, paths))}.")
    are_named = found == paths
    base = paths[0] if len(paths) == 1 and not are_named else None
    rows = [_row(path, str(path.relative_to(base) if base else path)) for path in found]
    every = [row.settings for row in rows if row.settings]
    # An option that only some classes have differs only if those disagree.
    names = [n for n in differences(*every) if len({str(own[n]) for own in every if n in own}) > 1]
    comparison = Comparison.of(
        rows, [n for n in names if n != "trainer.default_root_dir"], are_named
    )
    if out is not None:
        file = checked_output(out, (own for path in found for own in Run(path).files()))
        kind = file.suffix.lower()
        require(kind in (".csv", ".html", ".htm"), f"--out must end in .csv or .html, not {out}.")
        write_output(file, comparison.csv() if kind == ".csv" else comparison.html())
    return comparison


def _runs_under(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for name, folders, _ in os.walk(path):
        own = Path(name)
        is_started = own.name.startswith("version_") and (own / folder.CONFIG).is_file()
        if is_started or folder.is_run_folder(own):
            folders.clear()
            yield own
        # Shorter first, so that version_2 comes before version_10.
        folders[:] = sorted((f for f in folders if f[0] != "."), key=lambda f: (len(f), f))


def _row(path: Path, name: str) -> Row:
    run = Run(path)
    has_report = (run.folder / REPORT).is_file()
    with suppress(UserError, KeyError, TypeError, AttributeError):
        if has_report:
            return Row.of(name, run.report, flatten(run.report["settings"]))
    settings = {}
    with suppress(UserError, OSError, TypeError):
        settings = flatten(read_config(run.folder / folder.CONFIG))
    state = f"its {REPORT} is damaged" if has_report else "crashed, stopped or still running"
    return Row(name, settings, state, measured_on=state)
