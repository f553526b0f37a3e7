"""Train the models of one run, whether one, seeds or folds, and report on them."""

import sys
from pathlib import Path
from typing import Any

from mnist_lit.core.bars import tqdm
from mnist_lit.core.text import note
from mnist_lit.data.base import ImageDataModule
from mnist_lit.models import saved_state
from mnist_lit.models.calibration import calibrate
from mnist_lit.report.document import Report, combined
from mnist_lit.runs import folder, resuming
from mnist_lit.runs.checkpoints import write_checkpoint
from mnist_lit.runs.evaluation import evaluate, publish, settings_facts, weights_fact
from mnist_lit.runs.homes import is_first_process, say_how_to_go_on
from mnist_lit.runs.members import Member, how_many_at_once, train_together, waves
from mnist_lit.runs.progress import Lines, describe
from mnist_lit.runs.progress_made import RUN_KEY, ProgressMade
from mnist_lit.runs.recording import BestAndLast, Record
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import Settings
from mnist_lit.runs.stored_settings import changed_to, differences, flatten


class FitJob:
    def __init__(
        self,
        settings: Settings,
        data: ImageDataModule,
        home: Path,
        stored: Run | None = None,
        changed: set[str] | None = None,
    ) -> None:
        self.settings, self.data, self.home = settings, data, home
        self.values = values = settings.values
        self.stored, self.changed = stored, changed or set()
        self.kind = "seeds" if values["seeds"] else "folds" if values["folds"] else None
        self.facts: dict[str, Any] = {}  # More for the report.
        self.notes: list[str] = []
        self._records: dict[Member, Record] = {}

    def run(self) -> Run:
        try:
            reports = self._train_all()
        except KeyboardInterrupt:
            if (self.home / folder.CONFIG).exists():
                say_how_to_go_on("fit", self.home)
            raise
        facts = settings_facts(self.values, self.home)
        report = combined(self.kind, reports, facts) if self.kind else reports[0]
        report.facts.update(self.facts)
        report.notes.extend(self.notes)
        written = publish(report, self.home) if is_first_process() else self.home
        if written != self.home:
            note(
                f"The test rows are not those of the run's own report, so this one is in {written}."
            )
        return Run(self.home if self.home.exists() else Path(), self.settings.request.model)

    def _train_all(self) -> dict[int, Report]:
        plans, reports = self._plans(), dict[int, Report]()
        if self.stored and self.stored.first is not self.stored:
            self.data.restore_from(
                self.stored.first.last
            )  # New seeds get the split of the old ones.
        if self.kind == "folds":
            self.data.check_folds(len(plans))
        at_once = min(len(plans), how_many_at_once(self.settings))
        is_hidden = at_once == 1 or self.values["trainer"]["enable_progress_bar"] is False
        for numbers in waves(list(plans), at_once, "Training", is_hidden):
            wave = {n: self._member(n, plans[n], has_company=at_once > 1) for n in numbers}
            to_train = [member for member in wave.values() if self._has_work(member)]
            if to_train and not reports and is_first_process():
                describe(to_train[0].model, to_train[0].data, to_train[0].trainer)
            train_together(to_train)
            for n, member in wave.items():
                reports[n] = self._report(member, has_trained=member in to_train)
                if self.kind and member.path and is_first_process():
                    publish(reports[n], member.path)
                    name = f"{self.kind[:-1].capitalize()} {n}"
                    tqdm.write(f"{name} is done ({len(reports)} of {len(plans)}).", sys.stderr)
        return reports

    def _plans(self) -> dict[int, dict[str, Any]]:
        """The settings of each model, by its seed or its fold."""
        values, first = self.values, self.values["seed_everything"]
        if self.kind == "seeds":
            return {
                n: changed_to(values, {"seed_everything": n, "seeds": None})
                for n in range(first, first + values["seeds"])
            }
        if self.kind == "folds":
            count = values["folds"]
            return {
                n: changed_to(values, {"data.fold": [n, count], "folds": None})
                for n in range(count)
            }
        return {0: values}

    def _member(self, n: int, values: dict[str, Any], has_company: bool) -> Member:
        path = self.home / f"{self.kind[:-1]}_{n}" if self.kind else self.home
        stored = self.stored
        if stored and stored.path.is_dir():  # A model may not have reached its first checkpoint.
            stored = Run(path) if (path / folder.LAST).exists() else None
        record = Record(values, {self.home: self.values, path: values})
        lines = Lines(f"{path.name.replace('_', ' ')}  " if has_company else "")
        callbacks = [record, lines, BestAndLast(path, [path, self.home])]
        member = Member(self.settings, values, self.data, path, callbacks, stored, not has_company)
        self._records[member] = record
        return member

    def _has_work(self, member: Member) -> bool:
        if member.stored is None:
            return True
        # A seed that an earlier extension never reached still has its old limits.
        limits = {f"trainer.{name}" for name in ("max_epochs", "max_steps", "max_time")}
        behind = limits & set(differences(flatten(member.stored.settings), flatten(member.values)))
        if not resuming.has_nothing_to_do(member.stored, member.values, self.changed | behind):
            return True
        member.model.load_state_dict(member.stored.last["state_dict"])
        if is_first_process() and member.stored.finished:
            note("The run is already finished. A higher --trainer.max_epochs extends it.")
        elif is_first_process():
            note("The run has used up its time. A higher --trainer.max_time lets it go on.")
        return False

    def _report(self, member: Member, has_trained: bool) -> Report:
        model, trainer, record = member.model, member.trainer, self._records.pop(member)
        progress = record.progress or (member.stored and ProgressMade.of(member.stored.last))
        shortfall = progress.shortfall(member.values) if progress else None
        # Only the first process is sure to see the run folder.
        path = member.path if is_first_process() else None
        run = Run(path) if path and path.exists() else None
        saved = run and run.last_path and (run.chosen, run.chosen_path)
        facts = {"weights": "final", **settings_facts(member.values, member.path)}
        if saved := trainer.strategy.broadcast(saved):
            model.load_state_dict(saved[0]["state_dict"])
            model.temperature = saved_state.ours(saved[0])["temperature"]
            facts |= weights_fact(*saved) if saved[1].name == folder.BEST.name else {}
        if has_trained or model.temperature is None:
            calibrate(model, member.data)
            model.temperature = trainer.strategy.broadcast(model.temperature)
            if run and saved:
                _stamp(run, model.temperature, shortfall is None)
        return evaluate(trainer, model, member.data, member.data, facts, shortfall)


def _stamp(run: Run, temperature: float | None, is_finished: bool) -> None:
    """Add what is known only after training to the checkpoints that hold the chosen weights."""
    for path, checkpoint in {run.chosen_path: run.chosen, run.last_path: run.last}.items():
        if path and checkpoint["global_step"] == run.chosen["global_step"]:
            checkpoint[saved_state.KEY]["temperature"] = temperature
            checkpoint[RUN_KEY]["finished"] = is_finished
            write_checkpoint(path, checkpoint)
