"""Decode a small picture that needs no turning, filling or resizing.

Pillow takes twice as long to open such a file as OpenCV takes to decode it.
"""

import struct
from contextlib import suppress

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array

_MOST_BYTES = 2**16
_GREY, _RGB = 0, 2  # PNG's colour types.


def read_tiny(picture: str | bytes, size: tuple[int, int]) -> Array | None:
    """(H, W, 3) uint8, or None for any file but a whole, plain PNG or JPEG of that size."""
    if size[0] * size[1] > _MOST_BYTES // 4:
        return None
    with suppress(OSError, cv2.error):
        if isinstance(data := picture, str):
            with open(data, "rb", buffering=0) as file:  # noqa: PTH123
                data = file.read(_MOST_BYTES)
        if _is_plain_jpeg(data, size) or _is_plain_png(data, size):
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
            return pixels if pixels is not None and pixels.shape[:2] == size else None
    return None


def _is_plain_jpeg(data: bytes, size: tuple[int, int]) -> bool:
    frame = data.find(b"\xff\xc0")  # The header of a baseline picture.
    return (
        data.startswith(b"\xff\xd8")
        and data.endswith(b"\xff\xd9")
        and data[frame + 5 : frame + 9] == struct.pack(">HH", *size)
        and data[frame + 9 : frame + 10] in (b"\1", b"\3")  # Channels.
        and b"\xff\xe1" not in data[:frame]  # EXIF or XMP, which may turn it.
    )


def _is_plain_png(data: bytes, size: tuple[int, int]) -> bool:
    return (
        data.startswith(b"\x89PNG")
        and data[-8:-4] == b"IEND"
        and data[16:25] == struct.pack(">IIB", *size[::-1], 8)  # And bits a channel.
        and data[25] in (_GREY, _RGB)
        and not any(chunk in data for chunk in (b"tRNS", b"eXIf", b"Raw profile", b"xmp"))
    )
