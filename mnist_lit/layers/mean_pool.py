"""The mean of each channel over the whole image."""

from torch import Tensor

from mnist_lit.layers.layer import Layer


class MeanPool(Layer):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))  # Y = Σ over places of X / (H·W)                       (N, C)

    def backward(self, dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
        places = x.shape[2] * x.shape[3]
        return (dy / places)[:, :, None, None].expand_as(x)  # dX = dY / (H·W) at every place
