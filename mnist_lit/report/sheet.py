"""Images as PNG: one for a page, or a sheet of captioned ones for `--preview`."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from mnist_lit.core.text import printable
from mnist_lit.formats.image_set import Array
from mnist_lit.inference.prediction import Prediction
from mnist_lit.pictures import REMARKS
from mnist_lit.pictures.thumbnails import as_picture

_SIDE, _GAP, _CAPTION, _COLUMNS = 112, 10, 34, 10


def draw_sheet(images: Array, captions: Sequence[Sequence[str]]) -> bytes:
    """Draw images (n, C, H, W) in 0..1, each above a caption of up to two lines."""
    columns = min(_COLUMNS, len(images))
    step_x, step_y = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    sheet = Image.new(
        "RGB", (columns * step_x + _GAP, math.ceil(len(images) / columns) * step_y + _GAP), "white"
    )
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    size = [max(1, _SIDE * side // max(images.shape[2:])) for side in images.shape[:1:-1]]
    for n, (image, caption) in enumerate(zip(images, captions, strict=True)):
        x, y = _GAP + n % columns * step_x, _GAP + n // columns * step_y
        sheet.paste(as_picture(image).resize(size, Image.Resampling.NEAREST), (x, y))
        lines = [printable(line)[-17:] for line in caption]
        draw.multiline_text((x, y + _SIDE + 2), "\n".join(lines), "black", font, spacing=2)
    sheet.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def draw_prediction(prediction: Prediction) -> bytes:
    """Each character or picture as the model saw it, above its answer and its source."""
    captions = []
    for entry, probabilities in prediction.seen_as:
        remark = prediction.notes[entry]
        answer = remark if remark in REMARKS else "unreadable"
        answer = answer if remark else prediction.class_names[probabilities.argmax()]
        captions.append([answer, Path(prediction.sources[entry]).name])
    return draw_sheet(prediction.seen_with_channels, captions)
