"""What a module adds to Lightning's checkpoint. docs/runs.md describes the format."""

from typing import Any

import torch
from lightning.pytorch import Trainer

from mnist_lit import trainer_loop
from mnist_lit.core.errors import require
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.models.history import History, require_finite
from mnist_lit.models.image_model import ImageModel

KEY = "mnist_lit"
FORMAT = 3


def class_name(cls: type) -> str:
    """`MLP` for a class of this package, and `my_file.Mine` for any other."""
    is_ours = cls.__module__.startswith("mnist_lit.")
    return cls.__name__ if is_ours else f"{cls.__module__}.{cls.__qualname__}"


def save(model: ImageModel, seed: int, history: History, checkpoint: dict[str, Any]) -> None:
    finite = all(bool(torch.isfinite(t).all()) for t in checkpoint["state_dict"].values())
    require_finite(finite, "the weights", model.trainer)
    checkpoint[KEY] = {
        "format": FORMAT,
        "module": class_name(type(model)),
        "image_format": model.image_format.to_dict(),
        "temperature": model.temperature,
        "seed": seed,
        "position": trainer_loop.resume_position(model.trainer),
        "history": list(history.epochs),
        "engine": history.engine,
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
    if state["format"] == 1:
        state.update(temperature=state.get("temperature", 1.0), engine="eager")
    return state


def load(
    model: ImageModel, history: History, checkpoint: dict[str, Any], trainer: Trainer | None
) -> int:
    """Restore all but the weights, and return the run's seed."""
    state = ours(checkpoint)
    history.epochs, history.engine = list(state["history"]), state["engine"]
    model.adopt(ImageFormat.from_dict(state["image_format"]))
    # Lightning loads weights before it sets the precision, which would round float64 to float32.
    if any(tensor.dtype is torch.float64 for tensor in checkpoint["state_dict"].values()):
        model.double().adopt(model.image_format)
    model.temperature = state["temperature"]
    if trainer is not None and trainer.state.fn == "fit" and "loops" in checkpoint:
        trainer_loop.set_saved_position(checkpoint, *state["position"])
    return int(state["seed"])
