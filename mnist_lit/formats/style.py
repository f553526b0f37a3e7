"""What kind of image a data set holds, and which way up."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from mnist_lit.formats.image_set import Array

_MOST_MEANS, _MEAN_SIDE = 64, 10


@dataclass(frozen=True)
class ImageStyle:
    """The defaults describe MNIST."""

    # ink: strokes on a plain background. object: a solid thing on one. scene: anything else.
    kind: Literal["ink", "object", "scene"] = "ink"
    light_background: bool = False
    extent: float = 20 / 28  # The figure's longer side, as a share of the frame.
    brightness: float = 0.13  # The mean distance of a pixel from the background.

    @classmethod
    def of(cls, images: Array) -> Self:
        """Judge a sample of images (n, H, W) in 0..1."""
        light_background = bool(np.median(corners(images)) > 0.5)
        images = 1 - images if light_background else images
        figure = images > 0.1
        # No pen stroke is as wide as two fifths of the frame.
        blocks = _runs(_runs(figure, 2), 1)
        solid = np.mean(np.any(blocks, axis=(1, 2))) > 0.35
        return cls(
            kind="scene" if (corners(images) > 0.1).mean() > 0.25 else "object" if solid else "ink",
            light_background=light_background,
            extent=float(np.median(extents(figure)[0])),
            brightness=float(images.mean()),
        )


def corners(images: Array) -> Array:
    return images[..., [0, 0, -1, -1], [0, -1, 0, -1]]


def mass_offsets(images: Array) -> Array:
    """(n, 2) how far down and across each image's (n, H, W) mass lies from its middle pixel."""
    moments = [
        images.sum(3 - axis) @ (np.arange(images.shape[axis]) - images.shape[axis] // 2)
        for axis in (1, 2)
    ]
    return np.asarray(np.stack(moments, axis=1) / images.sum((1, 2)).clip(1e-6)[:, None])


def coarse_class_means(images: Array, codes: Array) -> tuple[str, ...]:
    """Coarse means of the commonest classes of images (n, H, H), as hexadecimal bytes."""
    if images.shape[1] != images.shape[2]:
        return ()
    coarse, counts = _coarse(images).reshape(len(images), -1), np.bincount(codes)
    classes = np.argsort(-counts, kind="stable")[:_MOST_MEANS]
    means = [coarse[codes == code].mean(0) for code in classes if counts[code]]
    return tuple((255 * mean.clip(0, 1)).round().astype(np.uint8).tobytes().hex() for mean in means)


def seems_transposed(images: Array, class_means: tuple[str, ...]) -> bool:
    """Whether most images (n, H, H) are clearly more like some class once they are transposed."""
    if not class_means or len(images) < 10:
        return False
    coarse = _coarse(images)
    known = _normalized(np.array([list(bytes.fromhex(s)) for s in class_means], float))
    as_given, turned = (
        (_normalized(view.reshape(len(view), -1)) @ known.T).max(1)
        for view in (coarse, coarse.swapaxes(1, 2))
    )
    return bool(np.mean(turned > as_given) >= 0.75 and np.mean(turned - as_given) > 0.08)


def _coarse(images: Array) -> Array:
    edges = np.unique(np.arange(_MEAN_SIDE) * images.shape[1] // _MEAN_SIDE)
    sides = np.diff(edges, append=images.shape[1])
    sums = np.add.reduceat(np.add.reduceat(images, edges, axis=1), edges, axis=2)
    return np.asarray(sums / np.outer(sides, sides))


def _normalized(rows: Array) -> Array:
    centred = rows - rows.mean(1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9)  # type: ignore[no-any-return]


def _runs(filled: Array, axis: int) -> Array:
    """Where a run of True starts that is two fifths as long as the axis."""
    length = math.ceil(0.4 * filled.shape[axis])
    totals = np.insert(filled.cumsum(axis, np.int32), 0, 0, axis).swapaxes(axis, -1)
    return (totals[..., length:] - totals[..., :-length] == length).swapaxes(axis, -1)  # type: ignore[no-any-return]


def extents(figures: Array) -> tuple[Array, Array]:
    """Of masks (n, H, W): each box's longer side, and its distance from the middle, as shares."""
    filled = [np.asarray(figures.any(axis)) for axis in (1, 2)]
    before, after = (
        np.array([f[:, ::way].argmax(1) / f.shape[1] for f in filled]) for way in (1, -1)
    )
    return (1 - before - after).max(0) * filled[0].any(1), np.abs(before - after).max(0) / 2
