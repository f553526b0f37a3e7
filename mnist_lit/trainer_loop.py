"""The counters of Lightning's fit loop. No other file touches the Trainer's private parts."""

import math
from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint, Timer


def position(trainer: Trainer) -> tuple[int, int]:
    """The epoch, and how many of its batches are done."""
    return trainer.current_epoch, trainer.fit_loop.epoch_loop.batch_progress.current.processed  # type: ignore[attr-defined]


def batches_until_event(trainer: Trainer) -> int:
    """How many batches from now the Trainer next validates, saves, stops or ends the epoch.

    0 means that the batch just done is such a batch.
    """
    _, done = position(trainer)
    distances = [trainer.num_training_batches - done]
    if trainer.max_steps != -1:
        distances.append(trainer.max_steps - trainer.global_step)
    if trainer.enable_validation and trainer.val_check_batch:
        across_epochs = trainer.check_val_every_n_epoch is None
        count = trainer.fit_loop.total_batch_idx + 1 if across_epochs else done
        distances.append(-count % trainer.val_check_batch)
    for callback in trainer.checkpoint_callbacks:
        if isinstance(callback, ModelCheckpoint) and callback._every_n_train_steps:
            distances.append(-trainer.global_step % callback._every_n_train_steps)
    return int(min(distances))


def seconds_left(trainer: Trainer) -> float:
    """Until `max_time` is up."""
    timers = (c for c in trainer.callbacks if isinstance(c, Timer))  # type: ignore[attr-defined]
    return min((left for t in timers if (left := t.time_remaining()) is not None), default=math.inf)


def is_last_epoch(trainer: Trainer) -> bool:
    """At the end of an epoch: whether no other will follow."""
    return (
        trainer.current_epoch + 1 == trainer.max_epochs
        or trainer.global_step == trainer.max_steps
        or stops_early(trainer)
    )


def stops_early(trainer: Trainer) -> bool:
    """Whether a callback has asked for the end, and `min_epochs` and `min_steps` allow it."""
    return trainer.should_stop and trainer.fit_loop._can_stop_early


def ignore_cluster_checkpoints(trainer: Trainer) -> None:
    """Under SLURM, Lightning takes "no checkpoint" to mean the newest hpc_ckpt_N.ckpt."""
    trainer._checkpoint_connector._user_managed = True
    trainer._checkpoint_connector._ckpt_path = None


def training_loader(trainer: Trainer) -> Any:
    """During `setup`, before the Trainer has asked for it."""
    return trainer.fit_loop._data_source.dataloader()


def batch_hooks(model: LightningModule) -> Callable[[Any], Any]:
    """What the Trainer does to a batch between the loader and the step, on the CPU."""
    cpu = torch.device("cpu")
    return lambda batch: model._apply_batch_transfer_handler(
        model._on_before_batch_transfer(batch), cpu
    )


def set_module_callbacks(trainer: Any, callbacks: list[Callback]) -> None:
    """Replace those of an earlier module. Checkpoints stay last, as the Trainer orders them."""
    earlier = vars(trainer).get("module_callbacks", [])
    others = [callback for callback in trainer.callbacks if callback not in earlier]
    trainer.callbacks = sorted([*others, *callbacks], key=lambda c: isinstance(c, Checkpoint))
    trainer.module_callbacks = callbacks


def replace_next_step(trainer: Trainer, step: Callable[[], None]) -> None:
    """Have `step` make the coming batch's update, in place of `training_step` and the optimizer."""
    epoch_loop, is_automatic = (
        trainer.fit_loop.epoch_loop,
        trainer.lightning_module.automatic_optimization,
    )
    loop: Any = (
        epoch_loop.automatic_optimization if is_automatic else epoch_loop.manual_optimization
    )

    def run(*_: Any, **__: Any) -> dict[str, Any]:
        del loop.run
        step()
        _count_optimizer_steps(trainer, 1)
        return {}

    loop.run = run


def count_updates(trainer: Trainer, count: int) -> None:
    """Tell the Trainer of batches that were taken from its loader and learnt without it."""
    loop, fetcher = trainer.fit_loop.epoch_loop, trainer.fit_loop._data_fetcher
    assert fetcher is not None
    fetcher.fetched += count
    loop.batch_progress.increment_by(count)
    loop._batches_that_stepped += count
    _count_optimizer_steps(trainer, count)


def _count_optimizer_steps(trainer: Trainer, count: int) -> None:
    loop = trainer.fit_loop.epoch_loop
    if trainer.lightning_module.automatic_optimization:
        loop.automatic_optimization.optim_progress.optimizer.step.increment_by(count)
    else:
        loop.manual_optimization.optim_step_progress.increment_by(count)


def detects_anomalies(trainer: Trainer) -> bool:
    return bool(trainer._detect_anomaly)


def resume_position(trainer: Trainer) -> tuple[int, int]:
    """The epoch and batch at which a checkpoint that is saved now goes on."""
    epoch = max(trainer.fit_loop.epoch_progress.total.ready - 1, 0)
    _, done = position(trainer)
    return (epoch + 1, 0) if done >= trainer.num_training_batches else (epoch, done)


def set_saved_position(checkpoint: dict[str, Any], epoch: int, batch: int) -> None:
    """Make a checkpoint's counters say plainly where the run goes on.

    Left to itself, Lightning counts an epoch that `max_steps` or `max_time` cut short as done,
    and under `max_steps` it counts the last epoch again.
    """
    loop = checkpoint["loops"]["fit_loop"]
    epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    for counters, value in (
        (epochs["total"], epoch),
        (epochs["current"], epoch),
        (batches["total"], batches["total"]["processed"]),
        (batches["current"], batch),
    ):
        counters.update(dict.fromkeys(counters, value))
    batches["is_last_batch"] = False
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = checkpoint["global_step"]
    for counters in ("total", "current"):  # No validation is under way.
        progress = loop["epoch_loop.val_loop.batch_progress"]
        progress[counters] = dict.fromkeys(progress[counters], 0)


def keep_position(trainer: Trainer) -> None:
    """At the start of training, go on with an epoch that a checkpoint left under way."""
    loop = trainer.fit_loop.epoch_loop
    if not trainer.fit_loop.is_resuming:  # The counters may be those of an earlier `fit`.
        loop.batch_progress.reset_on_run()
    loop.restarting = position(trainer)[1] > 0
    loop.update_restart_stage()
