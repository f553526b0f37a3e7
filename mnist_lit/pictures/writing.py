"""Tell writing from a scene or a pattern that happens to have thin dark parts."""

from collections.abc import Sequence

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.pictures.characters import Character, Confidence
from mnist_lit.pictures.framing import stroke_width


def is_writing(
    grey: Array, ink: Array, characters: Sequence[Character], confidence: Confidence
) -> bool:
    """Writing is strokes of one width, on a ground that is even around them."""
    sample = characters[:: 1 + len(characters) // 12]
    weights = [float(character.figure.sum()) for character in sample]
    measures = [_measures(grey, ink, character) for character in sample]
    unevenness, crowding, blot, bulge = np.average(measures, 0, weights)
    if blot > 0.6 or bulge > 2.4:
        return False
    if unevenness < 0.02 or _is_two_toned(grey) or _is_two_toned(ink / ink.max()):
        return True
    # Paper can be grainy or shaded, but then it is nearly empty.
    if unevenness > (0.2 if crowding < 0.33 else 0.1) or (crowding > 0.5 and unevenness > 0.07):
        return False
    if unevenness < 0.06 and len(characters) == 1:
        return True
    return bool(
        np.average([confidence(character.figure) for character in sample], 0, weights) > 0.75
    )


def _measures(grey: Array, ink: Array, character: Character) -> tuple[float, float, float, float]:
    """Around one character:

    - how far the ground departs from smooth lighting, as a share of the ink's contrast;
    - the share of its surroundings that is ink;
    - its thickest place, as a share of its size, and against its usual stroke.
    """
    solid = character.figure > 0.5
    width, (down, across) = stroke_width(solid), solid.shape
    own = np.s_[character.top : character.top + down, character.left : character.left + across]
    darkness, level = (float(np.median(image[own][solid])) for image in (ink, grey))
    thickest = float(cv2.distanceTransform(np.pad(solid, 1).astype(np.uint8), cv2.DIST_L2, 3).max())
    shape = (2 * thickest - 1) / max(down, across), thickest / (0.5 * width + 1)

    margin = round(max(0.5 * max(down, across), 3 * width + 3))
    around = tuple(slice(max(0, side.start - margin), side.stop + margin) for side in own)
    halo = np.ones((2 * round(0.4 * width) + 3,) * 2, np.uint8)
    step = max(1, min(ink[around].shape) // 50)
    is_ground = (
        cv2.dilate((ink[around] > 0.4 * darkness).astype(np.uint8), halo)[::step, ::step] == 0
    )
    if is_ground.mean() < 0.03:
        return 1, 1, *shape
    # Smoothing takes out grain and ruled lines.
    coarse = cv2.blur(grey[around], (step, step))[::step, ::step].copy()
    ground = cv2.medianBlur(coarse, 3)[is_ground]
    terms = np.column_stack([np.ones(len(ground)), *np.nonzero(is_ground)])
    slope = terms @ np.linalg.lstsq(terms, ground)[0]
    # Light falls off in one direction, gently or at the edge of a shadow.
    curves = np.vander((slope - slope.mean()) / (slope.std() + 1e-9), 6)
    rest = np.abs(ground - curves @ np.linalg.lstsq(curves, ground)[0])
    contrast = max(abs(float(np.median(ground)) - level), 1e-3)
    return min(1, float(np.percentile(rest, 75)) / contrast), 1 - float(is_ground.mean()), *shape


def _is_two_toned(grey: Array) -> bool:
    """Whether the best split into dark and light leaves little variance, as in a tight crop."""
    levels = (255 * grey).astype(np.uint8)
    is_light = levels > cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[0]
    within = sum(
        float(levels[side].var() * side.mean()) for side in (is_light, ~is_light) if side.any()
    )
    return within < 0.1 * float(levels.var())
