"""Remove the boxes of a form from around the writing."""

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.pictures.framing import cropped, stroke_width


def without_boxes(strokes: Array) -> Array:
    """`strokes` (H, W) says where there is ink. A box goes only if something is written in it."""
    result = strokes.astype(np.uint8)
    for outline in cv2.findContours(result, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        sides = cv2.minAreaRect(outline)[1]
        # A round 0 fills 79% of its rectangle.
        if min(sides) < 14 or cv2.contourArea(outline) < 0.88 * sides[0] * sides[1]:
            continue
        left, top, across, down = cv2.boundingRect(outline)
        window = result[top : top + down, left : left + across]
        inside = np.zeros_like(window)
        cv2.drawContours(inside, [cv2.convexHull(outline)], 0, 1, -1, offset=(-left, -top))
        depth = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
        # The frame ends at the depth at which there is no longer ink most of the way round.
        ring = depth[inside > 0].astype(int)
        rings = np.bincount(ring, window[inside > 0]) / np.bincount(ring).clip(1)
        frame = next(
            (n for n in range(2, len(rings)) if rings[n] < 0.3 and rings[:n].max() > 0.5),
            len(rings),
        )
        within = depth > frame + max(1, 0.02 * min(sides))
        content = window * within
        if across > 1.6 * down:  # A comb of boxes has walls between them.
            walls = content.sum(0) > 0.96 * within.sum(0).clip(1)
            content[:, np.convolve(walls, np.ones(5), "same") > 0] = 0
        is_written = len(cropped(content, 0)) > max(0.25 * down, 3 * stroke_width(content))
        if frame < 0.2 * min(sides) and is_written:
            window[inside > 0] = content[inside > 0]
    return result > 0
