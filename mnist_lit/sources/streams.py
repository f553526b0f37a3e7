"""Open a plain, gzipped or zipped file by its content, whatever its name says."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from mnist_lit.core import limits
from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import quoted


def is_hidden(name: str) -> bool:
    """With the `._` files and `__MACOSX` folders that macOS leaves."""
    return name.startswith((".", "__MACOSX")) and name != "."


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Yield the file's content. A fault while reading it becomes a UserError."""
    try:
        require(path.is_file() or not path.exists(), f"{path} is a folder or a pipe. Name a file.")
        limits.check_unpacked_size(path, path.stat().st_size)
        with path.open("rb") as file:
            magic = file.peek(4)[:4]
            if magic.startswith(b"\x1f\x8b"):
                yield cast(IO[bytes], gzip.GzipFile(fileobj=file))
            elif magic == b"PK\x03\x04":
                yield _only_member(path, zipfile.ZipFile(file))
            else:
                yield file
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path}: the archive is truncated or damaged ({error}). Fetch it again."
        ) from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from error


def first_bytes(path: Path, count: int = 16) -> bytes:
    with unpacked(path) as stream:
        return stream.read(count)


def read_claimed(path: Path, stream: IO[bytes], size: int) -> bytearray:
    """Up to `size` bytes. Memory grows as they arrive, so a header's claim alone takes none."""
    limits.check_unpacked_size(path, size)
    data = bytearray()
    while len(data) < size and (chunk := stream.read(min(2**22, size - len(data)))):
        data += chunk
        limits.check_expansion(path, len(data))
    return data


def _only_member(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not any(map(is_hidden, name.split("/")))
    ]
    require(
        not {"[Content_Types].xml", "mimetype"} & set(names),
        f"{path} is a spreadsheet or a document. Save it as CSV.",
    )
    require(
        len(names) == 1,
        f"{path} holds {len(names)} files ({quoted(names)}). Unpack it and name one.",
    )
    limits.check_unpacked_size(path, archive.getinfo(names[0]).file_size)
    try:
        return archive.open(names[0])
    except RuntimeError as error:  # A password, or a compression method that Python lacks.
        raise UserError(f"{path}: {error}. Unpack it first.") from error
