"""`mnist_lit.test`: a run's report again, or on other data."""

import os
import re
from itertools import takewhile
from pathlib import Path
from typing import Any

from mnist_lit.core.errors import UserError, require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.files_module import FilesDataModule
from mnist_lit.models import saved_state
from mnist_lit.report.document import Report, combined
from mnist_lit.runs import folder, trust
from mnist_lit.runs.evaluation import evaluate, publish, settings_facts, weights_fact, write_report
from mnist_lit.runs.homes import is_first_process
from mnist_lit.runs.loading import Ensemble, load_model
from mnist_lit.runs.process_state import borrowed_process
from mnist_lit.runs.progress_made import unfinished
from mnist_lit.runs.request import Request, is_flag
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import Settings, Source
from mnist_lit.runs.trainer import make_trainer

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
    is_object = not isinstance(data, str | os.PathLike | dict | None)
    if isinstance(data, dict):
        options["data"] = data
    elif data is not None:
        options["data.test"] = None if is_object else data
    request = Request.of(arguments[len(paths) :], None, None, options)
    for name in request.stated:
        require(
            bool(_OPTIONS.fullmatch(name)),
            f"--{name} has no meaning for `test`. See `mnist-lit test --help`.",
        )

    with borrowed_process():
        tests = [_Test(run, request, data if is_object else None) for run in runs]
        # It refuses a mismatch.
        Ensemble([model for one in tests for model in one.models.values()])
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
        home = runs[0].home
        if len(runs) == 1 and not request.stated and home == runs[0].path:
            try:
                with folder.writing(home):
                    return Run(publish(report, home))
            except folder.InUse:
                pass  # It is still training, and will write its own report.
        return Run(write_report(report, folder.claim(home or Path(folder.LOGS), "test")))


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it where it is imported.


class _Test:
    def __init__(self, run: Run, request: Request, test_data: Any) -> None:
        self.run, self.models = run, {n: load_model(member) for n, member in run.members.items()}
        stated = request.stated
        self.is_other_data = any(name.startswith("data") for name in stated)
        stored = {"data": run.first.settings.get("data")}
        is_trusted = not trust.untrusted(stored)
        require(
            is_trusted or bool(stated & {"data", "data.test"}),
            "the checkpoint names no data module of this package. Name the data, as with "
            "--data.test=FILE or --data=MNISTDataModule.",
        )
        base: list[Source] = [trust.vetted(stored, "")] if is_trusted else []
        self.own = Settings(base, Request()) if is_trusted and self.is_other_data else None
        if "data.test" in stated:
            # A scale, a file of labels or a place among unnamed columns says nothing of this file.
            has_header = bool(next(iter(self.models.values())).image_format.arrangement.columns)
            cleared = ["pixel_range", "test_labels", "labels", "fold", "files", "labels_from"]
            cleared += [] if has_header else ["label_column"]
            base += [{"data": "FilesDataModule"}, {"data": {"init_args": dict.fromkeys(cleared)}}]
        self.settings = Settings(base, request)
        _, self.data, given = self.settings.build()
        self.trainer = make_trainer(self.settings, given, None)
        if isinstance(self.data, FilesDataModule) and "data.test" in stated:
            if test_data is not None:
                self.data.sources["test"] = test_data
            files = self.data.label_files
            files["test"] = files["test"] or files["train"]  # Here --data.labels can mean no other.
        self.training = self.own.build()[1] if self.own else self.data if is_trusted else None

    def report(self) -> Report:
        run, reports = self.run, {n: self._report(n) for n in self.models}
        if not run.kind or run.first is run:
            return reports[0]
        kind = run.kind if run.kind == "seeds" or not self.is_other_data else "runs"
        report = combined(
            kind, reports, {**settings_facts(run.settings, run.home), "finished": run.finished}
        )
        if run.shortfall:
            report.notes.insert(0, unfinished(run.shortfall))
        return report

    def _report(self, n: int) -> Report:
        member, model = self.run.members[n], self.models[n]
        self.data.remembered = model.image_format
        training = self._training_data(member)
        if self.is_other_data and not self.data.has_test_labels:
            images = self.data.test_images
            layout = f" {images.path} has none ({images.layout})." if images else ""
            raise UserError(f"name labelled test data, as with --data.test=FILE.{layout}")
        model.history.epochs = saved_state.ours(member.last)["history"]  # It has the whole history.
        facts = weights_fact(member.chosen, member.chosen_path) | settings_facts(
            member.settings, member.home
        )
        return evaluate(self.trainer, model, self.data, training, facts, member.shortfall)

    def _training_data(self, member: Run) -> ImageDataModule | None:
        """The data that a model was trained on, if it is still there and unchanged."""
        if (data := self.training) is None:
            return None
        fold = member.settings["data"].get("init_args", {}).get("fold")
        data.fold = fold and (int(fold[0]), int(fold[1]))
        try:
            data.restore_from(member.chosen)
        except UserError:
            is_reported_on = data is self.data and (data.fold or not data.has_test_labels)
            if is_reported_on:
                raise
            return None
        return data
