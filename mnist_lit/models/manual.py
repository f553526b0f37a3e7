"""The LightningModule that trains with the layers' hand-derived gradients, and no autograd."""

from typing import cast

import torch
from lightning.pytorch import Callback
from lightning.pytorch.core.optimizer import LightningOptimizer
from torch import Tensor

from mnist_lit.data.batches import Batch
from mnist_lit.layers.network import Network
from mnist_lit.models.classifier import Classifier
from mnist_lit.models.manual_support import (
    ManualSupport,
    refuse_trainer_options,
    set_gradients,
    step_schedulers,
)
from mnist_lit.models.steps import samples_per_process


class ManualClassifier(Classifier):
    @property  # type: ignore[misc]
    def automatic_optimization(self) -> bool:
        return False

    @torch.no_grad()
    def backpropagate(self, images: Tensor, labels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A batch's logits, and the gradient of the loss with respect to each parameter."""
        network = cast(Network, self.network)
        with network.recording() as tape:  # It keeps each layer's input and output.
            logits = self(images)
        dz = self.criterion.backward(logits, labels, samples_per_process(self, labels))
        return logits, network.backward(dz, tape)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        images, labels = batch  # (N, C, H, W) and (N,)
        logits, gradients = self.backpropagate(images, labels)
        set_gradients(self, gradients)  # Each parameter's .grad, as loss.backward() would set it.
        cast(LightningOptimizer, self.optimizers()).step()
        step_schedulers(self.trainer, "step")
        self.history.add_training(logits, labels)
        return self.loss(logits, labels)  # Only for callbacks: the weights have moved already.

    def own_callbacks(self) -> list[Callback]:
        return [*super().own_callbacks(), ManualSupport()]

    def configure_callbacks(self) -> list[Callback]:
        refuse_trainer_options(self)  # This hook runs before the Trainer's own, vaguer refusals.
        return []
