"""Train several models on the same data: seeds, folds and trials all go through here."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer

from mnist_lit.core.bars import tqdm
from mnist_lit.core.cores import usable_cores
from mnist_lit.core.errors import require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.engines.denormals import flushing_denormals
from mnist_lit.runs import trust
from mnist_lit.runs.fine_tuning import start_from
from mnist_lit.runs.process_state import lightning_refusals
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import Settings
from mnist_lit.runs.stored_settings import flatten
from mnist_lit.runs.trainer import make_trainer

# A user's own objects may not expect company, and the last two make every step eager.
_SOLO = ("callbacks", "logger", "profiler", "plugins", "gradient_clip_val", "detect_anomaly")


class _Halt(Callback):
    """Signals reach only the main thread. This passes its wish on."""

    def __init__(self) -> None:
        self.is_wanted = threading.Event()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        if self.is_wanted.is_set():
            raise InterruptedError


class Member:
    """One model, with its data and its Trainer."""

    def __init__(
        self,
        settings: Settings,
        values: dict[str, Any],
        shared: ImageDataModule,
        path: Path | None = None,
        callbacks: Sequence[Callback] = (),
        stored: Run | None = None,
        has_bar: bool = False,
    ) -> None:
        """`shared` has read the data, or will. `stored` is the run to go on from."""
        self.values, self.path, self.stored, self.halt = values, path, stored, _Halt()
        self.model, data, given = settings.build(values, path)
        self.data = data.share_with(shared)
        self.trainer: Trainer = make_trainer(
            settings, given, path, [*callbacks, self.halt], has_bar
        )
        if stored is not None:
            self.data.restore_from(stored.last)
            self.model.on_load_checkpoint(stored.last)
        elif values["init_from"]:
            start_from(Run(values["init_from"], settings.request.model), self.model, self.data)
        else:
            self.model.adopt(self.data.training_format)

    def train(self) -> None:
        with lightning_refusals(), flushing_denormals():
            try:
                self.trainer.fit(
                    self.model,
                    datamodule=self.data,
                    ckpt_path=self.stored.last_path if self.stored else None,
                )
            finally:
                self.model.release_engine()
        require(self.trainer.global_step > 0, "the Trainer's limits leave no step to train.")


def how_many_at_once(settings: Settings) -> int:
    """One model a core is fastest, but only compiled steps give the same bits on any threads."""
    flat = flatten(settings.values)
    is_compiled = (
        flat["model"] in ("MLP", "ManualMLP")
        and flat["model.fast_path"]
        and flat["trainer.precision"] in (None, 32, "32", "32-true")
        and (
            flat["trainer.accelerator"] == "cpu"
            or (flat["trainer.accelerator"] == "auto" and not torch.accelerator.is_available())
        )
        and str(flat["trainer.devices"]) in ("1", "auto")
        and flat["trainer.num_nodes"] == flat["trainer.accumulate_grad_batches"] == 1
        and flat["trainer.strategy"] == "auto"
        and flat["data"] in trust.DATA_CLASSES
        and not any(flat[f"trainer.{name}"] for name in _SOLO)
        and not settings.request.has_own_callbacks
    )
    return min(torch.get_num_threads(), usable_cores()) if is_compiled else 1


def require_one_process(settings: Settings, command: str) -> None:
    trainer = settings.values["trainer"]
    require(
        (str(trainer["devices"]), trainer["num_nodes"], trainer["strategy"]) == ("1", 1, "auto"),
        f"{command} runs in one process, so it takes no trainer.devices, num_nodes or strategy.",
    )


def waves(
    numbers: list[int], at_once: int, job: str, is_hidden: bool = False
) -> Iterator[list[int]]:
    """The models that train together, under a progress bar."""
    with tqdm(total=len(numbers), desc=job, unit="model", leave=False, disable=is_hidden) as bar:
        for start in range(0, len(numbers), at_once):
            yield (wave := numbers[start : start + at_once])
            bar.update(len(wave))


def train_together(
    members: Sequence[Member], train: Callable[[Member], None] = Member.train
) -> None:
    """Share the cores out. Members are built beforehand, since that draws random numbers."""
    if len(members) < 2:
        for member in members:
            train(member)
        return
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(
        len(members), initializer=_use_threads, initargs=(max(1, threads // len(members)),)
    )
    try:
        for done in as_completed([pool.submit(train, member) for member in members]):
            done.result()
    finally:
        for member in members:
            member.halt.is_wanted.set()
        pool.shutdown()
        torch.set_num_threads(threads)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # PyTorch sets a new thread up on first use, from a global count.
    torch.set_num_threads(count)
