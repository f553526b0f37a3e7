"""A search on validation data, whose state is on disk after every trial."""

import json
import math
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import optuna
from lightning.pytorch import Callback, Trainer
from optuna.trial import TrialState

from mnist_lit.core.bars import tqdm
from mnist_lit.core.errors import UserError, require
from mnist_lit.core.output import write_whole
from mnist_lit.data.base import ImageDataModule
from mnist_lit.report.tables import csv_text
from mnist_lit.runs import folder, search_space
from mnist_lit.runs.members import Member, how_many_at_once, train_together
from mnist_lit.runs.recording import validation_score
from mnist_lit.runs.settings import Settings
from mnist_lit.runs.stored_settings import changed_to, flatten

_STATES = {
    "finished": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.PRUNED,
}
_VALIDATION_SHARE = 0.1


@dataclass
class Search:
    settings: dict[str, Any]  # Of the starting point.
    space: search_space.Space
    most_trials: int | None
    most_minutes: float | None
    prunes: bool
    trials: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    fingerprint: str = ""
    validation_rows: int = 0
    format: int = 1

    @classmethod
    def read(cls, home: Path) -> Self:
        try:
            search = cls(**json.loads((home / folder.SEARCH).read_bytes()))
        except FileNotFoundError:
            raise UserError(f"{home} is no search: it holds no {folder.SEARCH}.") from None
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{home / folder.SEARCH} is damaged, or from a newer mnist-lit."
            ) from error
        return search

    def write(self, home: Path) -> None:
        write_whole(home / folder.SEARCH, json.dumps(asdict(self)))
        columns: dict[str, Any] = {
            key: [_cell(t[key]) for t in self.trials]
            for key in ("trial", "state", "score", "loss", "epochs", "seconds")
        }
        columns |= {
            name: [_cell(trial["settings"][name]) for trial in self.trials] for name in self.space
        }
        write_whole(home / folder.TRIALS, csv_text(columns))

    @property
    def winner(self) -> dict[str, Any]:
        finished = [trial for trial in self.trials if trial["state"] == "finished"]
        failure = next((trial["error"] for trial in self.trials if trial["error"]), "")
        require(bool(finished), f"no trial finished. {failure}")
        return max(finished, key=lambda trial: (trial["score"], -trial["loss"]))

    @property
    def is_over(self) -> bool:
        is_timed_out = self.most_minutes is not None and self.seconds >= 60 * self.most_minutes
        return len(self.trials) >= (self.most_trials or math.inf) or (
            is_timed_out and bool(self.trials)
        )

    def verdict(self) -> str:
        first, best = self.trials[0], self.winner
        opening = f"Of {len(self.trials)} trials, number {best['trial']} won, with {best['score']:.2%} on validation data"
        if best is first:
            return f"{opening}. That is the starting point: the search found no gain."
        if first["state"] != "finished":
            return f"{opening}. The starting point failed."
        noise = 1.96 * math.sqrt(
            sum(t["score"] * (1 - t["score"]) for t in (first, best)) / self.validation_rows
        )
        judgement = "within" if best["score"] - first["score"] <= noise else "beyond"
        return (
            f"{opening} against the starting point's {first['score']:.2%}. The gain is {judgement} "
            f"the noise of {self.validation_rows:,} rows, which is {100 * noise:.2f} points."
        )

    def run(self, settings: Settings, data: ImageDataModule, home: Path) -> None:
        start, data.hides_test = search_space.starting_point(flatten(settings.values)), True
        kinds, study = (
            search_space.distributions(self.space, start),
            self._study(settings.values, start),
        )
        fixed = {
            "data.val_fraction": start["data.val_fraction"] or _VALIDATION_SHARE,
            "data.test_each_epoch": False,
            "trainer.num_sanity_val_steps": 0,
        }
        clock, at_once, lock = (
            time.perf_counter() - self.seconds,
            how_many_at_once(settings),
            threading.Lock(),
        )

        def is_late() -> bool:
            return (
                self.most_minutes is not None
                and time.perf_counter() - clock > 60 * self.most_minutes
            )

        def train(member: Member) -> None:
            watch = watches[member]
            entry = watch.train(member)
            with lock:
                self.seconds = time.perf_counter() - clock
                if entry is not None:
                    self.trials = sorted([*self.trials, entry], key=lambda trial: trial["trial"])
                    self.write(home)

        with tqdm(
            total=self.most_trials,
            initial=len(self.trials),
            desc="Searching",
            unit="trial",
            leave=False,
        ) as bar:
            while not self.is_over:
                watches, done = dict[Member, _Watch](), {trial["trial"] for trial in self.trials}
                numbers = [n for n in range(len(done) + at_once) if n not in done]
                for number in numbers[: min(at_once, (self.most_trials or 10**9) - len(done))]:
                    trial = study.ask(kinds) if number else None
                    chosen = (
                        search_space.as_settings(self.space, trial.params)
                        if trial
                        else {n: start[n] for n in self.space}
                    )
                    watch = _Watch(number, trial if self.prunes else None, chosen, is_late)
                    member = Member(
                        settings,
                        changed_to(settings.values, fixed | chosen),
                        data,
                        callbacks=[watch],
                    )
                    watches[member], watch.asked = watch, trial
                    self._check_data(member.data)
                self.write(home)
                train_together(list(watches), train)
                for watch in watches.values():
                    if watch.asked:
                        study.tell(watch.asked, state=TrialState.FAIL)  # It is added whole below.
                for entry in self.trials:
                    if entry["trial"] not in done:
                        self._tell(study, kinds, entry)
                bar.update(len(self.trials) - bar.n)
                if any(trial["state"] == "finished" for trial in self.trials):
                    bar.set_postfix_str(f"best {self.winner['score']:.2%}", refresh=False)
        data.hides_test = False

    def _check_data(self, data: ImageDataModule) -> None:
        self.validation_rows, fingerprint = len(data.split("val")), data.state_dict()["fingerprint"]
        require(self.validation_rows > 0, "there are too few rows to hold any out for validation.")
        require(
            self.fingerprint in ("", fingerprint),
            "the training data has changed since the search began. Start a new one.",
        )
        self.fingerprint = fingerprint

    def _study(self, values: dict[str, Any], start: dict[str, Any]) -> optuna.Study:
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(
                seed=(int(values["seed_everything"]) + len(self.trials)) % 2**32
            ),
            # A high rate looks bad until it has come down, so only the worst quarter goes, and late.
            pruner=optuna.pruners.PercentilePruner(75, n_startup_trials=4, n_warmup_steps=3),
        )
        for entry in self.trials:
            self._tell(study, search_space.distributions(self.space, start), entry)
        return study

    def _tell(self, study: optuna.Study, kinds: dict[str, Any], entry: dict[str, Any]) -> None:
        if (parameters := search_space.as_parameters(self.space, entry["settings"])) is not None:
            study.add_trial(
                optuna.trial.create_trial(
                    state=_STATES[entry["state"]],
                    value=entry["score"] if entry["state"] == "finished" else None,
                    params=parameters,
                    distributions=kinds,
                    intermediate_values={
                        int(tenth): score for tenth, score in entry["curve"].items()
                    },
                )
            )


class _Watch(Callback):
    """Follow one trial, and end it if it is behind the others or out of time."""

    def __init__(
        self,
        number: int,
        judge: optuna.Trial | None,
        settings: dict[str, Any],
        is_late: Callable[[], bool],
    ) -> None:
        self.number, self.judge, self.settings, self.is_late = number, judge, settings, is_late
        self.asked: optuna.Trial | None = None
        self.state, self.curve = "finished", dict[str, float]()

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        tenth = int(10 * trainer.global_step / trainer.estimated_stepping_batches)
        if tenth < 10 and str(tenth) not in self.curve:
            self.curve[str(tenth)] = score = validation_score(pl_module.history.validation)
            if self.judge:
                self.judge.report(score, tenth)
                if self.judge.should_prune():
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
        except UserError as failure:
            if "diverged" not in str(failure):
                raise
            self.state, error = "failed", str(failure)
        figures = history.validation if not error else {}
        return (
            None
            if self.state == "late"
            else {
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
        )


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
