"""One model to train, and the one loop that trains seeds, folds, trials and the audit's folds."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning.pytorch import Callback

from mnist_lit.config.config import Config
from mnist_lit.core.bars import tqdm
from mnist_lit.core.cores import usable_cores
from mnist_lit.core.errors import require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.fast.denormals import flushing_denormals
from mnist_lit.layers import ACTIVATIONS
from mnist_lit.runs import trust
from mnist_lit.runs.run import Run
from mnist_lit.training.fine_tuning import start_from
from mnist_lit.training.process import lightning_refusals
from mnist_lit.training.trainer import make_trainer

# Users' objects may not be thread-safe, and the last two make every step eager.
_NOT_IN_THREADS = (
    "callbacks",
    "logger",
    "profiler",
    "plugins",
    "gradient_clip_val",
    "detect_anomaly",
)


class _Interrupt(Callback):
    """Stops a worker thread when the main thread is interrupted."""

    def __init__(self) -> None:
        self.event = threading.Event()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        if self.event.is_set():
            raise InterruptedError


class Job:
    """A model, with its data module and its Trainer."""

    def __init__(
        self,
        config: Config,
        shared: ImageDataModule,
        run_dir: Path | None = None,
        callbacks: Sequence[Callback] = (),
        stored: Run | None = None,
        has_bar: bool = False,
    ) -> None:
        """`shared` reads the data for all jobs. `stored` is the run to go on from.

        A job without a folder serves to choose something, so it never sees the test split.
        """
        self.config, self.run_dir, self.stored = config, run_dir, stored
        self.interrupt = _Interrupt()
        self.model, self.data = config.build_model(), config.build_data()
        self.model.fixed_seed = self.data.fixed_seed = torch.initial_seed()
        self.data.share_data_of(shared)
        self.data.hides_test = run_dir is None
        self.trainer = make_trainer(config, run_dir, [*callbacks, self.interrupt], has_bar)
        if stored is not None:
            self.data.restore_from(stored.last)
            self.model.on_load_checkpoint(stored.last)
        elif config.init_from:
            start_from(Run(config.init_from, config.request.model), self.model, self.data)
        elif not self.model.has_format:
            self.model.set_format(self.data.image_format)

    def train(self) -> None:
        checkpoint = self.stored.last_path if self.stored else None
        with lightning_refusals(), flushing_denormals(), self.config.using_optimizer(self.model):
            self.trainer.fit(self.model, datamodule=self.data, ckpt_path=checkpoint)
        require(self.trainer.global_step > 0, "the Trainer's limits leave no step to train.")


J = TypeVar("J", bound=Job)


def train_jobs(
    jobs: Iterable[J], at_once: int, title: str | None, total: int | None
) -> Iterator[J]:
    """Yield each job when it has trained. A job is made only when its turn comes."""
    jobs = iter(jobs)
    with tqdm(total=total, desc=title, unit="model", leave=False, disable=title is None) as bar:
        # Jobs are made in this thread, since that draws random numbers.
        while group := list(islice(jobs, at_once)):
            _in_threads(group) if group[1:] else group[0].train()
            yield from group
            bar.update(len(group))


def jobs_at_once(config: Config, count: int) -> int:
    """One model to a core is fastest. A few more at once leave no core idle at the end."""
    accelerator = config["trainer.accelerator"]
    is_safe = (
        config["model"] in ("MLP", "ManualMLP", "ConvNet", "ManualConvNet")
        and config["model.activation"] in ACTIVATIONS
        and "blend" not in config.flat
        and config["model.fast_path"]
        and config["trainer.precision"] in (None, 32, "32", "32-true")
        and (
            accelerator == "cpu" or (accelerator == "auto" and not torch.accelerator.is_available())
        )
        and str(config["trainer.devices"]) in ("1", "auto")
        and config["trainer.num_nodes"] == config["trainer.accumulate_grad_batches"] == 1
        and config["trainer.strategy"] == "auto"
        and config["data"] in trust.DATA_CLASSES
        and not any(config[f"trainer.{name}"] for name in _NOT_IN_THREADS)
        and not (
            config.request.has_own_callbacks
            or config.request.data_module
            or "optimizer" in config.flat
        )
    )
    cores = min(torch.get_num_threads(), usable_cores())
    return math.ceil(count / max(1, count // cores)) if is_safe else 1


def require_one_process(config: Config, command: str) -> None:
    found = str(config["trainer.devices"]), config["trainer.num_nodes"], config["trainer.strategy"]
    require(
        found == ("1", 1, "auto"),
        f"{command} runs in one process, so it takes no trainer.devices, num_nodes or strategy.",
    )


def _in_threads(jobs: Sequence[Job]) -> None:
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(
        len(jobs), initializer=_use_threads, initargs=(max(1, threads // len(jobs)),)
    )
    try:
        for done in as_completed([pool.submit(job.train) for job in jobs]):
            done.result()
    finally:
        for job in jobs:
            job.interrupt.event.set()
        pool.shutdown()
        torch.set_num_threads(threads)


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # PyTorch sets a new thread up on first use, from a global count.
    torch.set_num_threads(count)
