"""Run a search's trials. They see validation data, and never the test split."""

import math
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import optuna
from lightning.pytorch import Callback, Trainer
from optuna.trial import TrialState

from mnist_lit.core.bars import tqdm
from mnist_lit.core.errors import Diverged, require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.runs import search_space
from mnist_lit.runs.members import Member, how_many_at_once, train_together
from mnist_lit.runs.recording import validation_score
from mnist_lit.runs.search import Search
from mnist_lit.runs.settings import Settings
from mnist_lit.runs.stored_settings import changed_to, flatten

_VALIDATION_SHARE = 0.1


class Trials:
    def __init__(
        self, search: Search, settings: Settings, data: ImageDataModule, home: Path
    ) -> None:
        self.search, self.settings, self.data, self.home = search, settings, data, home
        self.start = search_space.starting_point(flatten(settings.values))
        self.kinds = search_space.distributions(search.space, self.start)
        seed = (int(settings.values["seed_everything"]) + len(search.trials)) % 2**32
        self.study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seed),
            # A high rate looks bad until it has come down, so only the worst quarter goes.
            pruner=optuna.pruners.PercentilePruner(75, n_startup_trials=4, n_warmup_steps=3),
        )
        self._clock = time.perf_counter() - search.seconds
        self._lock = threading.Lock()
        self._watches: dict[Member, _Watch] = {}

    def run(self) -> None:
        search, at_once = self.search, how_many_at_once(self.settings)
        bar = tqdm(total=search.most_trials, desc="Searching", unit="trial", leave=False)
        told = set[int]()
        with bar, self.data.hiding_test():
            while not search.is_over:
                for entry in search.trials:
                    if entry["trial"] not in told:
                        told.add(entry["trial"])
                        self._tell(entry)
                bar.update(len(told) - bar.n)
                count = min(at_once, (search.most_trials or sys.maxsize) - len(told))
                numbers = [n for n in range(len(told) + count) if n not in told][:count]
                members = list(map(self._member, numbers))
                search.write(self.home)
                train_together(members, self._train)

    def _member(self, number: int) -> Member:
        """Trial 0 is the starting point."""
        space, trial = self.search.space, self.study.ask(self.kinds) if number else None
        chosen = (
            search_space.as_settings(space, trial.params)
            if trial
            else {name: self.start[name] for name in space}
        )
        fixed = {
            "data.val_fraction": self.start["data.val_fraction"] or _VALIDATION_SHARE,
            "data.test_each_epoch": False,
            "trainer.num_sanity_val_steps": 0,
        }
        watch = _Watch(number, trial, self.search.prunes, chosen, self._is_late)
        values = changed_to(self.settings.values, fixed | chosen)
        member = Member(self.settings, values, self.data, callbacks=[watch])
        self._watches[member] = watch
        self._check(member.data)
        return member

    def _train(self, member: Member) -> None:
        watch, search = self._watches.pop(member), self.search
        entry = watch.train(member)
        with self._lock:
            if watch.trial:  # `_tell` adds it whole, as it does after a resume.
                self.study.tell(watch.trial, state=TrialState.FAIL)
            search.seconds = time.perf_counter() - self._clock
            if entry is not None:
                search.trials = sorted([*search.trials, entry], key=lambda trial: trial["trial"])
            search.write(self.home)

    def _is_late(self) -> bool:
        return time.perf_counter() - self._clock > 60 * (self.search.most_minutes or math.inf)

    def _check(self, data: ImageDataModule) -> None:
        search, fingerprint = self.search, data.state_dict()["fingerprint"]
        require(
            len(data.split("val")) > 0, "there are too few rows to hold any out for validation."
        )
        require(
            search.fingerprint in ("", fingerprint),
            "the training data has changed since the search began. Start a new one.",
        )
        search.fingerprint, search.validation_rows = fingerprint, len(data.split("val"))

    def _tell(self, entry: dict[str, Any]) -> None:
        parameters = search_space.as_parameters(self.search.space, entry["settings"])
        if parameters is not None:
            is_finished = entry["state"] == "finished"
            trial = optuna.trial.create_trial(
                state=TrialState.COMPLETE if is_finished else TrialState.PRUNED,
                value=entry["score"] if is_finished else None,
                params=parameters,
                distributions=self.kinds,
                intermediate_values={int(tenth): score for tenth, score in entry["curve"].items()},
            )
            self.study.add_trial(trial)


class _Watch(Callback):
    """Follow one trial, and end it if it is behind the others or out of time."""

    def __init__(
        self,
        number: int,
        trial: optuna.Trial | None,
        prunes: bool,
        settings: dict[str, Any],
        is_late: Callable[[], bool],
    ) -> None:
        self.number, self.trial, self.settings, self.is_late = number, trial, settings, is_late
        self.prunes = prunes
        self.state, self.curve = "finished", dict[str, float]()

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        tenth = int(10 * trainer.global_step / trainer.estimated_stepping_batches)
        if tenth < 10 and str(tenth) not in self.curve:
            self.curve[str(tenth)] = score = validation_score(pl_module.history.validation)
            if self.trial and self.prunes:
                self.trial.report(score, tenth)
                if self.trial.should_prune():
                    self.state, trainer.should_stop = "pruned", True

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        is_last = trainer.global_step >= trainer.estimated_stepping_batches
        if self.number and self.state == "finished" and self.is_late() and not is_last:
            self.state, trainer.should_stop = "late", True

    def train(self, member: Member) -> dict[str, Any] | None:
        """The trial's entry, or None if time ran out."""
        history, began, error = member.model.history, time.perf_counter(), None
        try:
            member.train()
            if history.validated_at != member.trainer.global_step:
                history.validate_now(member.model, member.data.split("val"))
        except Diverged as failure:
            self.state, error = "failed", str(failure)
        if self.state == "late":
            return None
        figures = history.validation if not error else {}
        return {
            "trial": self.number,
            "state": self.state,
            "score": validation_score(figures) if figures else None,
            "loss": figures.get("val_loss"),
            "epochs": len(history.epochs),
            "seconds": time.perf_counter() - began,
            "settings": self.settings,
            "curve": self.curve,
            "error": error,
        }
