"""Softmax and cross-entropy: from logits Z (N, classes) and labels (N,) to the loss."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class CrossEntropy:
    smoothing: float = 0.0

    def targets(self, z: Tensor, labels: Tensor) -> Tensor:
        """Y is one-hot, with the share `smoothing` spread evenly over the classes."""
        classes = z.shape[1]
        one_hot = (labels[:, None] == torch.arange(classes, device=z.device)).to(z.dtype)
        return one_hot * (1 - self.smoothing) + self.smoothing / classes

    def forward(self, z: Tensor, labels: Tensor, n: float) -> Tensor:
        y = self.targets(z, labels)
        return (y * z.log_softmax(1)).sum() / -n  # L = −Σ Y ⊙ log softmax(Z) / N

    def backward(self, z: Tensor, labels: Tensor, n: float) -> Tensor:
        y = self.targets(z, labels)
        return (z.softmax(1) - y) / n  # dZ = (softmax(Z) − Y) / N                   (N, classes)
