"""From images (N, C, H, W) to rows (N, C·H·W)."""

from torch import Tensor

from mnist_lit.layers.layer import Layer


class Flatten(Layer):
    def __init__(self, channels_last: bool = False) -> None:
        """Convolutions keep a pixel's channels together, and in that order nothing is copied."""
        super().__init__()
        self.channels_last = channels_last

    def forward(self, x: Tensor) -> Tensor:
        return (x.permute(0, 2, 3, 1) if self.channels_last else x).flatten(1)

    def backward(self, dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
        if self.channels_last:
            return dy.reshape(x.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
        return dy.reshape(x.shape)
