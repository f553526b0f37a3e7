"""Write a file whole or not at all, and never over an input."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mnist_lit.core.errors import UserError, require


def write_whole(path: Path, content: bytes | memoryview | str) -> None:
    """Write a sibling file and rename it, so that a crash leaves the old file or the new one.

    A link at `path` is replaced, and what it led to is left alone.
    """
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("xb") as file:
                file.write(_as_bytes(content))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_output(path: Path, content: bytes | str) -> None:
    """Write where the user asked, which may be a link, a pipe or a device."""
    if path.exists() and not path.is_file():
        with _writing(path):
            path.write_bytes(_as_bytes(content))
    else:
        write_whole(path.resolve() if path.is_symlink() else path, content)


def refuse_overwriting(output: Path | None, inputs: Iterable[Path]) -> None:
    if output is not None and output.exists():
        clash = any(path.exists() and output.samefile(path) for path in inputs)
        require(not clash, f"{output} is an input of this command. Choose another output file.")


def _as_bytes(content: bytes | memoryview | str) -> bytes | memoryview:
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}.") from error
