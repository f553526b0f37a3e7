"""Picture files to grey arrays."""

import re
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mnist_lit.errors import UserError, require
from mnist_lit.files.image_set import Array
from mnist_lit.files.limits import MAX_PICTURE_PIXELS

# Pillow opens more, but some of those formats start other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_SUFFIXES = re.compile(
    r"\.(png|jpe?g|jfif|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf])", re.IGNORECASE
)
_WORKING_SIDE = 512  # A larger picture is shrunk to between this and twice this.


def is_picture(path: Path) -> bool:
    if _SUFFIXES.fullmatch(path.suffix):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4).startswith((b"\x89PNG", b"\xff\xd8\xff"))


def in_folder(folder: Path) -> list[Path]:
    """The pictures in and below a folder, with 2.png before 10.png."""

    def natural(path: Path) -> list[str | int]:
        parts = re.split(r"(\d+)", path.as_posix())
        return [int(part) if n % 2 else part for n, part in enumerate(parts)]

    found = [
        path
        for path in folder.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not path.is_dir() and is_picture(path)
    ]
    require(bool(found), f"{folder} holds no pictures. For a data file, name the file.")
    return sorted(found, key=natural)


def read_grey(path: Path) -> Array:
    """(H, W) float32 in 0..1, upright, with any transparency filled in."""
    try:
        with warnings.catch_warnings(action="ignore"), _open(path) as picture:
            factor = max(picture.size) // _WORKING_SIDE
            if factor > 1:  # A JPEG can be decoded at a fraction of its size, many times faster.
                picture.draft(
                    "L", (max(1, picture.width // factor), max(1, picture.height // factor))
                )
            return _grey(ImageOps.exif_transpose(picture))
    except UserError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "it is no PNG, JPEG, BMP, GIF, TIFF, WebP, PNM or AVIF picture"
        if not isinstance(error, UnidentifiedImageError):
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise UserError(f"cannot read {path}: {cause}.") from error


def _open(path: Path) -> Image.Image:
    Image.init()
    picture = Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])
    if picture.width * picture.height > MAX_PICTURE_PIXELS:
        picture.close()
        raise UserError(
            f"cannot read {path}: it is over the limit of {MAX_PICTURE_PIXELS:,} pixels."
        )
    return picture


def _grey(picture: Image.Image) -> Array:
    if picture.mode.startswith(("I", "F")):  # Converting these to "L" would clip them.
        values = np.nan_to_num(np.asarray(_shrunk(picture.convert("F")), np.float32))
        white = next((top for top in (1, 255, 65535) if values.max() <= top), values.max())
        return np.clip(values / white, 0, 1)
    if not picture.has_transparency_data:
        return np.asarray(_shrunk(picture.convert("L")), np.float32) / 255
    layers = np.asarray(_shrunk(picture.convert("RGBA").convert("LA")), np.float32) / 255
    grey, alpha = layers[..., 0], layers[..., 1]
    # Mostly clear: what is opaque is the drawing, and it needs a ground that contrasts with it.
    # Mostly opaque: it is a page, and the clear parts are more of the page.
    usual = float(np.median(grey[alpha > 0.5 * alpha.max()])) if alpha.any() else 0.0
    ground = usual if alpha.mean() > 0.6 else float(usual < 0.5)
    return grey * alpha + ground * (1 - alpha)


def _shrunk(picture: Image.Image) -> Image.Image:
    factor = max(picture.size) // _WORKING_SIDE
    return picture.reduce(factor) if factor > 1 else picture
