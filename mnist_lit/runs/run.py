"""A run: its folder, its settings and its state. Opening one imports and runs nothing."""

import json
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnist_lit.core.errors import UserError, require
from mnist_lit.report import REPORT, REPORT_FORMAT
from mnist_lit.report.schema import ReportContent
from mnist_lit.report.terminal import group_of
from mnist_lit.runs import folder as layout
from mnist_lit.runs.settings import read_config
from mnist_lit.runs.status import RUN_KEY, Status, stored_settings

if TYPE_CHECKING:
    from mnist_lit.inference.prediction import Prediction


class Run:
    def __init__(
        self, path: "str | os.PathLike[str] | Run", model: type | str | None = None
    ) -> None:
        """Open a run folder or a checkpoint. `model` is the class of a network of one's own."""
        self.path: Path = Path(path)
        self.model: type | str | None = model or (path.model if isinstance(path, Run) else None)
        require(
            self.path.exists(), f"{path} does not exist. Name a run folder or a checkpoint file."
        )

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        try:
            report: Any = self.report
            figure = f"{report['split']} accuracy {report[report['split']]['accuracy']:.2%}"
        except (UserError, KeyError, TypeError):
            return f"Run({str(self.path)!r})"
        kind = "ensemble " * (group_of(report) == "seeds")
        return f"Run({str(self.path)!r}: {report['model']}, {kind}{figure})"

    def _repr_html_(self) -> str | None:
        from mnist_lit.report.page import summary  # Matplotlib takes a while to import.

        try:
            return summary(self.report, str(self.path))
        except UserError:
            return None

    @property
    def run_dir(self) -> Path | None:
        """The run folder itself, or the one that a checkpoint file lies in, if any."""
        if (path := self.path).is_dir():
            return path
        run_dir = path.absolute().parent.parent if len(path.parts) < 3 else path.parent.parent
        is_inside = (
            path.absolute().parent.name == layout.LAST.parent.name
            and (run_dir / layout.CONFIG).is_file()
        )
        return run_dir if is_inside else None

    @property
    def folder(self) -> Path:
        if (run_dir := self.run_dir) is None:
            raise UserError(f"{self.path} lies in no run folder.")
        return run_dir

    @property
    def report(self) -> ReportContent:
        """The content of report.json."""
        if not (path := self.folder / REPORT).is_file():
            cure = "Write one with `mnist-lit test`."
            if (self.folder / layout.CONFIG).is_file() and self.unfinished_reason:
                cure = f"It is not finished: {self.unfinished_reason}. Resume it with --ckpt_path."
            raise UserError(f"{self.path} has no {REPORT}. {cure}")
        try:
            report: ReportContent = json.loads(path.read_bytes())
            is_known = report["format"] <= REPORT_FORMAT
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged, or not a report of mnist-lit.") from error
        require(is_known, f"{path} is from a newer mnist-lit. Upgrade mnist-lit.")
        return report

    @property
    def settings(self) -> dict[str, Any]:
        """As `--print_config` shows them. They are not vetted, and a plain Trainer leaves none."""
        if self.last_path is not None:
            return stored_settings(self.last) or {}
        require(
            (self.path / layout.CONFIG).is_file(),
            f"{self.path} is not a run folder: it holds no {layout.LAST} and no {layout.CONFIG}.",
        )
        return read_config(self.path / layout.CONFIG)

    @property
    def ensemble_temperature(self) -> float:
        """It sharpens the mean probabilities of the run's seeds."""
        try:
            return float(json.loads((self.path / layout.ENSEMBLE).read_bytes())["temperature"])
        except (FileNotFoundError, NotADirectoryError):
            return 1.0
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.path / layout.ENSEMBLE} is damaged.") from error

    @property
    def backbone(self) -> Path | None:
        """The folder of a pretrained backbone. Seeds and folds share their run's."""
        own = (self.run_dir or self.path).absolute()
        folders = [own, *[own.parent] * own.name.startswith(("seed_", "fold_"))]
        return next((f / layout.BACKBONE for f in folders if (f / layout.BACKBONE).is_dir()), None)

    @property
    def kind(self) -> str | None:
        """For a run of several models, "seeds" or "folds"."""
        return layout.kind_of(self.path)

    @cached_property
    def members(self) -> dict[int, "Run"]:
        """The single runs that have weights: by seed, by fold, or else the run itself."""
        paths = layout.numbered(self.path, self.kind[:-1]) if self.kind else {}
        members = {n: Run(path, self.model) for n, path in paths.items()}
        return {n: run for n, run in members.items() if run.last_path} or {0: self}

    @property
    def first(self) -> "Run":
        """The member that stands for all of them."""
        return next(iter(self.members.values()))

    @property
    def last_path(self) -> Path | None:
        """The checkpoint to go on from."""
        return self._first_of(layout.LAST, layout.BEST)

    @property
    def chosen_path(self) -> Path:
        """A single run's weights: the best on validation data, or else the last."""
        if (path := self._first_of(layout.BEST, layout.LAST)) is None:
            raise UserError(
                f"{self.path} holds no {layout.LAST}. Name a run folder or a checkpoint file."
            )
        return path

    @cached_property
    def last(self) -> dict[str, Any]:
        return self.chosen if self.last_path == self.chosen_path else _read(self.last_path)

    @cached_property
    def chosen(self) -> dict[str, Any]:
        return _read(self.chosen_path)

    @cached_property
    def unfinished_reason(self) -> str | None:
        """Why the run is not finished, if it is not."""
        if self.last_path is None:
            wanted = self.settings.get(self.kind) if self.kind else None
            if isinstance(wanted, int):
                done = sum(run is not self and run.finished for run in self.members.values())
                return f"{done} of {wanted} {self.kind} are done" if done < wanted else None
            has_report = (self.path / REPORT).is_file()
            return None if has_report else "it stopped before its first checkpoint"
        if self.run_dir not in (None, self.path) and (self.folder / layout.LAST).is_file():
            return Run(self.folder).unfinished_reason
        if not self.settings or self.last[RUN_KEY].get("finished"):
            return None
        try:
            return Status.of(self.last).unfinished_reason(self.settings)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{self.last_path} is damaged: its stored settings make no sense."
            ) from error

    @property
    def finished(self) -> bool:
        return self.unfinished_reason is None

    def files(self) -> Iterator[Path]:
        """Every file that a command's output must not replace."""
        members = (run.path for run in self.members.values())
        for path in {self.path, self.run_dir or self.path, *members}:
            yield from (path, *(path / name for name in layout.OWN_FILES + layout.BACKBONE_FILES))

    def predict(self, inputs: Any, **options: Any) -> "Prediction":
        """As `mnist_lit.load(run).predict`."""
        return self._predictor.predict(inputs, **options)  # type: ignore[no-any-return]

    @cached_property
    def _predictor(self) -> Any:
        from mnist_lit.runs.loading import load_runs  # torch takes a while to import.

        return load_runs([self])

    def _first_of(self, *names: Path) -> Path | None:
        paths = [self.path / name for name in names] if self.path.is_dir() else [self.path]
        return next((path for path in paths if path.is_file()), None)


def _read(path: Path | None) -> dict[str, Any]:
    from mnist_lit.runs.checkpoints import read_checkpoint  # torch takes a while to import.

    assert path is not None
    return read_checkpoint(path)
