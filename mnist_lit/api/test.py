"""`mnist_lit.test`: a run's report again, or on other data."""

import re
from itertools import takewhile
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningDataModule

from mnist_lit.config.parser import Layer, parse
from mnist_lit.config.request import Request, is_flag
from mnist_lit.config.resuming import named_again
from mnist_lit.core.errors import UserError, require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.files_module import FilesDataModule
from mnist_lit.models.checkpoint import KEY
from mnist_lit.report.document import Report, combined
from mnist_lit.runs import folder, trust
from mnist_lit.runs.loading import Ensemble, load_model
from mnist_lit.runs.run import Run
from mnist_lit.runs.status import unfinished
from mnist_lit.training.evaluation import (
    evaluate,
    publish,
    settings_metadata,
    weights_metadata,
    write_report,
)
from mnist_lit.training.process import is_first_process, restoring_global_state
from mnist_lit.training.trainer import make_trainer

_DATA_OPTIONS = (
    "train|test|root|labels|test_labels|"
    "prefix|label_column|image_shape|pixel_range|transpose|batch_size|files|labels_from|skip_broken|centre"
)
_TRAINER_OPTIONS = "accelerator|devices|num_nodes|strategy|limit_test_batches|enable_progress_bar"
_OPTIONS = re.compile(rf"data|data\.({_DATA_OPTIONS})|trainer\.({_TRAINER_OPTIONS})")


def test(*arguments: Any, data: Any = None, model: type | str | None = None, **options: Any) -> Run:
    """Measure runs again. Several make an ensemble. Return the folder of the report, as a Run.

    Args:
        arguments: Run folders or checkpoints, and then flags such as "--data.test=FILE".
        data: Other labelled data, in any form that `fit` takes, or the data module's options.
        model: The class of a network of one's own.
        options: The Trainer's options, such as `trainer={"accelerator": "cpu"}`.
    """
    paths = list(takewhile(lambda word: not is_flag(word), arguments))
    require(bool(paths), "name a run folder or a checkpoint file.")
    runs = [Run(path, model) for path in paths]
    if isinstance(data, LightningDataModule | dict):
        options["data"] = data
    elif data is not None:
        options["data.test"] = data
    request = Request.of(arguments[len(paths) :], options)
    is_own_module = isinstance(data, LightningDataModule) or any(
        re.match(r"(--data=)?\w+(\.\w+)*\.[A-Z]\w*$", w) for w in request.words
    )
    for name in request.stated:
        require(
            bool(_OPTIONS.fullmatch(name)) or (is_own_module and name.startswith("data.")),
            f"--{name} has no meaning for `test`. See `mnist-lit test --help`.",
        )

    with restoring_global_state():
        tests = [Tested(run, request) for run in runs]
        # It refuses a mismatch.
        Ensemble([(list(one.models.values()), 1) for one in tests])
        reports = {str(run): one.report() for run, one in zip(runs, tests, strict=True)}
        fingerprints = {report.content.get("rows_fingerprint") for report in reports.values()}
        require(
            len(fingerprints) == 1, "the runs have different test data. Name one with --data.test."
        )
        report = (
            combined("runs", reports, {"command": None}) if len(runs) > 1 else reports[str(runs[0])]
        )
        if not is_first_process():
            return runs[0]
        run_dir = runs[0].run_dir
        if len(runs) == 1 and not request.stated and run_dir == runs[0].path:
            try:
                with folder.writing(run_dir):
                    return Run(publish(report, run_dir))
            except folder.InUse:
                pass  # It is still training, and will write its own report.
        return Run(write_report(report, folder.claim(run_dir or Path(folder.LOGS), "test")))


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it where it is imported.


class Tested:
    """A run's models, with the data that they were trained on and are to be tested on."""

    def __init__(self, run: Run, request: Request) -> None:
        self.run, self.models = run, {n: load_model(member) for n, member in run.members.items()}
        stated, stored = request.stated, {"data": run.first.settings.get("data")}
        named = named_again(stored, request)
        is_trusted = not trust.untrusted(stored, named)
        require(
            is_trusted or bool(stated & {"data", "data.test"}),
            "the checkpoint names no data module of this package. Name the data, as with "
            "--data.test=FILE or --data=CLASS.",
        )
        base: list[Layer] = [trust.vetted(stored, "", named)] if is_trusted else []
        self.is_other_data = any(
            name.startswith("data") for name in stated - ({"data"} if named else set())
        )
        own = (
            parse(Request(flags=[f"--data={name}" for name in named]), base)
            if is_trusted and self.is_other_data
            else None
        )
        if "data.test" in stated:
            # A scale, a file of labels or a place among unnamed columns says nothing of this file.
            has_header = bool(next(iter(self.models.values())).image_format.arrangement.columns)
            cleared = [
                "pixel_range",
                "test_labels",
                "labels",
                "fold",
                "files",
                "labels_from",
                "group_column",
                "group_pattern",
            ]
            cleared += [] if has_header else ["label_column"]
            base += [{"data": "FilesDataModule"}, {"data": {"init_args": dict.fromkeys(cleared)}}]
        self.config = parse(request, base)
        self.data = self.config.build_data()
        if isinstance(self.data, FilesDataModule) and "data.test" in stated:
            self.data.test_labels = (
                self.data.test_labels or self.data.labels
            )  # It can mean no other.
        self.training = own.build_data() if own else self.data if is_trusted else None

    def report(self) -> Report:
        run, reports = self.run, {n: self._report(n) for n in self.models}
        if not run.kind or run.first is run:
            return reports[0]
        kind = run.kind if run.kind == "seeds" or not self.is_other_data else "runs"
        report = combined(
            kind,
            reports,
            {**settings_metadata(run.settings, run.run_dir), "finished": run.finished},
        )
        report = report.sharpened(run.ensemble_temperature)
        if run.unfinished_reason:
            report.notes.insert(0, unfinished(run.unfinished_reason))
        return report

    def _report(self, n: int) -> Report:
        member, model = self.run.members[n], self.models[n]
        self.data.use_format(model.image_format)
        training = self.training_data(member)
        if self.is_other_data and not self.data.has_test_labels:
            images = self.data.test_images
            layout = f" {images.path} has none ({images.layout})." if images else ""
            raise UserError(f"name labelled test data, as with --data.test=FILE.{layout}")
        model.history.epochs = member.last[KEY]["history"]  # It has the whole history.
        metadata = weights_metadata(member.chosen, member.chosen_path) | settings_metadata(
            member.settings, member.run_dir
        )
        return evaluate(
            make_trainer(self.config, None),
            model,
            self.data,
            training,
            metadata,
            member.unfinished_reason,
        )

    def training_data(self, member: Run) -> ImageDataModule | None:
        """The data that a model was trained on, if it is still there and unchanged."""
        if (data := self.training) is None:
            return None
        fold = (
            member.settings["data"].get("init_args", {}).get("fold")
            if self.run.kind or data.fold
            else None
        )
        data.fold = fold and (int(fold[0]), int(fold[1]))
        try:
            data.restore_from(member.chosen)
        except UserError:
            is_reported_on = data is self.data and (data.fold or not data.has_test_labels)
            if is_reported_on:
                raise
            return None
        return data
