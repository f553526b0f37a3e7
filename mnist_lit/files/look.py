"""What kind of image a data set holds, so that a photo can be made to look like it."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mnist_lit.files.image_set import Array


@dataclass(frozen=True)
class Look:
    """The defaults describe MNIST."""

    # ink: strokes on a blank ground. object: a solid thing on a blank ground. scene: no ground.
    kind: Literal["ink", "object", "scene"] = "ink"
    light_ground: bool = False
    extent: float = 20 / 28  # The figure's longer side, as a share of the frame.
    brightness: float = 0.13  # The mean distance of a pixel from the ground.

    @classmethod
    def of(cls, images: Array) -> Self:
        """Judge a sample of images (n, H, W) in 0..1."""
        corners = images[:, [0, 0, -1, -1], [0, -1, 0, -1]]
        light_ground = bool(np.median(corners) > 0.5)
        if light_ground:
            images, corners = 1 - images, 1 - corners
        figure = images > 0.1
        spans = [_span(np.asarray(figure.any(axis))) for axis in (1, 2)]
        # No pen stroke is as wide as two fifths of the frame.
        window = [math.ceil(0.4 * side) for side in images.shape[1:]]
        wide = sliding_window_view(figure, window[1], axis=2).all(-1)
        blocks = sliding_window_view(wide, window[0], axis=1).all(-1)
        solid = np.mean(np.any(blocks, axis=(1, 2))) > 0.35
        return cls(
            kind="scene" if (corners > 0.1).mean() > 0.25 else "object" if solid else "ink",
            light_ground=light_ground,
            extent=float(np.median(np.maximum(*spans))),
            brightness=float(images.mean()),
        )


def _span(filled: Array) -> Array:
    """(n, side) booleans to the share of the side from the first True to the last."""
    span: Array = 1 - (filled.argmax(1) + filled[:, ::-1].argmax(1)) / filled.shape[1]
    return span
