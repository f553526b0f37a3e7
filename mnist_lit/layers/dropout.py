"""Dropout. The training step hands it its noise, so that a step repeats on any engine."""

from torch import Tensor

from mnist_lit.layers.layer import Layer


class Dropout(Layer):
    def __init__(self, share: float, width: int) -> None:
        super().__init__()
        self.share, self.width = share, width
        # (N, width), any int16 equally likely. None in evaluation.
        self.noise: Tensor | None = None

    def mask(self, like: Tensor) -> Tensor:
        """M is 0 for a dropped unit, and 1 / (1 − share) for a kept one."""
        assert self.noise is not None
        is_kept = self.noise >= int(self.share * 2**16) - 2**15
        return is_kept.to(like.dtype) * (1 / (1 - self.share))

    def forward(self, a: Tensor) -> Tensor:
        return a if self.noise is None else a * self.mask(a)  # A′ = A ⊙ M

    def backward(self, dy: Tensor, a: Tensor, y: Tensor) -> Tensor:
        return dy if self.noise is None else dy * self.mask(dy)  # dA = dA′ ⊙ M
