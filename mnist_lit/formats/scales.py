"""Which values stand for black and white in a file."""

import math

import numpy as np

from mnist_lit.core.errors import UserError, require
from mnist_lit.formats.image_set import Array, ImageSet, Scale

USUAL_SCALES: tuple[Scale, ...] = ((0, 1), (-0.5, 0.5), (-1, 1), (0, 16), (0, 255))
_CURE = "state the file's scale with --data.pixel_range=[LOW,HIGH]."
_FEW_ROWS = 5  # Fewer images say too little about their source to refuse it.
_FAINT = 0.55  # Of the training images' contrast. Less than this is another scale.


def training_scale(images: ImageSet, stated: Scale | None, rows: Array | None = None) -> Scale:
    """Black and white, from the values of `rows`."""
    if images.picture_format:
        return images.picture_format.scale
    if stated:
        return _checked(images, stated)
    lows, highs = (ends if rows is None else ends[rows] for ends in images.row_ranges)
    low, high = float(lows.min()), float(highs.max())
    require(low < high, f"{images.path}: every pixel is {low:g}, so there is nothing to learn.")
    _refuse_strays(images)
    return usual_scale(low, high)


def matching_scale(
    images: ImageSet, sample: Array, stated: Scale | None, trained: Scale, mean: float, std: float
) -> Scale:
    """The scale on which later images have about the training images' `mean` and `std`."""
    if stated:
        return _checked(images, stated)
    low, high = images.value_range
    own_mean = float(sample.mean(dtype=float))
    own_std = float(sample.std(dtype=float))

    def contrast(scale: Scale) -> float:
        return own_std / (scale[1] - scale[0]) / std

    def shift(scale: Scale) -> float:
        return abs((own_mean - scale[0]) / (scale[1] - scale[0]) - mean) / std

    def holds(scale: Scale) -> bool:
        room = 0.4 * (scale[1] - scale[0])  # Noise and resampling overshoot.
        return scale[0] - room <= low and high <= scale[1] + room

    if std > 0.5 and _FAINT < contrast(trained) < 1 / _FAINT and shift(trained) < 1:
        return trained  # A plain Trainer fed the model values beyond 0..1, such as these.
    is_faint = contrast(trained) < _FAINT and high - low < _FAINT * (trained[1] - trained[0])
    if holds(trained) and (low == high or not is_faint):
        return trained
    _refuse_strays(images)
    scales = [scale for scale in (trained, *USUAL_SCALES, (0, 65535)) if holds(scale)]
    best = min(scales, key=lambda s: abs(math.log(contrast(s) or 1)) + shift(s), default=None)
    if best and _FAINT < contrast(best) < 1 / _FAINT and shift(best) < 1:
        return best
    if len(images) < _FEW_ROWS and low < high:
        return best if best and high - low > 0.1 * (best[1] - best[0]) else (low, high)
    raise UserError(
        f"{images.path}: its pixels span {low:g}..{high:g}, and the model was trained on "
        f"{trained[0]:g}..{trained[1]:g}.\nTo convert it, {_CURE}"
    )


def _limits(scale: Scale) -> Scale:
    """The scale, with room for the rounding of a file's decimals."""
    rounding = 0.002 * (scale[1] - scale[0])
    return scale[0] - rounding, scale[1] + rounding


def usual_scale(low: float, high: float) -> Scale:
    """The narrowest usual scale that holds the values, if they span half of it, or their range."""
    for scale in USUAL_SCALES:
        bottom, top = _limits(scale)
        if bottom <= low and high <= top:
            return scale if high - low >= (scale[1] - scale[0]) / 2 else (low, high)
    return low, high


def _checked(images: ImageSet, scale: Scale) -> Scale:
    low, high = images.value_range
    require(
        scale[0] <= low and high <= scale[1] and scale[0] < scale[1],
        f"{images.path}: its pixels span {low:g}..{high:g}, outside pixel_range {list(scale)}.",
    )
    return scale


def _refuse_strays(images: ImageSet) -> None:
    """A typo such as 2555, or a row of totals, must not set the scale for the whole file."""
    names = images.arrangement.columns if images.pixels.shape[1] == 1 else ()
    pixels, (lows, highs) = images.pixels.reshape(len(images), -1), images.row_ranges
    for scale in USUAL_SCALES:
        bottom, top = _limits(scale)
        strays = np.flatnonzero((lows < bottom) | (highs > top))
        if not len(strays):
            return
        if len(strays) <= max(1, len(images) // 100) and len(images) >= 10:
            row = int(strays[0])
            pixel = int(np.argmax((pixels[row] < bottom) | (pixels[row] > top)))
            column = f"column {names[pixel]}" if names else f"pixel {pixel + 1}"
            raise UserError(
                f"{images.path}: {images.place(row)}, {column} holds {pixels[row, pixel]:g}, but "
                f"nearly all rows lie in {scale[0]}..{scale[1]}.\n"
                f"Correct it. If it is right, {_CURE}"
            )
