"""Write checkpoints whole, and open them without running anything that they hold."""

import io
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.output import write_whole
from mnist_lit.models.checkpoint import migrated


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own saves through the temp folder, and deletes whatever stored state names."""

    def __init__(self, may_delete: Callable[[Path], bool]) -> None:
        super().__init__()
        self.may_delete = may_delete

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        write_checkpoint(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))

    def remove_checkpoint(self, path: Any) -> None:
        if self.may_delete(Path(path)):
            Path(path).unlink(missing_ok=True)


def write_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    torch.save(checkpoint, buffer := io.BytesIO())
    write_whole(path, buffer.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        # torch.load hands a TorchScript archive on, with a warning, unless weights_only is set.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            is_whole = zipfile.ZipFile(file).testzip() is None  # torch.load reads no checksums.
            require(
                is_whole, f"{path} is damaged: its checksums do not match. Restore it from a copy."
            )
            file.seek(0)
            checkpoint: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
    except UserError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise UserError(
            f"{path} is truncated or damaged, or is not a checkpoint of plain tensors and "
            "settings. Nothing in it was run."
        ) from error
    return migrated(checkpoint, str(path))
