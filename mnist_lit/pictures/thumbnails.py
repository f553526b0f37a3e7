"""Images as small PNG pictures, for pages and notebooks."""

import base64
import io

import numpy as np
from PIL import Image

from mnist_lit.formats.image_set import Array


def as_picture(image: Array) -> Image.Image:
    """From (C, H, W) in 0..1."""
    levels = (255 * np.clip(image, 0, 1)).round().astype(np.uint8)
    return Image.fromarray(levels[0] if len(levels) == 1 else levels.transpose(1, 2, 0))


def data_url(image: Array, side: int = 128) -> str:
    (shown := as_picture(image)).thumbnail((side, side))
    shown.save(file := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
