"""Write a file whole or not at all, and never over an input."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from mnist_lit.errors import UserError, require


def write_whole(path: Path, content: bytes | memoryview | str) -> None:
    """Write a sibling file and rename it, so that a crash leaves the old file or the new one."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            path.write_bytes(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with partial.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}.") from error


def refuse_overwriting(output: Path | None, inputs: Iterable[Path]) -> None:
    if output is not None and output.exists():
        clash = any(path.exists() and output.samefile(path) for path in inputs)
        require(not clash, f"{output} is an input of this command. Choose another output file.")
