"""One forward and backward pass, with every layer's values and gradients."""

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, overload

import torch
from torch import Tensor, nn

from mnist_lit.core.text import table
from mnist_lit.models.classifier import Classifier
from mnist_lit.models.manual import ManualClassifier
from mnist_lit.models.manual_support import check_backward_is_complete
from mnist_lit.report.pages import template

_CORNER = 4  # Rows and columns of a tensor that a notebook shows.


@dataclass(repr=False)
class Step:
    """One layer's part. A gradient that training never computes, as the image's, is None."""

    name: str
    layer: nn.Module
    input: Tensor
    output: Tensor
    incoming_gradient: Tensor | None = None  # Of the loss, with respect to the output.
    outgoing_gradient: Tensor | None = None  # With respect to the input.
    parameter_gradients: dict[str, Tensor] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Step({self.name}: {_shape(self.input)} to {_shape(self.output)})"


@dataclass(repr=False)
class Backprop(Sequence[Step]):
    """The layers' steps from first to last. Look one up by its place or its name."""

    steps: list[Step]
    loss: float
    criterion: object

    @overload
    def __getitem__(self, key: int | str) -> Step: ...
    @overload
    def __getitem__(self, key: slice) -> list[Step]: ...
    def __getitem__(self, key: int | str | slice) -> Step | list[Step]:
        return {s.name: s for s in self.steps}[key] if isinstance(key, str) else self.steps[key]

    def __len__(self) -> int:
        return len(self.steps)

    def __repr__(self) -> str:
        rows = [["layer", "input", "output", "gradient in", "gradient out", "of parameters"]]
        for step in self.steps:
            values = (f"{_shape(t)} {_size(t)}" for t in (step.input, step.output))
            own = (f"{n} {_shape(t)} {_size(t)}" for n, t in step.parameter_gradients.items())
            gradients = map(_size, (step.incoming_gradient, step.outgoing_gradient))
            rows.append([step.name, *values, *gradients, ", ".join(own)])
        return f"{table(rows, left=6)}\nLoss {self.loss:.4f}. Sizes are root mean squares."

    def _repr_html_(self) -> str:
        layers = {step.name: list(_parts(step)) for step in self.steps}
        layers["loss"] = [
            ("loss", _formulas(self.criterion, "forward"), "", [[f"{self.loss:.4g}"]])
        ]
        layers["loss"].append(
            _part("outgoing gradient", self.criterion, "backward", self.steps[-1].incoming_gradient)
        )
        return template("backprop.html").render(layers=layers)


def trace(model: Classifier, images: Tensor, labels: Tensor) -> Backprop:
    """On a copy in training mode, so that the model's weights and statistics stay as they are."""
    model = copy.deepcopy(model, {id(model._trainer): None}).train()
    steps: list[Step] = []
    is_manual = isinstance(model, ManualClassifier)
    network = model.network
    for name, layer in network.named_children() if is_manual else network.named_modules():
        if is_manual or layer._parameters or not layer._modules:
            (_watch_by_hand if is_manual else _watch_autograd)(name or "network", layer, steps)
    if isinstance(model, ManualClassifier):
        check_backward_is_complete(model)
        logits = model.backpropagate(images, labels)[0]
        loss = model.loss(logits, labels)
    else:
        with torch.enable_grad():
            model.zero_grad()
            (loss := model.loss(model(images), labels)).backward()
        for step in steps:
            own = step.layer.named_parameters()
            step.parameter_gradients = {name: p.grad for name, p in own if p.grad is not None}
    return Backprop(steps, float(loss.detach()), model.criterion)


def _watch_by_hand(name: str, layer: Any, steps: list[Step]) -> None:
    """Note what the layer's own three methods are given, and what they return."""
    forward, backward, of_parameters = layer.forward, layer.backward, layer.parameter_gradients
    step = Step(name, layer, torch.empty(0), torch.empty(0))

    def watched_forward(x: Tensor) -> Tensor:
        step.input, step.output = x, forward(x)
        steps.append(step)
        return step.output  # type: ignore[no-any-return]

    def watched_parameters(dy: Tensor, x: Tensor) -> Sequence[Tensor]:
        step.incoming_gradient, gradients = dy.clone(), of_parameters(dy, x)
        step.parameter_gradients = dict(
            zip(dict(layer.named_parameters()), gradients, strict=False)
        )
        return gradients  # type: ignore[no-any-return]

    def watched_backward(dy: Tensor, x: Tensor, y: Tensor) -> Tensor:
        step.outgoing_gradient = (dx := backward(dy, x, y)).clone()
        return dx  # type: ignore[no-any-return]

    layer.forward, layer.backward = watched_forward, watched_backward
    layer.parameter_gradients = watched_parameters


def _watch_autograd(name: str, layer: Any, steps: list[Step]) -> None:
    forward: Callable[..., Any] = layer.forward

    def watched(*inputs: Any, **options: Any) -> Any:
        if not (inputs and isinstance(inputs[0], Tensor)):
            return forward(*inputs, **options)
        # Copies, since this layer or the next may work in place.
        y = forward((x := inputs[0].clone()).clone(), *inputs[1:], **options)
        if not isinstance(y, Tensor):
            return y
        steps.append(step := Step(name, layer, x.detach(), y.detach()))
        for tensor, gradient in ((y, "incoming_gradient"), (x, "outgoing_gradient")):
            if tensor.requires_grad:
                tensor.register_hook(partial(setattr, step, gradient))
        return y.clone()

    layer.forward = watched


def _shape(tensor: Tensor) -> str:
    return "x".join(map(str, tensor.shape)) or "1"


def _size(tensor: Tensor | None) -> str:
    return "-" if tensor is None else f"{float(tensor.double().square().mean().sqrt()):.2g}"


_Part = tuple[str, list[str], str, list[list[str]]]  # Name, formulas, shape, and the first values.


def _parts(step: Step) -> Iterator[_Part]:
    yield _part("input", None, "", step.input)
    yield _part("output", step.layer, "forward", step.output)
    yield _part("incoming gradient", None, "", step.incoming_gradient)
    for n, (name, gradient) in enumerate(step.parameter_gradients.items()):
        part = _part(f"gradient of {name}", step.layer, "parameter_gradients", gradient)
        own = [line for line in part[1] if line.startswith("d")][n : n + 1]
        yield part[0], own or part[1], *part[2:]
    yield _part("outgoing gradient", step.layer, "backward", step.outgoing_gradient)


def _part(name: str, owner: object, method: str, tensor: Tensor | None) -> _Part:
    if tensor is None:
        return name, [], "not needed", []
    rows = tensor.reshape(len(tensor) if tensor.ndim > 1 else 1, -1)
    shown = [[f"{value + 0:.3g}" for value in row] for row in rows[:_CORNER, :_CORNER].tolist()]
    cut = f", root mean square {_size(tensor)}; its first values:" * (max(rows.shape) > _CORNER)
    return name, _formulas(owner, method), _shape(tensor) + cut, shown


def _formulas(owner: object, method: str) -> list[str]:
    """The equations in a method's comments, or else its last line."""
    function: Any = getattr(type(owner), method, None)
    try:
        source = "" if function.__module__.startswith("torch") else inspect.getsource(function)
    except (AttributeError, OSError, TypeError):
        return []
    return re.findall(r"# (\S+(?: \S+){0,3} = .*?)(?: {3}.*)?$", source, re.M) or [
        line.strip() for line in source.splitlines()[-1:]
    ]
