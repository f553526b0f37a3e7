"""The LightningModule that MLP, ManualMLP and ConvNet share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from mnist_lit import trainer_loop
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.batches import Batch
from mnist_lit.errors import require
from mnist_lit.files.image_format import ImageFormat
from mnist_lit.models.dropout import Dropout
from mnist_lit.models.networks import check_widths
from mnist_lit.models.products import small_products_on_one_thread
from mnist_lit.training import saved_state
from mnist_lit.training.fast_path import FastPath, Learner
from mnist_lit.training.history import History, gather_rows
from mnist_lit.training.optimizers import SGD, AdamW
from mnist_lit.training.schedule import Schedule, Shape

_USUAL_RATES = {"sgd": 0.1, "adamw": 0.005}


class Classifier(LightningModule, ABC):
    network: nn.Module

    def __init__(
        self,
        hidden: Sequence[int],
        optimizer: Literal["sgd", "adamw"],
        lr: float | None = None,
        momentum: float = 0.9,
        nesterov: bool = True,
        beta2: float = 0.999,
        weight_decay: float = 0.0005,
        schedule: Shape = "linear",
        warmup: float = 0.1,
        dropout: float = 0.0,
        label_smoothing: float = 0.05,
        standardize: bool = True,
        fast_path: bool = True,
    ) -> None:
        """An image classifier. It is built for MNIST, and rebuilds itself for other data.

        Args:
            hidden: Widths of the hidden dense layers.
            optimizer: Stochastic gradient descent, or AdamW.
            lr: The learning rate at the schedule's peak. By default 0.1 for SGD, 0.005 for AdamW.
            momentum: SGD's momentum (0 is plain SGD), or AdamW's first beta.
            nesterov: Use Nesterov's form of SGD's momentum.
            beta2: AdamW's second beta.
            weight_decay: An L2 penalty for SGD, decoupled decay for AdamW.
            schedule: How the rate falls, step by step, to 0 at the end of the run.
            warmup: Share of the steps over which a linear or cosine rate first rises.
            dropout: Share of hidden dense units that each training step drops.
            label_smoothing: Share of each target that is spread over all classes.
            standardize: Give the training pixels mean 0 and variance 1. Otherwise they are 0..1.
            fast_path: Run the updates that nothing watches without the Trainer's overhead.
                The weights are the same either way.
        """
        super().__init__()
        self.save_hyperparameters()
        check_widths("hidden", hidden)
        require(lr is None or 0 < lr < math.inf, f"model.lr must be above 0, not {lr}.")
        require(0 <= weight_decay < math.inf, "model.weight_decay must be 0 or more.")
        require(optimizer in ("sgd", "adamw"), "model.optimizer must be sgd or adamw.")
        require(schedule in Schedule.SHAPES, f"model.schedule must be one of {Schedule.SHAPES}.")
        for name in ("momentum", "beta2", "warmup", "dropout", "label_smoothing"):
            require(0 <= self.hparams[name] < 1, f"model.{name} must be at least 0 and under 1.")
        require(bool(hidden) or not dropout, "model.dropout needs a hidden dense layer to act on.")
        self.label_smoothing = label_smoothing
        self.standardize = standardize
        self.dropout = Dropout(dropout, hidden)
        self.history = History()
        self.seed = torch.initial_seed()
        self.evaluated_logits = torch.empty(0)  # (rows, classes) of the last test or validate.
        self._logits: list[Tensor] = []
        self._fast_path: FastPath | None = None
        self.knows_format = False
        self._initial_random_state = torch.get_rng_state()
        self.image_format = ImageFormat()
        self.network = self.build_network(self.image_format)
        self._set_standardization()
        saved_state.send_format_with_weights(self)

    @abstractmethod
    def build_network(self, image_format: ImageFormat) -> nn.Module: ...

    def adopt(self, image_format: ImageFormat) -> None:
        """Take a format for good. The weights stay if the network's size does."""
        if image_format.dimensions != self.image_format.dimensions:
            # From the state at construction: DDP reseeds the generator before the data is read.
            with torch.random.fork_rng(devices=[]):
                torch.set_rng_state(self._initial_random_state)
                self.network = self.build_network(image_format).to(next(self.parameters()))
        self.image_format, self.knows_format = image_format, True
        self._set_standardization()

    def _set_standardization(self) -> None:
        if self.standardize:
            image_format = self.image_format
            like = next(self.network.parameters()).detach()
            self.register_buffer("gain", like.new_tensor(1 / image_format.std))
            self.register_buffer("offset", like.new_tensor(-image_format.mean / image_format.std))

    # The computation.

    def network_input(self, images: Tensor) -> Tensor:
        if not self.standardize:
            return images
        return images.mul(self.get_buffer("gain")).add_(self.get_buffer("offset"))

    def forward(self, images: Tensor) -> Tensor:
        """Logits (N, classes) for images (N, 1, H, W) in 0..1."""
        logits: Tensor = self.network(self.network_input(images))
        return logits

    def loss(self, x: Tensor, labels: Tensor, rows: float) -> tuple[Tensor, Tensor]:
        """The training loss and the logits, for the network's input `x`."""
        logits = self.network(x, self.dropout.masks(x))
        reduction = "mean" if rows == x.shape[0] else "sum"  # The mean saves autograd a node.
        loss = F.cross_entropy(
            logits, labels, reduction=reduction, label_smoothing=self.label_smoothing
        )
        return loss if reduction == "mean" else loss / rows, logits.detach()

    def learner(self) -> Learner:
        """A function from a batch of the network's input to its logits and gradients."""
        parameters = list(self.parameters())

        def learn(x: Tensor, labels: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
            loss, logits = self.loss(x, labels, x.shape[0])
            return logits, torch.autograd.grad(loss, parameters)

        return learn

    def rows_per_process(self, labels: Tensor) -> float:
        """What a batch's summed loss is divided by. Only a last batch is shared out unevenly."""
        if self.trainer.world_size == 1 or not self.trainer.is_last_batch:
            return len(labels)
        rows = self.trainer.strategy.reduce(labels.new_tensor(len(labels)), reduce_op="sum")
        return int(rows) / self.trainer.world_size

    # Training.

    def setup(self, stage: str) -> None:
        require(
            not self.trainer.precision.endswith("16-true"),
            f"precision {self.trainer.precision} rounds small updates away. Use bf16-mixed.",
        )
        if stage == "fit":
            self.seed = self.trainer.strategy.broadcast(torch.initial_seed())
            self.history.epochs = []
            data = self.trainer.datamodule  # type: ignore[attr-defined]
            if isinstance(data, ImageDataModule) and not self.knows_format:
                self.adopt(data.training_format)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        h, parameters = self.hparams, list(self.parameters())
        lr = h["lr"] or _USUAL_RATES[h["optimizer"]]
        optimizer = (
            SGD(parameters, lr, h["momentum"], h["nesterov"], h["weight_decay"])
            if h["optimizer"] == "sgd"
            else AdamW(parameters, lr, (h["momentum"], h["beta2"]), h["weight_decay"])
        )
        steps = math.inf if h["schedule"] == "constant" else self.trainer.estimated_stepping_batches
        schedule = Schedule(optimizer, h["schedule"], h["warmup"], steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        trainer_loop.keep_position(self.trainer)
        self.dropout.start(self.device, self.global_rank, self.trainer.world_size)
        self._fast_path = FastPath(self) if self.hparams["fast_path"] else None

    def on_train_epoch_start(self) -> None:
        if self._fast_path is not None:
            self._fast_path.start_epoch()
        self.dropout.reseed(self.seed, self.global_step)
        self.history.start_epoch()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor | None:
        images, labels = batch
        with small_products_on_one_thread(images):
            loss, logits = self.loss(
                self.network_input(images), labels, self.rows_per_process(labels)
            )
        self.history.add_updates(self.trainer, logits[None], labels[None])
        return loss

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        with small_products_on_one_thread(loss):
            loss.backward(*args, **kwargs)

    def on_train_batch_end(self, *_: Any) -> None:
        if self._fast_path is not None:
            self._fast_path.run()

    def on_train_epoch_end(self) -> None:
        self.history.end_epoch(self)

    def on_train_end(self) -> None:
        self._fast_path = None

    # Evaluation.

    def evaluate(self, images: Tensor) -> Tensor:
        """Logits without mixed precision, so that the report, `predict` and ONNX agree."""
        with torch.autocast(images.device.type, enabled=False):
            return self.forward(images)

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

    on_test_epoch_start = on_validation_epoch_start
    test_step = validation_step
    on_test_epoch_end = on_validation_epoch_end

    def predict_step(self, batch: Batch | Tensor, batch_idx: int) -> Tensor:
        return self.evaluate(batch if isinstance(batch, Tensor) else batch[0]).softmax(1)

    # Checkpoints.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved_state.save(self, checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved_state.load(self, checkpoint, self._trainer)
