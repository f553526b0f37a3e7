"""Which values stand for black and white in a file."""

import numpy as np

from mnist_lit.errors import UserError, require
from mnist_lit.files.image_set import ImageSet, Scale

USUAL_SCALES: tuple[Scale, ...] = ((0, 1), (-1, 1), (0, 16), (0, 255))
_CURE = "state the file's scale with --data.pixel_range=[LOW,HIGH]."


def training_scale(images: ImageSet, stated: Scale | None) -> Scale:
    """The usual scale that the values fill at least half of, or else their own range."""
    if stated is not None:
        return _checked(images, stated)
    low, high = images.value_range
    require(low < high, f"{images.path}: every pixel is {low:g}, so there is nothing to learn.")
    _refuse_strays(images)
    return _usual_scale(low, high, fill=0.5) or (low, high)


def matching_scale(images: ImageSet, trained: Scale, stated: Scale | None) -> Scale:
    """The scale of test or prediction data, for a model whose training data had `trained`."""
    if stated is not None:
        return _checked(images, stated)
    low, high = images.value_range
    _refuse_strays(images)
    own = _usual_scale(low, high, fill=0.75)
    # A scale that was only the training data's range may be overshot a little by new data.
    slack = 0 if trained in USUAL_SCALES else 0.25 * (trained[1] - trained[0])
    fits = trained[0] - slack <= low and high <= trained[1] + slack
    if fits and (low == high == trained[0] or high - low >= 0.6 * (trained[1] - trained[0])):
        return trained
    if own and trained in USUAL_SCALES:
        return own
    if fits and _usual_scale(low, high, fill=0) in (trained, None) and trained in USUAL_SCALES:
        return trained  # Dim images: no narrower scale holds them.
    raise UserError(
        f"{images.path}: its pixels span {low:g}..{high:g}, and the model was trained on "
        f"{trained[0]:g}..{trained[1]:g}.\nTo convert it, {_CURE}"
    )


def _limits(scale: Scale) -> Scale:
    """The scale, with room for the rounding of a file's decimals."""
    rounding = 0.002 * (scale[1] - scale[0])
    return scale[0] - rounding, scale[1] + rounding


def _usual_scale(low: float, high: float, fill: float) -> Scale | None:
    """The narrowest usual scale that holds the values, if they span enough of it."""
    for scale in USUAL_SCALES:
        bottom, top = _limits(scale)
        if bottom <= low and high <= top:
            return scale if high - low >= fill * (scale[1] - scale[0]) else None
    return None


def _checked(images: ImageSet, scale: Scale) -> Scale:
    low, high = images.value_range
    require(
        scale[0] <= low and high <= scale[1] and scale[0] < scale[1],
        f"{images.path}: its pixels span {low:g}..{high:g}, outside pixel_range {list(scale)}.",
    )
    return scale


def _refuse_strays(images: ImageSet) -> None:
    """A typo such as 2555, or a row of totals, must not set the scale for the whole file."""
    pixels, (lows, highs) = images.pixels.reshape(len(images), -1), images.row_ranges
    for scale in USUAL_SCALES:
        bottom, top = _limits(scale)
        strays = np.flatnonzero((lows < bottom) | (highs > top))
        if 0 < len(strays) <= max(1, len(images) // 100) and len(images) >= 10:
            row = int(strays[0])
            pixel = int(np.argmax((pixels[row] < bottom) | (pixels[row] > top)))
            column = f"column {images.columns[pixel]}" if images.columns else f"pixel {pixel + 1}"
            raise UserError(
                f"{images.path}: {images.place(row)}, {column} holds {pixels[row, pixel]:g}, but "
                f"nearly all rows lie in {scale[0]}..{scale[1]}.\n"
                f"Correct it. If it is right, {_CURE}"
            )
