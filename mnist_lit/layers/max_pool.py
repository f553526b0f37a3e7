"""The largest value of each window. Windows do not overlap, and a ragged edge is dropped."""

import torch.nn.functional as F
from torch import Tensor

from mnist_lit.layers.layer import Layer


class MaxPool(Layer):
    def __init__(self, side: int = 2) -> None:
        super().__init__()
        self.side = side

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return F.max_pool2d(x, self.side)
        y, self.winners = F.max_pool2d(x, self.side, return_indices=True)
        return y

    def backward(self, dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
        # dX is dY at each window's winner, and 0 elsewhere.
        rows, channels, height, width = x.shape
        # (N, H′·W′, C)
        winners, values = (t.flatten(2).transpose(1, 2) for t in (self.winners, dy))
        dx = dy.new_zeros(rows, height * width, channels).scatter_(1, winners, values)
        return dx.view(rows, height, width, channels).permute(0, 3, 1, 2)
