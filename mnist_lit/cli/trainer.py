"""The Trainer of a command: the user's options, with this package's plug-ins."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.plugins.io import CheckpointIO
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from mnist_lit.cli import process, signals
from mnist_lit.cli.settings import Settings
from mnist_lit.errors import UserError, require
from mnist_lit.runs.checkpoints import SafeCheckpointIO
from mnist_lit.runs.metrics_file import MetricsFile
from mnist_lit.runs.progress import Bar
from mnist_lit.runs.recording import BestAndLast, RunFolder


class _TendProcess(Callback):
    def on_train_start(self, *_: Any, **__: Any) -> None:
        process.keep_freed_memory()  # Not sooner, or the reader's buffers would stay too.

    def on_train_epoch_start(self, *_: Any, **__: Any) -> None:
        signals.reassert()

    on_validation_start = on_test_start = on_train_epoch_start


def make_trainer(
    settings: Settings, run: RunFolder | None, extra: Sequence[Callback] = ()
) -> Trainer:
    """Without `run`, the Trainer only evaluates and writes nothing."""
    given = settings.config_init["trainer"]
    callbacks, plugins = _as_list(given.callbacks), _as_list(given.plugins)
    require(
        not any(isinstance(plugin, CheckpointIO) for plugin in plugins),
        "trainer.plugins cannot hold a CheckpointIO: runs write their checkpoints themselves.",
    )
    bare = given.barebones
    callbacks += [_TendProcess(), *([run] if run else []), *extra]
    if given.enable_progress_bar is not False and not bare:
        callbacks += [] if any(isinstance(c, ProgressBar) for c in callbacks) else [Bar()]
    saves = (
        run is not None
        and given.enable_checkpointing is not False
        and not (bare or given.fast_dev_run)
    )
    if saves:
        assert run is not None
        callbacks.append(BestAndLast(run))
    logger = given.logger
    if logger is None or logger is True:
        logger = MetricsFile() if run and not bare else False

    trainer = settings.trainer_with(
        callbacks=callbacks,
        logger=logger,
        plugins=[*plugins, SafeCheckpointIO()],
        enable_checkpointing=False if run is None else given.enable_checkpointing,
    )
    strategy = trainer.strategy
    spawns = strategy.launcher is not None and "Subprocess" not in type(strategy.launcher).__name__
    require(
        isinstance(strategy, SingleDeviceStrategy | DDPStrategy) and not spawns,
        "trainer.strategy must be auto or ddp: others keep the results from the main process.",
    )
    return trainer


@contextmanager
def lightning_refusals() -> Iterator[None]:
    """Lightning refuses some settings only once it has seen the data."""
    try:
        yield
    except MisconfigurationException as error:
        raise UserError(" ".join(str(error).split())) from error
    except (ValueError, RuntimeError) as error:
        refusals = ("`val_check_interval`", "Early stopping conditioned on", "SyncBatchNorm")
        if not any(refusal in str(error) for refusal in refusals):
            raise
        raise UserError(" ".join(str(error).split())) from error


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list) else [value]
