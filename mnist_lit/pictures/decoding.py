"""Picture files to arrays."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from mnist_lit.core import limits
from mnist_lit.core.errors import UserError
from mnist_lit.formats.image_set import Array
from mnist_lit.formats.preprocessing import Depth

Picture = str | bytes  # A file's path, or its content.
# Pillow opens more, but some of those formats start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_SUFFIX = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf])$", re.IGNORECASE)
_WORKING_SIDE = 512  # A larger picture is shrunk to between this and about twice this.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TOO_LARGE = (
    f"it is over the limit of {limits.MAX_PICTURE_PIXELS:,} pixels, "
    f"or {limits.MAX_JPEG_PIXELS:,} for a JPEG"
)


class Unreadable(UserError):
    """A broken picture. The message is only the cause, since the caller knows its name."""


def has_picture_suffix(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def is_picture(path: Path) -> bool:
    if has_picture_suffix(path.name):
        return True
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4).startswith((b"\x89PNG", b"\xff\xd8\xff"))
    return False


def quietly() -> AbstractContextManager[object]:
    """Pillow warns of odd tags. Filters are shared by all threads, so this goes around them."""
    return warnings.catch_warnings(action="ignore")


def encoded(picture: Image.Image) -> bytes:
    """A picture that Pillow has opened, as a file that loses nothing."""
    plain = _upright_and_opaque(picture, _orientation(picture))
    if (depth := _depth(plain)) != "8-bit":
        plain = plain.convert("F" if depth == "float" else "I")
    plain.save(file := io.BytesIO(), "BMP" if depth == "8-bit" else "TIFF")
    return file.getvalue()


def size_of(picture: Picture) -> tuple[int, int]:
    with _opened(picture) as opened:
        return opened.size if _orientation(opened) > 4 else opened.size[::-1]


def read_grey(picture: Picture) -> Array:
    """(H, W) float32 in 0..1, for finding ink, in which only contrast counts."""
    with _opened(picture) as opened:
        factor = max(1, max(opened.size) // _WORKING_SIDE)
        # A JPEG can be decoded at a fraction of its size, many times faster.
        opened.draft("L", (max(1, opened.width // factor), max(1, opened.height // factor)))
        grey = _in_8_bits(_plain(opened)).convert("L")
        factor = math.ceil(max(grey.size) / (2.2 * _WORKING_SIDE))
        return np.asarray(grey.reduce(factor) if factor > 1 else grey, np.float32) / 255


def read_at_size(
    picture: Picture, size: tuple[int, int], legacy: bool = False
) -> tuple[Array, Depth, bool]:
    """(H, W, 1 or 3) with the file's own values, its depth, and whether it had another size."""
    with _opened(picture) as opened:
        if min(opened.size) > 4 * max(size):
            opened.draft(None, (2 * max(size),) * 2)
        plain = _in_8_bits(_plain(opened, shrinks=False)) if legacy else _plain(opened)
        if (depth := _depth(plain)) != "8-bit":
            plain = Image.fromarray(_finite(plain))
        if is_resized := plain.size != size[::-1]:
            resize = ImageOps.fit if legacy else Image.Image.resize
            plain = resize(plain, size[::-1], Image.Resampling.BILINEAR)
        return np.asarray(plain).reshape(*size, -1), depth, is_resized


def on_a_background(picture: Image.Image) -> Image.Image:
    """RGB from RGBA."""
    sample = picture.resize([min(side, 512) for side in picture.size], Image.Resampling.NEAREST)
    grey, alpha = (np.asarray(band) for band in sample.convert("LA").split())
    # Mostly clear: what is opaque is the drawing, and it needs a background that contrasts with it.
    # Mostly opaque: it is a page, and the clear parts are more of the page.
    usual = int(np.median(grey[alpha > alpha.max() // 2])) if alpha.any() else 0
    background = usual if alpha.mean() > 0.6 * 255 else 255 * (usual < 128)
    page = Image.new("RGB", picture.size, (background,) * 3)
    page.paste(picture, mask=picture)
    return page


@cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


@contextmanager
def _opened(picture: Picture) -> Iterator[Image.Image]:
    try:
        file = io.BytesIO(picture) if isinstance(picture, bytes) else picture
        with Image.open(file, formats=_formats()) as opened:
            is_jpeg = opened.format in ("JPEG", "MPO")
            most = limits.MAX_JPEG_PIXELS if is_jpeg else limits.MAX_PICTURE_PIXELS
            if opened.width * opened.height > most:
                raise Image.DecompressionBombError
            yield opened
    except Image.DecompressionBombError as error:
        raise Unreadable(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise Unreadable("it is no PNG, JPEG, BMP, GIF, TIFF, WebP, PNM or AVIF picture") from error
    except Exception as error:  # A decoder can raise anything on a damaged file.
        cause = getattr(error, "strerror", None) or "it is truncated or damaged"
        raise Unreadable(cause) from error


def _orientation(picture: Image.Image) -> int:
    """Only this tag is read. `exif_transpose` writes all of them back, and fails on odd ones."""
    with suppress(Exception):
        if picture.info.keys() & {"exif", "xmp", "Raw profile type exif"}:
            return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _depth(picture: Image.Image) -> Depth:
    return "float" if picture.mode == "F" else "integer" if picture.mode[0] == "I" else "8-bit"


def _plain(picture: Image.Image, shrinks: bool = True) -> Image.Image:
    picture.load()
    orientation = _orientation(picture)
    # Each conversion copies the picture, so a huge one first loses pixels that no size needs.
    factor = math.isqrt(picture.width * picture.height) // (4 * _WORKING_SIDE)
    if shrinks and factor > 1:
        smaller = [-(-side // factor) for side in picture.size]
        picture = picture.resize(smaller, Image.Resampling.NEAREST)
    return _upright_and_opaque(picture, orientation)


def _upright_and_opaque(picture: Image.Image, orientation: int) -> Image.Image:
    """Grey or RGB in 8 bits, or else one channel of its own depth."""
    if _depth(picture) == "8-bit" and picture.has_transparency_data:
        picture = on_a_background(picture.convert("RGBA"))
    elif _depth(picture) == "8-bit" and picture.mode not in ("L", "RGB"):
        picture = picture.convert("RGB")
    return picture.transpose(_TURNS[orientation]) if orientation in _TURNS else picture


def _finite(picture: Image.Image) -> Array:
    return np.nan_to_num(np.asarray(picture, np.float32), posinf=0, neginf=0)


def _in_8_bits(picture: Image.Image) -> Image.Image:
    """By its own brightest value. Converting a deep picture to "L" would clip it."""
    if _depth(picture) == "8-bit":
        return picture
    values = _finite(picture).clip(0)
    white = full_scale(float(values.max()), (1, 8, 10, 12, 14, 16))
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


def full_scale(highest: float, bits: tuple[int, ...] = (8, 10, 12, 14, 16)) -> float:
    """Cameras put 10, 12 or 14 bits in 16."""
    return next((2.0**count - 1 for count in bits if highest < 2**count), highest)
