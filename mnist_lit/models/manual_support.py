"""What the Trainer does only under automatic optimization, and what hand gradients cannot do."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from mnist_lit import trainer_loop
from mnist_lit.core.errors import require
from mnist_lit.fast.eligibility import has_gradient_hooks, has_hooks
from mnist_lit.layers.batch_norm import BatchNorm
from mnist_lit.layers.layer import Layer
from mnist_lit.layers.max_pool import MaxPool
from mnist_lit.layers.network import Network
from mnist_lit.models.classifier import Classifier
from mnist_lit.optim._optimizers import laid_out_like

_CURE = "Write the change as a layer with a backward pass, or start from MLP or ConvNet."


def set_gradients(model: LightningModule, gradients: Sequence[Tensor]) -> None:
    if model.trainer.world_size > 1:  # DDP averages only what autograd makes.
        flat = torch.cat([gradient.flatten() for gradient in gradients]).to(model.dtype)
        mean = model.trainer.strategy.reduce(flat, reduce_op="mean")
        parts = mean.split([gradient.numel() for gradient in gradients])
        gradients = [part.view(g.shape) for part, g in zip(parts, gradients, strict=True)]
    for parameter, gradient in zip(model.parameters(), gradients, strict=True):
        parameter.grad = None
        if parameter.requires_grad and has_gradient_hooks(parameter):
            parameter.backward(laid_out_like(parameter, gradient))  # This only calls the hooks.
        elif parameter.requires_grad:
            parameter.grad = laid_out_like(parameter, gradient)


def step_schedulers(trainer: Trainer, interval: str) -> None:
    for config in trainer.lr_scheduler_configs:
        scheduler: Any = config.scheduler
        if config.interval == interval and isinstance(scheduler, ReduceLROnPlateau):
            monitor = getattr(scheduler, "monitor", "val/loss")
            require(
                monitor in trainer.callback_metrics, f"the scheduler's {monitor!r} is not logged."
            )
            scheduler.step(trainer.callback_metrics[monitor])
        elif config.interval == interval:
            scheduler.step()


class ManualSupport(Callback):
    def __init__(self) -> None:
        self._wrapped_hooks = ExitStack()

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        needs_closure = any(
            isinstance(optimizer, torch.optim.LBFGS) for optimizer in trainer.optimizers
        )
        require(
            not needs_closure,
            "LBFGS evaluates the loss again and again, so it needs MLP or ConvNet.",
        )
        check_backward_is_complete(pl_module)

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        check_backward_is_complete(pl_module)
        for module in pl_module.modules():
            for hooks in filter(None, (module._forward_pre_hooks, module._forward_hooks)):
                self._wrapped_hooks.callback(_restore, hooks, dict(hooks))
                hooks.update({key: _read_only(hook) for key, hook in hooks.items()})

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._wrapped_hooks.close()

    on_exception = on_train_batch_end

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        step_schedulers(trainer, "epoch")


def refuse_trainer_options(model: LightningModule) -> None:
    trainer = model.trainer
    for flag, is_set in (
        ("gradient_clip_val", bool(trainer.gradient_clip_val)),
        ("accumulate_grad_batches", trainer.accumulate_grad_batches != 1),
        ("precision=16-mixed", trainer.precision == "16-mixed"),
        ("detect_anomaly", trainer_loop.detects_anomalies(trainer)),
    ):
        require(
            not is_set or trainer.state.fn != "fit",
            f"{type(model).__name__} cannot use trainer.{flag}: Lightning applies it only to "
            "autograd under automatic optimization. Use MLP or ConvNet.",
        )


def check_backward_is_complete(model: Classifier) -> None:
    """The backward passes cover the layers and the loss, so nothing else may change a value."""
    name, network = type(model).__name__, model.network
    for method in ("forward", "loss"):
        require(
            getattr(getattr(model, method), "__func__", None) is getattr(Classifier, method),
            f"{name} overrides {method}, which hand-derived gradients cannot follow. {_CURE}",
        )
    layers = list(network.children())
    require(
        type(network) is Network and all(isinstance(layer, Layer) for layer in layers),
        f"{name} needs a Network of layers that have hand-derived gradients. {_CURE}",
    )
    for layer in layers:
        require(
            type(layer).parameter_gradients is not Layer.parameter_gradients  # type: ignore[attr-defined]
            or not list(layer.parameters()),
            f"{type(layer).__name__} has parameters, so it needs `parameter_gradients`.",
        )
    require(
        not any(has_hooks(m, "backward") for m in (nn.modules.module, model, network, *layers)),
        f"{name} runs no autograd, so a module's backward hook would never be called. "
        "Hook its parameters instead.",
    )
    require(
        all(layer.training for layer in layers if isinstance(layer, BatchNorm | MaxPool)),
        f"{name} derives batch norm and pooling as they are in training. Call train() on it.",
    )


def check_shapes(layer: nn.Module, of_parameters: Any, dx: Any, x: Tensor) -> None:
    """Of what a layer's `parameter_gradients` and `backward` have returned."""
    name, wanted = type(layer).__name__, [tuple(p.shape) for p in layer.parameters()]
    require(
        isinstance(of_parameters, tuple | list)
        and [getattr(own, "shape", None) for own in of_parameters] == wanted,
        f"{name}.parameter_gradients must return a tuple of tensors of the shapes {wanted}.",
    )
    require(
        getattr(dx, "shape", None) == x.shape,
        f"{name}.backward must return a tensor of the shape of its input.",
    )


def _read_only(hook: Callable[..., object]) -> Callable[..., None]:
    def call(*args: object) -> None:
        require(
            hook(*args) is None,
            f"a forward hook replaces a value, which hand-derived gradients cannot follow. {_CURE}",
        )

    return call


def _restore(hooks: dict[int, Any], before: dict[int, Any]) -> None:
    hooks.update({key: hook for key, hook in before.items() if key in hooks})
