"""Picture files to arrays."""

import io
import math
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.image_set import Array
from mnist_lit.core.limits import MAX_PICTURE_PIXELS

Picture = str | Path | IO[bytes]
# Pillow opens more, but some of those formats start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_SUFFIX = re.compile(r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf])$", re.IGNORECASE)
_NUMBER = re.compile(r"\d+")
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


def has_picture_suffix(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def is_picture(path: Path) -> bool:
    if has_picture_suffix(path.name):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4).startswith((b"\x89PNG", b"\xff\xd8\xff"))


def holds_pictures(folder: Path, least: int = 1) -> bool:
    return any(islice(_walk(str(folder), "", depth=8), least - 1, None))


def in_folder(folder: Path, may_be_empty: bool = False, depth: int = 8) -> list[str]:
    """The paths, from the folder, of the pictures in and below it, with 2.png before 10.png."""
    found = list(_walk(str(folder), "", depth))
    require(may_be_empty or bool(found), f"{folder} holds no pictures.")
    return sorted(found, key=lambda name: _NUMBER.sub(lambda n: n[0].zfill(20), name) + name)


def quietly() -> AbstractContextManager[object]:
    """Pillow warns of odd tags. Filters are shared by all threads, so this goes around them."""
    return warnings.catch_warnings(action="ignore")


def encoded(picture: Image.Image) -> io.BytesIO:
    """A picture that Pillow has opened, as a file that loses nothing."""
    _plain(picture).save(file := io.BytesIO(), "BMP")
    return file


def size_of(picture: Picture, name: str) -> tuple[int, int]:
    with _opened(picture, name) as opened:
        return opened.size if _orientation(opened) > 4 else opened.size[::-1]


def read_grey(picture: Picture, name: str) -> Array:
    """(H, W) float32 in 0..1, upright, with any transparency filled in."""
    with _opened(picture, name) as opened:
        factor = max(1, max(opened.size) // _WORKING_SIDE)
        # A JPEG can be decoded at a fraction of its size, many times faster.
        opened.draft("L", (max(1, opened.width // factor), max(1, opened.height // factor)))
        plain = _plain(opened).convert("L")
        factor = math.ceil(max(plain.size) / (2.2 * _WORKING_SIDE))
        return np.asarray(plain.reduce(factor) if factor > 1 else plain, np.float32) / 255


def read_at_size(picture: Picture, name: str, size: tuple[int, int]) -> tuple[Array, bool]:
    """(H, W, 1 or 3) uint8 of the picture's middle, and whether it had another size."""
    with _opened(picture, name) as opened:
        if min(opened.size) > 4 * max(size):
            opened.draft(None, (2 * max(size),) * 2)
        plain = _plain(opened)
        if is_resized := plain.size != size[::-1]:
            plain = ImageOps.fit(plain, size[::-1], Image.Resampling.BILINEAR)
        return np.asarray(plain).reshape(*size, -1), is_resized


def _walk(folder: str, prefix: str, depth: int) -> Iterator[str]:
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith((".", "__MACOSX"))]
    for entry in entries:
        if not entry.is_dir():
            if has_picture_suffix(entry.name) or is_picture(Path(entry)):
                yield prefix + entry.name
        elif depth:
            yield from _walk(entry.path, f"{prefix}{entry.name}/", depth - 1)


@cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


@contextmanager
def _opened(picture: Picture, name: str) -> Iterator[Image.Image]:
    try:
        with Image.open(picture, formats=_formats()) as opened:
            if opened.width * opened.height > MAX_PICTURE_PIXELS:
                raise ValueError(f"it is over the limit of {MAX_PICTURE_PIXELS:,} pixels")
            yield opened
    except Exception as error:  # A decoder can raise anything on a damaged file.
        cause = "it is no PNG, JPEG, BMP, GIF, TIFF, WebP, PNM or AVIF picture"
        if not isinstance(error, UnidentifiedImageError):
            cause = getattr(error, "strerror", None) or str(error).rstrip(".") or "it is damaged"
        raise UserError(f"cannot read {name}: {cause}.") from error


def _orientation(picture: Image.Image) -> int:
    """Only this tag is read. `exif_transpose` writes all of them back, and fails on odd ones."""
    with suppress(Exception):
        if picture.info.keys() & {"exif", "xmp", "Raw profile type exif"}:
            return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _plain(picture: Image.Image) -> Image.Image:
    """Upright, opaque, and in 8 bits of grey or of red, green and blue."""
    picture.load()
    turn = _TURNS.get(_orientation(picture))
    if picture.mode.startswith(("I", "F")):  # Converting these to "L" would clip them.
        values = np.nan_to_num(np.asarray(picture, np.float32)).clip(0)
        # Cameras put 10, 12 or 14 bits in 16.
        white = next(
            (top for bits in (1, 8, 10, 12, 14, 16) if values.max() <= (top := 2**bits - 1)),
            values.max(),
        )
        picture = Image.fromarray((values * (255 / white)).round().astype(np.uint8))
    elif picture.has_transparency_data:
        picture = _on_a_ground(picture.convert("RGBA"))
    elif picture.mode not in ("L", "RGB"):
        picture = picture.convert("RGB")
    return picture if turn is None else picture.transpose(turn)


def _on_a_ground(picture: Image.Image) -> Image.Image:
    grey, alpha = (np.asarray(band) for band in picture.convert("LA").split())
    # Mostly clear: what is opaque is the drawing, and it needs a ground that contrasts with it.
    # Mostly opaque: it is a page, and the clear parts are more of the page.
    usual = int(np.median(grey[alpha > alpha.max() // 2])) if alpha.any() else 0
    ground = usual if alpha.mean() > 0.6 * 255 else 255 * (usual < 128)
    page = Image.new("RGB", picture.size, (ground,) * 3)
    page.paste(picture, mask=picture)
    return page
