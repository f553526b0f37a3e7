"""A convolution with a kernel K (out, in, k, k), zero padding of k // 2, and no bias."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mnist_lit.layers.layer import Layer


class Convolution(nn.Conv2d, Layer):
    def __init__(self, inputs: int, outputs: int, side: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, side, stride, side // 2, bias=False)
        self.to(memory_format=torch.channels_last)  # The faster layout, on the CPU and the GPU.

    def forward(self, x: Tensor) -> Tensor:
        # Z[n, o, p] = Σ over i and offsets u of X[n, i, stride · p + u] K[o, i, u]
        return F.conv2d(_channels_last(x), self.weight, None, self.stride, self.padding)

    def parameter_gradients(self, dz: Tensor, x: Tensor) -> tuple[Tensor]:
        # dK[o, i, u] = Σ over n and places p of X[n, i, stride · p + u] dZ[n, o, p].
        # That is a convolution of X with dZ, in which the rows take the part of the channels.
        # With X's channels laid side by side along its width, one call gives every i at once.
        inputs, side, stride = x.shape[1], self.kernel_size[0], self.stride[0]
        wide = x.permute(0, 2, 3, 1).flatten(2)[None]  #                             (1, N, H, W·in)
        padding, gaps = ((length, length * inputs) for length in (side // 2, stride))
        dk = F.conv2d(wide, dz.transpose(0, 1), padding=padding, dilation=gaps)[0]
        dk = dk[:, :side, : side * inputs]  # A stride can leave offsets over.       (out, k, k·in)
        return (dk.unflatten(2, (side, inputs)).permute(0, 3, 1, 2),)

    def backward(self, dz: Tensor, x: Tensor, z: Tensor) -> Tensor:
        # Each dZ[n, o, p] goes back to the pixels that Z[n, o, p] was made of, weighted by K.
        left_over = [(length - 1) % self.stride[0] for length in x.shape[2:]]
        return F.conv_transpose2d(
            dz, self.weight, None, self.stride, self.kernel_size[0] // 2, left_over
        )


def _channels_last(x: Tensor) -> Tensor:
    """Unlike `contiguous(memory_format=…)`, this also marks an image of one channel as such."""
    rows, channels, height, width = x.shape
    return (
        x.permute(0, 2, 3, 1)
        .reshape(rows, height * width * channels)
        .view(rows, height, width, channels)
        .permute(0, 3, 1, 2)
    )
