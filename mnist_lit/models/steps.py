"""Make a training step the same after a resume, and on any number of processes."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from mnist_lit import trainer_loop
from mnist_lit.data import seeds
from mnist_lit.optim.schedule import Schedule


class StepSetup(Callback):
    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        trainer_loop.keep_position(trainer)
        pl_module.temperature = pl_module.offsets = pl_module.familiarity = None
        for config in trainer.lr_scheduler_configs:
            # LearningRateFinder sets hparams.lr after the optimizer has been made.
            if isinstance(config.scheduler, Schedule) and pl_module.hparams["lr"]:
                config.scheduler.set_peak(pl_module.hparams["lr"])

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, *_: Any) -> None:
        if seeds.dropout_layers(pl_module) and isinstance(batch, list | tuple):
            noise = seeds.dropout_noise(pl_module, 1, len(batch[1]))
            seeds.set_dropout_noise(pl_module, [part[0] for part in noise])

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        seeds.set_dropout_noise(pl_module, [])


def samples_per_process(model: LightningModule, labels: Tensor) -> float:
    """The N that divides a batch's summed loss. Only a last batch is shared out unevenly."""
    trainer = model._trainer
    if (
        trainer is None
        or trainer.world_size == 1
        or not (trainer.training and trainer.is_last_batch)
    ):
        return len(labels)
    total = trainer.strategy.reduce(labels.new_tensor(len(labels)), reduce_op="sum")
    return int(total) / trainer.world_size
