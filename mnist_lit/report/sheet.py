"""A PNG sheet of captioned images, for `--preview`."""

import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mnist_lit.files.image_set import Array
from mnist_lit.text import printable

_SIDE, _GAP, _CAPTION, _COLUMNS = 112, 10, 34, 10


def draw_sheet(images: Array, captions: Sequence[Sequence[str]]) -> bytes:
    """Draw images (n, H, W) in 0..1, each above a caption of up to two lines."""
    columns = min(_COLUMNS, len(images))
    step_x, step_y = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    sheet = Image.new(
        "L", (columns * step_x + _GAP, math.ceil(len(images) / columns) * step_y + _GAP), 255
    )
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    size = [max(1, _SIDE * side // max(images.shape[1:])) for side in images.shape[:0:-1]]
    for n, (image, caption) in enumerate(zip(images, captions, strict=True)):
        x, y = _GAP + n % columns * step_x, _GAP + n // columns * step_y
        picture = Image.fromarray((255 * np.clip(image, 0, 1)).astype(np.uint8))
        sheet.paste(picture.resize(size, Image.Resampling.NEAREST), (x, y))
        lines = [printable(line)[-17:] for line in caption]
        draw.multiline_text((x, y + _SIDE + 2), "\n".join(lines), 0, font, spacing=2)
    sheet.save(file := io.BytesIO(), "PNG")
    return file.getvalue()
