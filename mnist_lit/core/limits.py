"""How large an input may be. docs/data.md states the same figures."""

from pathlib import Path

from mnist_lit.core.errors import require

MAX_PIXELS = 512 * 512
MAX_CLASSES = 10_000
MAX_ROWS = 50_000_000
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_LINE_CHARACTERS = 96 * MAX_PIXELS
MAX_PICTURE_PIXELS = 64_000_000  # It is decoded whole, at up to four bytes a pixel.
MAX_JPEG_PIXELS = 170_000_000  # It is decoded at a fraction of its size.
MAX_UPLOAD_BYTES = 32 * 2**20
# Sparse tables shrink up to about 100-fold; only filler comes near deflate's limit of 1032.
MAX_EXPANSION = 500
EXPANSION_COUNTS_FROM = 2**27


def check_pixels(path: Path, count: int) -> None:
    require(
        count <= MAX_PIXELS,
        f"{path}: {count:,} pixels an image are over the limit of {MAX_PIXELS:,}.",
    )


def check_rows(path: Path, count: int) -> None:
    require(count <= MAX_ROWS, f"{path}: {count:,} rows are over the limit of {MAX_ROWS:,}.")


def check_unpacked_size(path: Path, size: int) -> None:
    require(
        size <= MAX_UNPACKED_BYTES,
        f"{path}: its unpacked size is over the limit of {MAX_UNPACKED_BYTES >> 30} GiB.",
    )


def most_unpacked(path: Path) -> int:
    return max(EXPANSION_COUNTS_FROM, MAX_EXPANSION * path.stat().st_size)


def check_expansion(path: Path, size: int) -> None:
    check_unpacked_size(path, size)
    require(
        size <= most_unpacked(path),
        f"{path}: it unpacks to over the limit of {MAX_EXPANSION} times its size. "
        "If it is real data, unpack it first.",
    )
