"""A search's trials, in an Optuna study. They see validation data, and never the test split."""

import json
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any, Self

import optuna
from lightning.pytorch import Callback, Trainer
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from mnist_lit.config.config import Config
from mnist_lit.core.cores import usable_cores
from mnist_lit.core.errors import Diverged, UserError, require
from mnist_lit.core.output import write_whole
from mnist_lit.data.base import ImageDataModule
from mnist_lit.report.tables import csv_text
from mnist_lit.runs import folder
from mnist_lit.runs.settings import Settings
from mnist_lit.training import search_space
from mnist_lit.training.callbacks import effective_size, validation_score
from mnist_lit.training.job import Job, jobs_at_once, train_jobs

Result = dict[str, Any]  # A trial's row of trials.csv and of the report.
_VALIDATION_SHARE = 0.1
_ROUNDS = 10  # At least. Trials that run together cannot learn from each other, or be pruned.
_STATES = {
    "finished": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.PRUNED,
}


@dataclass
class Search:
    """search.json: what is searched, and how long. The trials are in Optuna's journal beside it."""

    settings: Settings  # Of the starting point.
    space: search_space.Space
    most_trials: int | None
    most_minutes: float | None
    prunes: bool
    seconds: float = 0.0
    fingerprint: str = ""
    validation_rows: int = 0
    trials: list[Result] | None = None  # Format 1 kept them here.
    format: int = 2
    finds_related: bool = True  # Format 1's split kept only exact copies together.

    @classmethod
    def read(cls, run_dir: Path) -> Self:
        try:
            return cls(**json.loads((run_dir / folder.SEARCH).read_bytes()))
        except FileNotFoundError:
            raise UserError(f"{run_dir} is no search: it holds no {folder.SEARCH}.") from None
        except (ValueError, TypeError) as error:
            raise UserError(
                f"{run_dir / folder.SEARCH} is damaged, or from a newer mnist-lit."
            ) from error


class Study:
    def __init__(
        self, search: Search, config: Config, data: ImageDataModule, run_dir: Path
    ) -> None:
        self.search, self.config, self.data, self.run_dir = search, config, data, run_dir
        self._start = search_space.starting_point(config)
        self._distributions = search_space.distributions(search.space, self._start)
        self._clock = time.perf_counter() - search.seconds
        self._study = optuna.create_study(
            storage=_storage(run_dir / folder.JOURNAL),
            study_name="search",
            load_if_exists=True,
            direction="maximize",
            # A high rate looks bad until it has come down, so only the worst quarter goes.
            pruner=optuna.pruners.PercentilePruner(75, n_startup_trials=4, n_warmup_steps=3),
        )
        search.finds_related &= search.trials is None
        if not search.finds_related:
            data.group_only_copies()
        for result in (search.trials or [])[len(self.results) :]:
            self._add(result)
        search.trials, search.format = None, Search.format
        seed = (int(config["seed_everything"]) + len(self._study.trials)) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)

    @property
    def results(self) -> list[Result]:
        """Without the trials that an interruption or the time limit cut short."""
        trials = self._study.get_trials(deepcopy=False)
        done = [trial.user_attrs["result"] for trial in trials if "result" in trial.user_attrs]
        return [{**result, "trial": n} for n, result in enumerate(done)]

    @property
    def winner(self) -> Result:
        finished = [result for result in self.results if result["state"] == "finished"]
        failure = next((result["error"] for result in self.results if result["error"]), "")
        require(bool(finished), f"no trial finished. {failure}")
        return max(finished, key=lambda result: (result["score"], -result["loss"]))

    @property
    def is_late(self) -> bool:
        return time.perf_counter() - self._clock > 60 * (self.search.most_minutes or math.inf)

    @property
    def trials_left(self) -> float:
        done = len(self.results)
        return 0 if done and self.is_late else (self.search.most_trials or math.inf) - done

    def run(self) -> None:
        total = None if math.isinf(self.trials_left) else int(self.trials_left)
        most = min(usable_cores(), max(2, (self.search.most_trials or 0) // _ROUNDS))
        at_once = jobs_at_once(self.config, most)
        for job in train_jobs(self._jobs(), at_once, "Searching", total):
            if (result := job.result) is None:
                self._study.tell(job.trial, state=TrialState.FAIL)
            else:
                job.trial.set_user_attr("result", result)
                state = _STATES[result["state"]]
                self._study.tell(
                    job.trial, result["score"] if state == TrialState.COMPLETE else None, state
                )
            self._write()

    def verdict(self) -> str:
        first, best, count = self.results[0], self.winner, self.search.validation_rows
        opening = f"Of {len(self.results)} trials, number {best['trial']} won"
        opening += f", with {best['score']:.2%} on validation data"
        if best["trial"] == 0:
            return f"{opening}. That is the starting point: the search found no gain."
        if first["state"] != "finished":
            return f"{opening}. The starting point failed."
        # The best of many trials gains by luck too, and no mistake in a few images proves little.
        z, size = NormalDist().inv_cdf(1 - 0.025 / (len(self.results) - 1)), self._effective_size()
        shares = [(trial["score"] * size + 2) / (size + 4) for trial in (first, best)]
        noise = z * math.sqrt(sum(share * (1 - share) for share in shares) / size)
        judgement = "within" if best["score"] - first["score"] <= noise else "beyond"
        return (
            f"{opening} against the starting point's {first['score']:.2%}. The gain is {judgement} "
            f"the noise of {count:,} images and this many trials, "
            f"which is {100 * noise:.2f} points."
        )

    def _effective_size(self) -> float:
        data = self.config.updated(self._fixed).build_data()
        data.share_data_of(self.data)
        return effective_size(data.split("val"))

    @property
    def _fixed(self) -> dict[str, Any]:
        return {
            "data.val_fraction": self._start.get("data.val_fraction") or _VALIDATION_SHARE,
            "data.test_each_epoch": False,
            "trainer.num_sanity_val_steps": 0,
        }

    def _jobs(self) -> Iterator["_Trial"]:
        """The first is the starting point, which may lie outside the space."""
        space, left, is_first = self.search.space, self.trials_left, not self.results
        while left > 0 and (is_first or not self.is_late):
            settings = {name: self._start[name] for name in space}
            if is_first and (parameters := search_space.as_parameters(space, settings)):
                self._study.enqueue_trial(parameters)
            trial = self._study.ask(self._distributions if not is_first or parameters else {})
            settings |= search_space.as_settings(space, trial.params)
            job = _Trial(
                self, self.config.updated(self._fixed | settings), trial, settings, is_first
            )
            self._check(job.data)
            yield job
            left, is_first = left - 1, False

    def _check(self, data: ImageDataModule) -> None:
        search, fingerprint, count = (
            self.search,
            data.state_dict()["fingerprint"],
            len(data.split("val")),
        )
        require(count > 0, "there are no validation images to judge the trials by.")
        require(
            search.fingerprint in ("", fingerprint),
            "the training data has changed since the search began. Start a new one.",
        )
        if not search.fingerprint:
            search.fingerprint, search.validation_rows = fingerprint, count
            self._write()

    def _add(self, result: Result) -> None:
        parameters = search_space.as_parameters(self.search.space, result["settings"]) or {}
        state = _STATES[result["state"]]
        trial = optuna.trial.create_trial(
            state=state,
            value=result["score"] if state == TrialState.COMPLETE else None,
            params=parameters,
            distributions=self._distributions if parameters else {},
            user_attrs={"result": result},
        )
        self._study.add_trial(trial)

    def _write(self) -> None:
        self.search.seconds, results = time.perf_counter() - self._clock, self.results
        write_whole(self.run_dir / folder.SEARCH, json.dumps(asdict(self.search)))
        rows = [{**result, **result["settings"]} for result in results]
        names = ("trial", "state", "score", "loss", "epochs", "seconds", *self.search.space)
        write_whole(
            self.run_dir / folder.TRIALS,
            csv_text({n: [_cell(row[n]) for row in rows] for n in names}),
        )


class _Trial(Job, Callback):
    """It ends early if it is behind the others, or out of time."""

    def __init__(
        self,
        study: Study,
        config: Config,
        trial: optuna.Trial,
        settings: dict[str, Any],
        is_first: bool,
    ) -> None:
        self.study, self.trial, self.settings, self.is_first = study, trial, settings, is_first
        self.state, self._reported = "finished", set[int]()
        self.result: Result | None = None
        super().__init__(config, study.data, callbacks=[self])

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        tenth = int(10 * trainer.global_step / trainer.estimated_stepping_batches)
        if tenth < 10 and tenth not in self._reported and pl_module.history.validation:
            self._reported.add(tenth)
            self.trial.report(validation_score(pl_module.history.validation), tenth)
            if self.study.search.prunes and not self.is_first and self.trial.should_prune():
                self.state, trainer.should_stop = "pruned", True

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        is_last = trainer.global_step >= trainer.estimated_stepping_batches
        if self.state == "finished" and self.study.is_late and not (self.is_first or is_last):
            self.state, trainer.should_stop = "late", True

    def train(self) -> None:
        history, began, error = self.model.history, time.perf_counter(), None
        try:
            super().train()
            if history.validated_at != self.trainer.global_step:
                history.validate_now(self.model, self.data.split("val"))
        except Diverged as failure:
            self.state, error = "failed", str(failure)
        if self.state != "late":
            self.result = {
                "state": self.state,
                "score": None if error else validation_score(history.validation),
                "loss": None if error else history.validation["val_loss"],
                "epochs": len(history.epochs),
                "seconds": time.perf_counter() - began,
                "settings": self.settings,
                "error": error,
            }


def _storage(path: Path) -> JournalStorage:
    """The run's lock is held, so a lock file or a half-written line is what a kill left behind."""
    content = path.read_bytes() if path.is_file() else b""
    write_whole(path, content[: content.rfind(b"\n") + 1])
    Path(f"{path}.lock").unlink(missing_ok=True)
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
