"""Which values stand for black and white in a file."""

import numpy as np

from mnist_lit.errors import UserError, require
from mnist_lit.files.image_set import ImageSet, Scale

USUAL_SCALES: tuple[Scale, ...] = ((0, 1), (-1, 1), (0, 16), (0, 255))
_CURE = "State the file's scale with --data.pixel_range=[LOW,HIGH]."


def training_scale(images: ImageSet, stated: Scale | None) -> Scale:
    """The usual scale that the values fill at least half of, or else their own range."""
    if stated is not None:
        return _checked(images, stated)
    low, high = images.value_range
    require(low < high, f"{images.path}: every pixel is {low:g}, so there is nothing to learn.")
    if usual := _usual_scale(low, high, fill=0.5):
        return usual
    _refuse_strays(images)
    return low, high


def matching_scale(images: ImageSet, trained: Scale, stated: Scale | None) -> Scale:
    """The scale of test or prediction data, for a model whose training data had `trained`."""
    if stated is not None:
        return _checked(images, stated)
    low, high = images.value_range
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
    _refuse_strays(images)
    raise UserError(
        f"{images.path}: its pixels span {low:g}..{high:g}, and the model was trained on "
        f"{trained[0]:g}..{trained[1]:g}. {_CURE}"
    )


def _usual_scale(low: float, high: float, fill: float) -> Scale | None:
    """The narrowest usual scale that holds the values, if they span enough of it."""
    for bottom, top in USUAL_SCALES:
        rounding = 0.002 * (top - bottom)
        if bottom - rounding <= low and high <= top + rounding:
            return (bottom, top) if high - low >= fill * (top - bottom) else None
    return None


def _checked(images: ImageSet, scale: Scale) -> Scale:
    low, high = images.value_range
    require(
        scale[0] <= low and high <= scale[1] and scale[0] < scale[1],
        f"{images.path}: its pixels span {low:g}..{high:g}, outside pixel_range {list(scale)}.",
    )
    return scale


def _refuse_strays(images: ImageSet) -> None:
    """A typo such as 2555 must not set the scale for the whole file."""
    pixels = images.pixels.reshape(len(images), -1)
    lows, highs = pixels.min(1), pixels.max(1)
    for bottom, top in USUAL_SCALES:
        strays = np.flatnonzero((lows < bottom) | (highs > top))
        if 0 < len(strays) <= max(1, len(images) // 100) and len(images) >= 10:
            row = int(strays[0])
            pixel = int(np.argmax((pixels[row] < bottom) | (pixels[row] > top)))
            column = f"column {images.columns[pixel]}" if images.columns else f"pixel {pixel + 1}"
            raise UserError(
                f"{images.path}: {images.place(row)}, {column} holds {pixels[row, pixel]:g}, but "
                f"nearly all rows lie in {bottom}..{top}. Correct it, or s{_CURE[1:]}"
            )
