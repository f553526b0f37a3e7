"""Dropout. In a run, each step's noise is set from the seed, so that the step can be repeated."""

import torch
from torch import Tensor

from mnist_lit.layers.layer import Layer


class Dropout(Layer):
    def __init__(self, p: float, width: int) -> None:
        super().__init__()
        self.p, self.width = p, width
        self.noise: Tensor | None = None  # (N, width), any int16 equally likely.

    def forward(self, a: Tensor) -> Tensor:
        if not self.training:
            return a
        noise = self.noise
        self._noise = (
            torch.randint_like(a, -(2**15), 2**15, dtype=torch.int16) if noise is None else noise
        )
        return a * self.mask(a)  # A′ = A ⊙ M

    def backward(self, dy: Tensor, a: Tensor, y: Tensor) -> Tensor:
        return dy * self.mask(dy) if self.training else dy  # dA = dA′ ⊙ M

    def mask(self, like: Tensor) -> Tensor:
        """M is 0 for a dropped unit, and 1 / (1 − p) for a kept one."""
        is_kept = self._noise >= int(self.p * 2**16) - 2**15
        return is_kept.to(like.dtype) * (1 / (1 - self.p))
