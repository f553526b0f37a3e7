"""Data augmentation of whole blocks of images with one `grid_sample`."""

import math
from dataclasses import dataclass, fields, replace
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from mnist_lit.core.errors import require

_CONTROL_POINTS = 5  # Along each side: the elastic field is smooth between them.
_AFFINE_DRAWS = 7
FLIP_DRAW = 6  # An image is flipped where this one is negative.


@dataclass(frozen=True)
class Augmentation:
    shift: float = 0
    rotate: float = 0
    zoom: float = 0
    shear: float = 0
    elastic: float = 0
    flip: bool = False
    erase: float = 0
    gamma: float = 0

    def __post_init__(self) -> None:
        for name in ("shift", "rotate", "shear", "elastic", "gamma"):
            require(0 <= getattr(self, name) < math.inf, f"data.{name} must be 0 or more.")
        require(0 <= self.zoom < 1, "data.zoom must be at least 0 and under 1.")
        require(0 <= self.erase < 1, "data.erase must be at least 0 and under 1.")

    def __bool__(self) -> bool:
        return self != Augmentation()

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """(count, draws) uniform in -1..1: everything random about each image's augmentation."""
        draws = _AFFINE_DRAWS + (2 * _CONTROL_POINTS**2 if self.elastic else 0)
        draws += 2 * bool(self.erase) + bool(self.gamma)
        return torch.rand(count, draws, generator=generator, device=generator.device) * 2 - 1

    def apply(self, images: Tensor, draws: Tensor, blank_background: bool) -> Tensor:
        """Augment images (n, C, H, W). New pixels are blank, or else the border's."""
        if self.gamma:  # Afterwards, where the soft edges of strokes make them thicker or thinner.
            moved = replace(self, gamma=0).apply(images, draws[:, :-1], blank_background)
            powers = (draws[:, -1] * self.gamma).exp()
            return moved.clamp_(min=0).pow_(powers[:, None, None, None])
        if not self.erase:
            return self._moved(images, draws, blank_background)
        # A square anywhere in the frame takes the image's mean.
        inside = [
            (torch.linspace(-1, 1, side, device=images.device) - centre[:, None]).abs() < self.erase
            for side, centre in zip(images.shape[2:], draws[:, -2:].unbind(1), strict=True)
        ]
        square = inside[0][:, None, :, None] & inside[1][:, None, None, :]  # (n, 1, H, W)
        moved = self._moved(images, draws[:, :-2], blank_background)
        return torch.where(square, images.mean((2, 3), keepdim=True), moved)

    def _moved(self, images: Tensor, draws: Tensor, blank_background: bool) -> Tensor:
        count, _, height, width = images.shape
        angle = draws[:, 0] * math.radians(self.rotate)
        zoom_x, zoom_y = (1 + draws[:, 1:3] * self.zoom).unbind(1)
        slant = draws[:, 3] * self.shear
        shift = draws[:, 4:6] * self.shift
        if not (self.rotate or self.zoom or self.shear or self.elastic):
            shift = shift.round()  # Whole pixels keep the image sharp.
        if self.flip:
            zoom_x = torch.where(draws[:, FLIP_DRAW] < 0, -zoom_x, zoom_x)
        cos, sin = angle.cos(), angle.sin()
        # Where each pixel is read from, in pixels from the centre, as weights on x, y and 1.
        from_x = torch.stack([cos * zoom_x, (slant * cos - sin) * zoom_y, shift[:, 0]], 1)
        from_y = torch.stack([sin * zoom_x, (slant * sin + cos) * zoom_y, shift[:, 1]], 1)
        bends = draws[:, _AFFINE_DRAWS:].mul(self.elastic * math.sqrt(3))  # Variance elastic².
        bend_x, bend_y = bends.tensor_split(2, dim=1)
        weights = torch.stack(  # (n, 2, fields), in grid_sample's units of half an image
            [
                torch.cat([from_x, bend_x], 1) * 2 / width,
                torch.cat([from_y, bend_y], 1) * 2 / height,
            ],
            dim=1,
        )
        grid = weights @ _basis(height, width, images.device)[: weights.shape[2]]  # (n, 2, H*W)
        grid = grid.view(count, 2, height, width).permute(0, 2, 3, 1)
        padding = "zeros" if blank_background else "border"
        return F.grid_sample(images, grid, padding_mode=padding, align_corners=False)


AUGMENTATIONS = tuple(field.name for field in fields(Augmentation))


@cache
def _basis(height: int, width: int, device: torch.device) -> Tensor:
    """(fields, H*W): x, y, 1, then one smooth bump for each control point."""
    y, x = torch.meshgrid(
        torch.arange(height) - (height - 1) / 2,
        torch.arange(width) - (width - 1) / 2,
        indexing="ij",
    )
    points = torch.eye(_CONTROL_POINTS**2).view(-1, 1, _CONTROL_POINTS, _CONTROL_POINTS)
    bumps = F.interpolate(points, (height, width), mode="bicubic", align_corners=True).flatten(1)
    bumps /= bumps.square().sum(0).mean().sqrt()  # Unit draws move a pixel by 1 on average.
    return torch.cat([torch.stack([x, y, torch.ones_like(x)]).flatten(1), bumps]).to(device)
