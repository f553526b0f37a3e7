"""What a module adds to Lightning's checkpoint. docs/runs.md describes the format."""

from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Trainer

from mnist_lit import trainer_loop
from mnist_lit.errors import require
from mnist_lit.files.image_format import ImageFormat
from mnist_lit.training.history import require_finite

if TYPE_CHECKING:
    from mnist_lit.models.classifier import Classifier

KEY = "mnist_lit"
RUN_KEY = "mnist_lit_run"  # What the command line adds: the settings of the whole run.
FORMAT = 1


def save(model: "Classifier", checkpoint: dict[str, Any]) -> None:
    finite = all(bool(torch.isfinite(t).all()) for t in checkpoint["state_dict"].values())
    require_finite(finite, "the weights", model.trainer)
    checkpoint[KEY] = {
        "format": FORMAT,
        "module": type(model).__name__,
        "image_format": model.image_format.to_dict(),
        "seed": model.seed,
        "position": trainer_loop.resume_position(model.trainer),
        "history": list(model.history.epochs),
    }


def ours(checkpoint: object, name: str = "the checkpoint") -> dict[str, Any]:
    """This package's part of a checkpoint, if this release can read it."""
    state = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    require(
        isinstance(state, dict) and isinstance(state.get("format"), int),
        f"{name} was not written by mnist-lit.",
    )
    assert isinstance(state, dict)
    require(
        state["format"] <= FORMAT,
        f"{name} has format {state['format']}, from a newer mnist-lit than this one, which reads "
        f"format {FORMAT}. Upgrade mnist-lit.",
    )
    return state


def run_settings(checkpoint: dict[str, Any]) -> dict[str, Any] | None:
    """The settings of the `fit` command that wrote a checkpoint. They are not vetted yet."""
    run = checkpoint.get(RUN_KEY)
    settings = run.get("settings") if isinstance(run, dict) else None
    return settings if isinstance(settings, dict) else None


def load(model: "Classifier", checkpoint: dict[str, Any], trainer: Trainer | None) -> None:
    state = ours(checkpoint)
    model.seed = state["seed"]
    model.history.epochs = list(state["history"])
    # Lightning loads weights before it sets the precision, which would round float64 to float32.
    if any(tensor.dtype is torch.float64 for tensor in checkpoint["state_dict"].values()):
        model.double()
    model.adopt(ImageFormat.from_dict(state["image_format"]))
    if trainer is not None and trainer.state.fn == "fit" and "loops" in checkpoint:
        trainer_loop.set_saved_position(checkpoint, *state["position"])


def send_format_with_weights(model: "Classifier") -> None:
    """Let `other.load_state_dict(model.state_dict())` work for data of any size."""
    model.register_state_dict_post_hook(_attach_format)  # type: ignore[no-untyped-call]
    model.register_load_state_dict_pre_hook(_adopt_format)  # type: ignore[no-untyped-call]


def _attach_format(
    model: "Classifier", _weights: Any, _prefix: str, metadata: dict[str, Any]
) -> None:
    if model.knows_format:
        metadata["image_format"] = model.image_format.to_dict()


def _adopt_format(
    model: "Classifier", _weights: Any, _prefix: str, metadata: dict[str, Any], *_: Any
) -> None:
    if "image_format" in metadata:
        model.adopt(ImageFormat.from_dict(metadata["image_format"]))
