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


def checked_output(name: str | os.PathLike[str], inputs: Iterable[Path]) -> Path:
    """The file that a user has named for a result, unless it is a folder or one of the inputs."""
    path = Path(name)
    is_folder = path.is_dir() or os.fspath(name).endswith(("/", os.sep))
    require(not is_folder, f"{name} names a folder. Name a file to write.")
    if path.is_file():
        clash = any(file.exists() and path.samefile(file) for file in inputs)
        require(not clash, f"{name} is an input of this command. Choose another output file.")
    return path


def _as_bytes(content: bytes | memoryview | str) -> bytes | memoryview:
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}.") from error
