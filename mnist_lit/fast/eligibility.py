"""When steps may skip the Trainer: only if nothing could observe or change a single step."""

import inspect
from functools import cache

import torch
from lightning.pytorch import Callback, LightningDataModule, LightningModule, callbacks
from lightning.pytorch.core.hooks import DataHooks
from lightning.pytorch.plugins import DoublePrecision, MixedPrecision, Precision
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import nn
from torch.optim import optimizer as optimizers

from mnist_lit import trainer_loop
from mnist_lit.data.batches import Batches
from mnist_lit.optim._optimizers import FusedOptimizer
from mnist_lit.optim.schedule import Schedule

# Hooks that are never called between two steps of an epoch, unless the Trainer validates or saves.
_RARE = (
    *("__init__", "setup", "teardown", "prepare_data", "build_network", "configure_callbacks"),
    *("on_fit", "on_train_start", "on_train_end", "on_train_epoch", "on_exception"),
    *("on_validation", "validation_step", "on_sanity", "on_test", "test_step", "on_predict"),
    *("predict_step", "on_save", "on_load", "state_dict", "load_state_dict"),
)
# These have a step hook, but need only the steps that they get.
_TOLERANT = (
    callbacks.ModelCheckpoint,
    callbacks.Timer,
    callbacks.TQDMProgressBar,
    callbacks.RichProgressBar,
)
_TRANSFER = ("on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer")


def may_skip_trainer(model: LightningModule) -> bool:
    trainer = model.trainer
    return (
        type(trainer.train_dataloader) is Batches
        and type(trainer.strategy) is SingleDeviceStrategy
        and type(trainer.precision_plugin) in (Precision, DoublePrecision, MixedPrecision)
        and trainer.precision != "16-mixed"  # The gradient scaler decides on each step.
        and type(trainer.profiler) is PassThroughProfiler  # type: ignore[attr-defined]
        and trainer.accumulate_grad_batches == 1
        and not (trainer.gradient_clip_val or trainer_loop.detects_anomalies(trainer))
        and [type(config.scheduler) for config in trainer.lr_scheduler_configs] == [Schedule]
        and all(map(_is_plain_optimizer, trainer.optimizers))
        and all(map(_is_rare_callback, trainer.callbacks))  # type: ignore[attr-defined]
        and _leaves_batches_alone(trainer.datamodule)  # type: ignore[attr-defined]
        and _is_plain_model(model)
    )


def has_hooks(owner: object, kind: str = "") -> bool:
    """Whether a module, an optimizer or a PyTorch namespace holds hooks on steps."""
    return any(
        value
        for name, value in vars(owner).items()
        if name.endswith("_hooks")
        and kind in name
        and not ("state_dict" in name or "registration" in name)
    )


def has_gradient_hooks(parameter: torch.Tensor) -> bool:
    return bool(parameter._backward_hooks or parameter._post_accumulate_grad_hooks)


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("mnist_lit.")


def _changed_methods(owner: object, base: type) -> set[str]:
    """The methods of `base` that something other than this package has replaced."""
    foreign = [c for c in type(owner).__mro__ if c not in base.__mro__ and not _is_ours(c)]
    return {name for holder in (owner, *foreign) for name in vars(holder)} & _methods_of(base)


@cache
def _methods_of(cls: type) -> set[str]:
    return {name for name in dir(cls) if inspect.isroutine(getattr(cls, name, None))}


def _is_plain_optimizer(optimizer: torch.optim.Optimizer) -> bool:
    return (
        isinstance(optimizer, FusedOptimizer)
        and _is_ours(type(optimizer))
        and len(optimizer.param_groups) == 1
        and not _changed_methods(optimizer, type(optimizer))
        and not (has_hooks(optimizer) or has_hooks(optimizers))
    )


def _is_rare_callback(callback: Callback) -> bool:
    base = type(callback) if type(callback) in _TOLERANT or _is_ours(type(callback)) else Callback
    changed = _changed_methods(callback, base) - {"__new__", "__repr__", "__eq__", "__hash__"}
    return not getattr(callback, "save_on_exception", False) and all(
        name.startswith(_RARE) for name in changed
    )


def _leaves_batches_alone(data: LightningDataModule | None) -> bool:
    return data is None or not _changed_methods(data, DataHooks) & set(_TRANSFER)


def _is_plain_model(model: LightningModule) -> bool:
    base = next(cls for cls in type(model).__mro__ if _is_ours(cls))
    inner = [module for name, module in model.named_modules() if name.startswith("network")]
    parameters = list(model.parameters())
    return (
        all(name.startswith(_RARE) for name in _changed_methods(model, base))
        and all(type(m).__module__.startswith(("mnist_lit.", "torch.nn.modules.")) for m in inner)
        and not any(_changed_methods(module, type(module)) for module in inner)
        and all(module.training for module in inner)
        and not any(map(has_hooks, [nn.modules.module, model, *inner]))
        and all(p.requires_grad and not has_gradient_hooks(p) for p in parameters)
        and list(map(id, parameters))
        == list(map(id, model.trainer.optimizers[0].param_groups[0]["params"]))
    )
