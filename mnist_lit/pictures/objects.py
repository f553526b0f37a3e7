"""Find a solid thing on a plain ground."""

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array

_FLAT = 0.02


def find_object(grey: Array) -> Array | None:
    """A solid thing on a plain ground, as Fashion-MNIST shows it: bright on 0, shading kept."""
    y, x = np.mgrid[-1 : 1 : grey.shape[0] * 1j, -1 : 1 : grey.shape[1] * 1j]
    terms = np.stack([np.ones_like(x), x, y], axis=-1)
    edge = (np.abs(x) == 1) | (np.abs(y) == 1)
    # The ground is a plane fitted to the frame's edge, less any part that the object covers.
    offset = np.abs(grey - np.median(grey[edge]))
    edge &= offset <= np.percentile(offset[edge], 80)
    ground = terms @ np.linalg.lstsq(terms[edge], grey[edge])[0]
    contrast = np.abs(grey - ground).astype(np.float32)
    smooth = cv2.blur(contrast, (side := max(1, max(grey.shape) // 150), side))
    least = max(_FLAT, 0.08 * float(smooth.max()), 3 * float(np.median(contrast[edge])))
    _, parts, boxes, _ = cv2.connectedComponentsWithStats((smooth > least).astype(np.uint8))
    areas = np.r_[0, boxes[1:, cv2.CC_STAT_AREA]]
    if areas.max() < 0.005 * grey.size:
        return None
    figure: Array = contrast * (areas > 0.05 * areas.max())[parts]
    return figure
