"""What a module adds to Lightning's checkpoint. docs/runs.md describes the format."""

import re
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from mnist_lit import trainer_loop
from mnist_lit.core.errors import require
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.models.familiarity import Familiarity
from mnist_lit.models.history import require_finite

if TYPE_CHECKING:
    from mnist_lit.models.base import ImageModel

KEY = "mnist_lit"
FORMAT = 3
_DENSE = re.compile(r"network\.(?:head\.)?layers\.(\d+)\.(weight|bias)")
_FEATURES = re.compile(r"network\.features\.\d+\.(\w+)")


def class_name(cls: type) -> str:
    """`MLP` for a class of this package, and `my_file.Mine` for any other."""
    is_ours = cls.__module__.startswith("mnist_lit.")
    return cls.__name__ if is_ours else f"{cls.__module__}.{cls.__qualname__}"


def save(model: "ImageModel", checkpoint: dict[str, Any]) -> None:
    finite = all(bool(torch.isfinite(t).all()) for t in checkpoint["state_dict"].values())
    require_finite(finite, "the weights", model.trainer)
    if "hyper_parameters" in checkpoint:
        checkpoint["hyper_parameters"] = model.constructor_options
    checkpoint[KEY] = {
        "format": FORMAT,
        "module": class_name(type(model)),
        "image_format": model.image_format.to_dict(),
        **calibration_of(model),
        "seed": model.seed,
        "position": trainer_loop.resume_position(model.trainer),
        "history": list(model.history.epochs),
        "engine": model.history.engine,
    }


def load(model: "ImageModel", checkpoint: dict[str, Any]) -> None:
    """Restore all but the weights."""
    state = migrated(checkpoint)[KEY]
    model.history.epochs, model.history.engine = list(state["history"]), state["engine"]
    # Lightning loads weights before it sets the precision, which would round float64 to float32.
    model.set_format(ImageFormat.from_dict(state["image_format"]))
    if any(tensor.dtype is torch.float64 for tensor in checkpoint["state_dict"].values()):
        model.double().set_format(model.image_format)
    model.seed = state["seed"]
    load_calibration(model, state)
    if (trainer := model._trainer) and trainer.state.fn == "fit" and "loops" in checkpoint:
        trainer_loop.set_saved_position(checkpoint, *state["position"])


def calibration_of(model: "ImageModel") -> dict[str, Any]:
    """What is fitted after training."""
    own = {name: getattr(model, name) for name in ("temperature", "offsets", "prior_shift")}
    return {**own, "familiarity": model.familiarity and vars(model.familiarity)}


def load_calibration(model: "ImageModel", state: dict[str, Any]) -> None:
    for name in ("temperature", "offsets", "prior_shift"):
        setattr(model, name, state[name])
    model.familiarity = state["familiarity"] and Familiarity(**state["familiarity"])


def migrated(checkpoint: Any, name: str = "the checkpoint") -> dict[str, Any]:
    """Bring a checkpoint of any released format to today's, in place, or refuse it."""
    state: Any = checkpoint.get(KEY) if isinstance(checkpoint, dict) else None
    require(
        isinstance(state, dict) and isinstance(state.get("format"), int),
        f"{name} was not written by mnist-lit.",
    )
    require(
        state["format"] <= FORMAT,
        f"{name} has format {state['format']}, from a newer mnist-lit than this one, which reads "
        f"format {FORMAT}. Upgrade mnist-lit.",
    )
    if state["format"] == 1:
        state.update(format=2, temperature=state.get("temperature", 1.0), engine="eager")
        rename_format_1_weights(checkpoint.get("state_dict", {}), "")
        for part in (value for value in checkpoint.values() if isinstance(value, dict)):
            if "stopped" in part:  # The run's. It did not say why it stopped.
                trainer = part["settings"].get("trainer", {})
                has_stopper = "EarlyStopping" in str(trainer.get("callbacks"))
                part["timed_out"] = (
                    part["stopped"] and bool(trainer.get("max_time")) and not has_stopper
                )
    if state["format"] == 2:
        state.update(format=3, offsets=None, prior_shift=None, familiarity=None)
    return checkpoint  # type: ignore[no-any-return]


def rename_format_1_weights(weights: dict[str, Tensor], prefix: str) -> None:
    """It numbered layers by their place."""
    names = {key: key.removeprefix(prefix) for key in weights}
    if not any(map(_DENSE.fullmatch, names.values())):
        return
    convolutions = 0
    for key, name in names.items():
        if found := _DENSE.fullmatch(name):
            weights[f"{prefix}network.dense{int(found[1]) + 1}.{found[2]}"] = weights.pop(key)
        elif found := _FEATURES.fullmatch(name):
            convolutions += (is_kernel := weights[key].ndim == 4)
            layer = f"{'convolution' if is_kernel else 'batchnorm'}{convolutions}"
            weights[f"{prefix}network.{layer}.{found[1]}"] = weights.pop(key)
