"""Write checkpoints whole, and open them without running anything that they hold."""

import inspect
import io
import warnings
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from mnist_lit.errors import UserError, require
from mnist_lit.files.output import write_whole
from mnist_lit.models.classifier import Classifier
from mnist_lit.models.convnet import ConvNet
from mnist_lit.models.manual_mlp import ManualMLP
from mnist_lit.models.mlp import MLP
from mnist_lit.training import saved_state

MODULES: dict[str, type[Classifier]] = {c.__name__: c for c in (MLP, ManualMLP, ConvNet)}


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own saves through the temp folder, and swallows a PermissionError."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_whole(Path(path), buffer.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        # torch.load hands a TorchScript archive on, with a warning, unless weights_only is set.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            checkpoint: dict[str, Any] = torch.load(file, map_location="cpu", weights_only=True)
    except (FileNotFoundError, PermissionError) as error:
        raise UserError(f"cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise UserError(
            f"{path} is truncated, or is not a checkpoint of plain tensors and settings. "
            "Nothing in it was run."
        ) from error
    saved_state.ours(checkpoint, str(path))
    return checkpoint


def load_model(path: Path, checkpoint: dict[str, Any] | None = None) -> Classifier:
    """The checkpoint's model, in evaluation mode. Its class comes from a fixed table."""
    checkpoint = checkpoint or read_checkpoint(path)
    name = str(saved_state.ours(checkpoint).get("module"))
    require(
        name in MODULES,
        f"{path} holds a {name!r}, which is none of {', '.join(MODULES)}. "
        "Open it with that class's own load_from_checkpoint.",
    )
    classes = (MODULES[name], MLP, Classifier)
    known = {key for cls in classes for key in inspect.signature(cls).parameters}
    try:
        options = {
            key: value for key, value in checkpoint["hyper_parameters"].items() if key in known
        }
        with torch.random.fork_rng(devices=[]):  # Loading must not move the caller's random state.
            model = MODULES[name](**options)
            model.on_load_checkpoint(checkpoint)
            model.load_state_dict(checkpoint["state_dict"])
    except (KeyError, TypeError, AttributeError, RuntimeError, StopIteration, ValueError) as error:
        raise UserError(
            f"{path} is damaged: its weights and settings do not make a {name}."
        ) from error
    return model.eval()
