"""The LightningModule that trains and evaluates any network."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from mnist_lit import trainer_loop
from mnist_lit.core.errors import require
from mnist_lit.data import seeds
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.batches import Batch
from mnist_lit.engines.fast_path import FastPath
from mnist_lit.engines.schedule import Schedule
from mnist_lit.layers.cross_entropy import CrossEntropy
from mnist_lit.layers.dropout import Dropout
from mnist_lit.models import saved_state
from mnist_lit.models.history import History, gather_rows
from mnist_lit.models.image_model import ImageModel
from mnist_lit.models.recipe import Recipe


class Classifier(ImageModel):
    def __init__(self, **recipe: Any) -> None:
        """An image classifier that learns by autograd. A subclass writes `build_network`."""
        super().__init__(Recipe(**recipe))
        self.save_hyperparameters()
        self.hparams.update(asdict(self.recipe))
        self.criterion = CrossEntropy(self.recipe.label_smoothing)
        self.history = History()
        self.seed = torch.initial_seed()
        self.has_own_seed = False  # Otherwise it is the global seed at the start of `fit`.
        self.evaluated_logits = torch.empty(0)  # (rows, classes) of the last test or validate.
        self._logits: list[Tensor] = []
        self._fast_path: FastPath | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_fast_path": None}  # It holds threads and addresses.

    # The step. The Trainer and every engine run this.

    def loss(
        self, images: Tensor, labels: Tensor, noise: Sequence[Tensor], rows: float
    ) -> tuple[Tensor, Tensor]:
        """The training loss and the logits. The summed loss is divided by `rows`."""
        with self.dropping(noise):
            logits = self(images).to(images.dtype)  # Mixed precision gives 16 bits.
        return self.criterion.forward(logits, labels, rows), logits.detach()

    def gradients(
        self, images: Tensor, labels: Tensor, noise: Sequence[Tensor], rows: float
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """A batch's logits, and the gradient of each parameter."""
        loss, logits = self.loss(images, labels, noise, rows)
        with torch.autocast(images.device.type, enabled=False):
            return logits, torch.autograd.grad(
                loss, list(self.parameters()), materialize_grads=True
            )

    def noise(self, steps: int, rows: int) -> list[Tensor]:
        """For the next steps, each dropout layer's noise (steps, rows, width)."""
        if not (widths := [layer.width for layer in self._dropouts]):
            return []
        # Drawn for the global batch, so that a row's noise is the same whichever process has it.
        processes = self._trainer.world_size if self._trainer else 1
        noise = seeds.dropout_noise(
            self.seed, self.global_step, steps, rows * processes, sum(widths)
        )
        mine = noise[:, self.global_rank :: processes].to(self.device, non_blocking=True)
        return list(mine.split(widths, 2))

    @contextmanager
    def dropping(self, noise: Sequence[Tensor]) -> Iterator[None]:
        layers = self._dropouts if noise else []
        for layer, part in zip(layers, noise, strict=True):
            layer.noise = part
        try:
            yield
        finally:
            for layer in layers:
                layer.noise = None

    @property
    def _dropouts(self) -> list[Dropout]:
        return [layer for layer in self.network.children() if isinstance(layer, Dropout)]

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor | None:
        settings = self.recipe, self.criterion, [layer.share for layer in self._dropouts]
        engine = self._fast_path and self._fast_path.engine(repr(settings))
        self.history.engine = engine.name if engine else "eager"
        if self._fast_path and engine and not engine.is_exact:
            self.zero_grad()
            self._fast_path.learn_this_batch()
            return self.hand_over(None)
        images, labels = batch
        noise = [part[0] for part in self.noise(1, len(labels))]
        return self.hand_over((images, labels, noise, self._rows_per_process(labels)))

    def hand_over(
        self, step: tuple[Tensor, Tensor, Sequence[Tensor], float] | None
    ) -> Tensor | None:
        """Let the Trainer make the update. With no step, an engine has, and it is only counted."""
        if step is None:
            return torch.zeros((), requires_grad=True)
        loss, logits = self.loss(*step)
        self.record(logits[None], step[1][None])
        return loss

    def record(self, logits: Tensor, labels: Tensor) -> None:
        self.history.add_updates(self.trainer, logits, labels)

    def _rows_per_process(self, labels: Tensor) -> float:
        """Only a last batch is shared out unevenly."""
        if self.trainer.world_size == 1 or not self.trainer.is_last_batch:
            return len(labels)
        rows = self.trainer.strategy.reduce(labels.new_tensor(len(labels)), reduce_op="sum")
        return int(rows) / self.trainer.world_size

    # Around the steps.

    def setup(self, stage: str) -> None:
        require(
            not self.trainer.precision.endswith("16-true"),
            f"precision {self.trainer.precision} rounds small updates away. Use bf16-mixed.",
        )
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if stage == "fit":
            self.seed = self.trainer.strategy.broadcast(
                self.seed if self.has_own_seed else torch.initial_seed()
            )
            self.history.epochs = self.history.epochs if self.trainer.global_step else []
            if isinstance(data, ImageDataModule) and self.known_format is None:
                self.adopt(data.image_format)
        self.network  # noqa: B018  From here on, the Trainer needs it.

    def configure_optimizers(self) -> OptimizerLRScheduler:
        recipe, trainer = self.recipe, self.trainer
        optimizer = recipe.optimizer_for(list(self.parameters()))
        steps = math.inf if recipe.schedule == "constant" else trainer.estimated_stepping_batches
        schedule = Schedule(optimizer, recipe.schedule, recipe.warmup, steps, trainer.global_step)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        trainer_loop.keep_position(self.trainer)
        self.temperature = None
        self._fast_path = FastPath(self, self.record) if self.recipe.fast_path else None

    def on_train_epoch_start(self) -> None:
        if self._fast_path is not None:
            self._fast_path.is_open = True
        self.history.start_epoch()

    def on_train_batch_end(self, *_: Any) -> None:
        if self._fast_path is not None:
            self._fast_path.run_ahead()

    def on_train_epoch_end(self) -> None:
        self.history.end_epoch(self)

    def on_train_end(self) -> None:
        self.release_engine()

    def release_engine(self) -> None:
        if self._fast_path is not None:
            self._fast_path.close()
        self._fast_path = None

    # Evaluation.

    def on_validation_epoch_start(self) -> None:
        self._logits = []
        self.history.start_evaluation(self.trainer)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        logits = self.evaluate(batch[0])
        self.history.evaluation.add(logits, batch[1])
        if self.trainer.state.fn != "fit":
            self._logits.append(logits)

    def on_validation_epoch_end(self) -> None:
        self.history.end_evaluation(self, "test" if self.trainer.testing else "val")
        if self._logits:
            self.evaluated_logits = gather_rows(torch.cat(self._logits), self.trainer.world_size)
        self._logits = []

    on_test_epoch_start = on_validation_epoch_start
    test_step = validation_step
    on_test_epoch_end = on_validation_epoch_end

    def predict_step(self, batch: Batch | Tensor, batch_idx: int) -> Tensor:
        return self.evaluate(batch if isinstance(batch, Tensor) else batch[0]).softmax(1)

    # Checkpoints.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved_state.save(self, self.seed, self.history, checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.seed = saved_state.load(self, self.history, checkpoint, self._trainer)
