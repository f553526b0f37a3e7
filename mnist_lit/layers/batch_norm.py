"""Batch normalization. Each channel has M = N·H·W values, with a mean μ and a deviation σ."""

import torch
from torch import Tensor, nn

from mnist_lit.layers.layer import Layer

_VALUES = (0, 2, 3)  # The axes of one channel's values.


class BatchNorm(nn.BatchNorm2d, Layer):
    def forward(self, x: Tensor) -> Tensor:
        # Y = γ X̂ + β, where X̂ = (X − μ) / σ. Evaluation takes running means of μ and σ.
        if not self.training:
            return super().forward(x)
        assert self.num_batches_tracked is not None
        batches = self.num_batches_tracked.add_(1)
        momentum = 1 / int(batches) if self.momentum is None else self.momentum
        running = self.running_mean, self.running_var
        y, self.mean, self.over_sigma = torch.native_batch_norm(
            x, self.weight, self.bias, *running, True, momentum, self.eps
        )
        return y

    def parameter_gradients(self, dy: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        self.centred = x - _each(self.mean)  # X − μ, which is σ X̂
        self.dgamma = (dy * self.centred).sum(_VALUES) * self.over_sigma  # dγ = Σ dY ⊙ X̂
        self.dbeta = dy.sum(_VALUES)  # dβ = Σ dY
        return self.dgamma, self.dbeta

    def backward(self, dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
        # dX = (γ / σ) (dY − dβ / M − X̂ dγ / M)
        m, gain = x.numel() // x.shape[1], self.weight * self.over_sigma
        dx = self.centred.mul_(_each(-gain * self.over_sigma * self.dgamma / m))
        return dx.addcmul_(dy, _each(gain)).sub_(_each(gain * self.dbeta / m))


def _each(by_channel: Tensor) -> Tensor:
    return by_channel[:, None, None]
