"""The networks. Each maps images (N, 1, H, W) to logits (N, classes)."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from mnist_lit.errors import require
from mnist_lit.models import backprop

Init = Literal["pytorch", "he", "normal"]


def check_widths(option: str, widths: Sequence[int]) -> None:
    require(all(width > 0 for width in widths), f"model.{option} must hold positive numbers.")


class Dense(nn.Module):
    """Linear layers with ReLU, and dropout where masks are given, between them."""

    def __init__(self, sizes: Sequence[int], init: Init) -> None:
        super().__init__()
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
        for layer in layers if init != "pytorch" else []:
            std = math.sqrt(2 / layer.in_features) if init == "he" else 0.01
            nn.init.normal_(layer.weight, std=std)
            nn.init.zeros_(layer.bias)
        self.layers = nn.ModuleList(layers)

    def weights(self) -> list[backprop.Layer]:
        return [(layer.weight, layer.bias) for layer in self.layers]  # type: ignore[misc]

    def forward(self, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        return backprop.forward(x.flatten(1), self.weights(), masks)[0]


class Convolutional(nn.Module):
    """Stages of convolutions that each halve the image, then dense layers."""

    def __init__(
        self,
        shape: tuple[int, int],
        stages: Sequence[Sequence[int]],
        first_kernel: int,
        first_stride: int,
        dense_sizes: Sequence[int],
    ) -> None:
        super().__init__()
        blocks: list[nn.Module] = []
        height, width = shape
        # Batch norm needs two values a channel, so no step shrinks an image to one pixel.
        channels, kernel, stride = 1, first_kernel, first_stride if max(shape) > first_stride else 1
        for stage in stages:
            strided = stride > 1  # A stride has already shrunk this stage.
            for n, outputs in enumerate(stage, 1):
                blocks.append(nn.Conv2d(channels, outputs, kernel, stride, kernel // 2, bias=False))
                height, width = math.ceil(height / stride), math.ceil(width / stride)
                # Pooling first leaves batch norm and ReLU a quarter of the values.
                if n == len(stage) and not strided and min(height, width) >= 4:
                    blocks.append(nn.MaxPool2d(2))
                    height, width = height // 2, width // 2
                blocks += [nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
                channels, kernel, stride = outputs, 3, 1
        self.features = nn.Sequential(*blocks)
        self.features.to(memory_format=torch.channels_last)
        self.head = Dense([channels * height * width, *dense_sizes], "pytorch")

    def forward(self, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        # Channels last: one channel is laid out the same either way, so this copies nothing.
        features = self.features(x.squeeze(1).unsqueeze(3).permute(0, 3, 1, 2))
        logits: Tensor = self.head(features.permute(0, 2, 3, 1), masks)
        return logits
