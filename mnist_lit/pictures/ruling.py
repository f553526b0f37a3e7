"""Remove the lines of ruled and squared paper from a map of ink."""

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array

_RULING_ANGLES = np.arange(-12, 12.1, 0.5)  # Degrees.


def without_ruling(ink: Array) -> tuple[Array, float]:
    """Remove thin straight lines that cross the picture. Of several, return the strength too."""
    if min(ink.shape) < 64:
        return ink, 0.0
    across = _ruling(ink)
    down = _ruling(np.ascontiguousarray(ink.T)).T
    if _count(across) > 3 and not down.any():  # Ruled paper may have a margin.
        down = _ruling(np.ascontiguousarray(ink.T), is_ruled=True).T
    elif _count(down.T) > 3 and not across.any():
        across = _ruling(ink, is_ruled=True)
    lines = np.maximum(across, down)
    if not lines.any():
        return ink, 0.0
    cleaned = np.maximum(ink - 1.15 * lines, np.median(ink[::4, ::4]))
    # Where a stroke crosses a line, it goes on at both sides.
    reach = max(ink.shape) // 100 * 2 + 5
    bridged = cv2.morphologyEx(cleaned, cv2.MORPH_CLOSE, np.ones((reach, reach), np.uint8))
    return np.where(lines > 0, np.minimum(ink, bridged), ink), float(lines.max()) * (
        _count(across) + _count(down.T) > 1
    )


def _count(lines: Array) -> int:
    return _runs(lines[:, lines.shape[1] // 2] > 0)


def _runs(is_line: Array) -> int:
    """How many stretches of neighbouring rows are marked."""
    return int(np.count_nonzero(np.diff(is_line, prepend=False) & is_line))


def _ruling(ink: Array, is_ruled: bool = False) -> Array:
    """(H, W) the strength of lines that run roughly along the rows."""
    height, width = ink.shape
    narrow = cv2.resize(ink, (24, height), interpolation=cv2.INTER_AREA)
    thickest = max(ink.shape) // 80 * 2 + 3
    narrow = cv2.morphologyEx(narrow, cv2.MORPH_TOPHAT, np.ones((2 * thickest + 1, 1), np.uint8))

    if np.count_nonzero(narrow.max(0) > 0.025) < 19:  # No line could fill most of a row.
        return np.zeros_like(ink)

    def sheared(image: Array, degrees: float) -> Array:
        slope = np.tan(np.radians(degrees)) * width / image.shape[1]
        shear = np.array([[1, 0, 0], [slope, 1, -slope * (image.shape[1] - 1) / 2]])
        return cv2.warpAffine(image, shear, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    def profile(degrees: float) -> Array:
        """(H,) what most of each row reaches. Handwriting leaves much of a row blank."""
        return np.sort(sheared(narrow, degrees), axis=1)[:, 5]

    def sharpness(degrees: float) -> float:
        return float(np.square(profile(degrees)).sum())

    rough = max(_RULING_ANGLES, key=sharpness)
    angle = max(rough + np.arange(-0.4, 0.41, 0.1), key=sharpness)
    is_line = profile(angle) > 0.025
    lines = _runs(is_line)
    near_line = np.convolve(is_line, np.ones(5), "same") > 0
    if not lines:
        return np.zeros_like(ink)
    level = sheared(ink, angle)
    if not _are_printed(sheared(narrow, angle)[is_line], lines, level[~near_line], is_ruled):
        return np.zeros_like(ink)
    typical = cv2.dilate(
        np.median(level[:, ::4], axis=1, keepdims=True).astype(np.float32),
        np.ones((3, 1), np.uint8),
    )
    return sheared(np.repeat((typical[:, 0] * near_line).reshape(-1, 1), width, axis=1), -angle)


def _are_printed(lines: Array, count: int, rest: Array, is_ruled: bool) -> bool:
    """A 1, or the bar of a 7, can cross most of a picture too. A printed line crosses all of it."""
    along = lines.max(0)  # (24,)
    strength = float(np.median(along))
    if count >= 4:
        return True
    if min(along[0], along[-1]) < 0.4 * strength or not rest.size:
        return False
    # In a tight crop a stroke does reach both edges. But it is as dark as the rest, which does too.
    is_dark = rest > 0.5 * rest.max()
    is_tight = is_dark[:, [0, -1]].any() or is_dark[[0, -1]].any()
    return bool(
        is_ruled
        or strength < 0.6 * rest.max()
        or (not is_tight and rest.max() > 0.5 * strength)
        or (count > 1 and rest.max() < 0.5 * strength)
    )
