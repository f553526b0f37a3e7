"""Train the models of one run, whether one, seeds or folds, and report on them."""

import json
import sys
from collections.abc import Collection
from itertools import cycle
from pathlib import Path
from typing import Any

from mnist_lit.config import resuming
from mnist_lit.config.config import Config
from mnist_lit.config.recipe import blended_head
from mnist_lit.core.bars import tqdm
from mnist_lit.core.errors import require
from mnist_lit.core.output import write_whole
from mnist_lit.core.text import note
from mnist_lit.data.base import ImageDataModule
from mnist_lit.models.checkpoint import KEY, calibration_of, load_calibration
from mnist_lit.report import REPORT
from mnist_lit.report.document import Report, combined
from mnist_lit.report.schema import Metadata
from mnist_lit.runs import folder
from mnist_lit.runs.checkpoints import write_checkpoint
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import differences, flatten
from mnist_lit.runs.status import RUN_KEY, Status
from mnist_lit.training.calibration import calibrate, ensemble_temperature, fit_familiarity
from mnist_lit.training.callbacks import BackboneCopy, BestAndLast, RunState
from mnist_lit.training.evaluation import evaluate, publish, settings_metadata, weights_metadata
from mnist_lit.training.fine_tuning import trained_on
from mnist_lit.training.job import Job, jobs_at_once, train_jobs
from mnist_lit.training.process import is_first_process, say_how_to_resume
from mnist_lit.training.progress import EpochLines, describe


def fit_run(
    config: Config,
    data: ImageDataModule,
    run_dir: Path,
    stored: Run | None = None,
    changed: Collection[str] = (),
    search: tuple[Metadata, str] | None = None,
) -> Run:
    """`stored` is the run to resume, with the settings that `changed`. `search` is from `tune`."""
    kind, configs = _job_configs(config, data)
    if stored and stored.first.last_path:  # Further seeds get the split of the first.
        data.restore_from(stored.first.last)
    if config.folds:
        require(
            "data.fold" in config.flat and not config.request.data_module,
            "--folds needs data that it can divide, and this data module does that itself.",
        )
        data.dataset.check_folds(config.folds, data.groups)
    at_once = jobs_at_once(config, len(configs))
    jobs = (
        _FitJob(
            own, data, run_dir, f"{kind}_{n}" if kind else "", config, stored, changed, at_once == 1
        )
        for n, own in configs.items()
    )
    has_bar = at_once > 1 and config["trainer.enable_progress_bar"] is not False
    reports, has_trained = list[Report](), False
    try:
        for job in train_jobs(jobs, at_once, "Training" if has_bar else None, len(configs)):
            reports.append(job.report())
            has_trained |= job.is_recalibrated
            if kind and job.run_dir and is_first_process():
                publish(reports[-1], job.run_dir)
                tqdm.write(
                    f"{job.name.capitalize()} is done ({len(reports)} of {len(configs)}).",
                    sys.stderr,
                )
    except KeyboardInterrupt:
        if (run_dir / folder.CONFIG).exists():
            say_how_to_resume("fit", run_dir)
        raise

    report = reports[0]
    if kind:
        report = combined(
            f"{kind}s",
            dict(zip(configs, reports, strict=True)),
            settings_metadata(config.settings, run_dir),
        )
    if kind == "seed" and len(reports) > 1 and (validation := report.evaluations.get("validation")):
        is_stored = (
            stored and not has_trained and (run_dir / REPORT).exists()
        )  # Then it keeps its answers.
        temperature = (
            Run(run_dir).ensemble_temperature if is_stored else ensemble_temperature(validation)
        )
        report = report.sharpened(temperature)
        if is_first_process() and not is_stored:
            write_whole(run_dir / folder.ENSEMBLE, json.dumps({"temperature": temperature}))
    if backbone := config.flat.get("blend"):
        report.notes.append(f"Every other seed, from the first, is an MLP on {backbone}.")
    if search:
        report.metadata.update(search[0])
        report.notes.append(search[1])
    if is_first_process() and (written := publish(report, run_dir)) != run_dir:
        note(f"The test images are not those of the run's own report, so this one is in {written}.")
    return Run(run_dir if run_dir.exists() else Path(), config.request.model)


def _job_configs(config: Config, data: ImageDataModule) -> tuple[str, dict[int, Config]]:
    """ "seed", "fold" or "", and each model's Config by its number."""
    if seeds := config.seeds:
        numbers = range(config["seed_everything"], config["seed_everything"] + seeds)
        kinds = [blended_head(data, config), config] if "blend" in config.flat else [config]
        return "seed", {
            n: own.updated({"seed_everything": n, "seeds": None, "blend": None})
            for n, own in zip(numbers, cycle(kinds))
        }
    if folds := config.folds:
        return "fold", {
            n: config.updated({"data.fold": [n, folds], "folds": None}) for n in range(folds)
        }
    return "", {0: config}


class _FitJob(Job):
    """A job that fills a folder, and that may have been trained already."""

    def __init__(
        self,
        config: Config,
        data: ImageDataModule,
        parent: Path,
        name: str,
        parent_config: Config,
        stored: Run | None,
        changed: Collection[str],
        is_alone: bool,
    ) -> None:
        run_dir, self.name = parent / name, name.replace("_", " ")
        if stored and stored.path.is_dir():  # A model may not have reached its first checkpoint.
            stored = Run(run_dir) if (run_dir / folder.LAST).exists() else None
        self.state = RunState(
            config.settings, {parent: parent_config.settings, run_dir: config.settings}
        )
        lines = EpochLines("" if is_alone else f"{self.name}  ")
        callbacks = [
            self.state,
            lines,
            BackboneCopy(parent),
            BestAndLast(run_dir, [run_dir, parent]),
        ]
        super().__init__(config, data, run_dir, callbacks, stored, has_bar=is_alone)
        self.has_work = stored is None or self._goes_on(stored, set(changed))
        if self.has_work and is_first_process():
            data.dataset.cached("described", lambda: describe(self.model, self.data, self.trainer))

    def train(self) -> None:
        if self.has_work:
            super().train()

    def report(self) -> Report:
        model, broadcast = self.model, self.trainer.strategy.broadcast
        status = self.state.status or (self.stored and Status.of(self.stored.last))
        unfinished_reason = status.unfinished_reason(self.config.settings) if status else None
        # Only the first process is sure to see the run folder.
        run = (
            Run(self.run_dir)
            if self.run_dir and self.run_dir.exists() and is_first_process()
            else None
        )
        metadata: Metadata = {
            "weights": "final",
            **settings_metadata(self.config.settings, self.run_dir),
        }
        if saved := broadcast(run and run.last_path and (run.chosen, run.chosen_path)):
            model.load_state_dict(saved[0]["state_dict"])
            load_calibration(model, saved[0][KEY])
            metadata |= weights_metadata(*saved) if saved[1].name == folder.BEST.name else {}
        validation_logits = None
        self.is_recalibrated = self.has_work or model.temperature is None
        if self.is_recalibrated:
            validation_logits = calibrate(model, self.data)
            fit_familiarity(model, self.data)
            load_calibration(model, calibration := broadcast(calibration_of(model)))
            if run and saved:
                _stamp(
                    run,
                    calibration,
                    {"finished": unfinished_reason is None, "trained_on": trained_on(self.data)},
                )
        return evaluate(
            self.trainer,
            model,
            self.data,
            self.data,
            metadata,
            unfinished_reason,
            validation_logits,
        )

    def _goes_on(self, stored: Run, changed: set[str]) -> bool:
        # A seed that an earlier extension never reached still has its old limits.
        limits = {f"trainer.{name}" for name in ("max_epochs", "max_steps", "max_time")}
        changed |= limits & set(differences(flatten(stored.settings), self.config.flat))
        if not resuming.has_nothing_to_do(stored, self.config.settings, changed):
            return True
        self.model.load_state_dict(stored.last["state_dict"])
        if is_first_process() and stored.finished:
            note("The run is already finished. A higher --trainer.max_epochs extends it.")
        elif is_first_process():
            note("The run has used up its time. A higher --trainer.max_time lets it go on.")
        return False


def _stamp(run: Run, calibration: dict[str, Any], status: dict[str, Any]) -> None:
    """Add what is known only after training to the checkpoints that hold the chosen weights."""
    for path, checkpoint in {run.chosen_path: run.chosen, run.last_path: run.last}.items():
        if path and checkpoint["global_step"] == run.chosen["global_step"]:
            checkpoint[KEY] |= calibration
            checkpoint[RUN_KEY] |= status
            write_checkpoint(path, checkpoint)
