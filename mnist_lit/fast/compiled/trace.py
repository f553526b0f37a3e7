"""Record what a function of tensors computes, by running it once."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from mnist_lit.fast.compiled.pointwise import EXPRESSIONS, Node

_SAME = {"detach", "alias", "clone", "_to_copy", "view", "_unsafe_view", "unsqueeze", "expand"}
_SHAPE_ONLY = {"ones_like", "zeros_like", "full_like", "new_zeros", "new_ones", "new_full"}


def _centred(z: Tensor, dim: int) -> Tensor:
    return z - z.amax(dim, keepdim=True)


def _normal_share(z: Tensor) -> Tensor:
    return ((z * math.sqrt(0.5)).erf() + 1) * 0.5


# What PyTorch's compound operations compute, in those that the engine has.
_COMPOUNDS: dict[str, Callable[..., Tensor]] = {
    "addmm": lambda b, x, y: x.mm(y) + b,
    "sigmoid": lambda z: ((-z).exp() + 1).reciprocal(),
    "tanh": lambda z: (z * 2).sigmoid() * 2 - 1,
    "gelu": lambda z: z * _normal_share(z),
    "_softmax": lambda z, dim, _: (e := _centred(z, dim).exp()) / e.sum(dim, keepdim=True),
    "_log_softmax": lambda z, dim, _: (
        (c := _centred(z, dim)) - c.exp().sum(dim, keepdim=True).log()
    ),
    "_log_softmax_backward_data": lambda dy, y, dim, _: dy - y.exp() * dy.sum(dim, keepdim=True),
    "threshold_backward": lambda dy, x, least: dy * (x > least),
    "sigmoid_backward": lambda dy, y: dy * y * (1 - y),
    "tanh_backward": lambda dy, y: dy * (1 - y * y),
    "gelu_backward": lambda dy, z: (
        dy * (_normal_share(z) + z * (z * z * -0.5).exp() / math.sqrt(math.tau))
    ),
}


@dataclass(frozen=True)
class View:
    node: Node
    is_transposed: bool = False

    @property
    def T(self) -> "View":
        return View(self.node, not self.is_transposed)


_UNKNOWN = View(Node("unknown"))  # It matters only if a result depends on it. The loss does not.


class Trace(TorchDispatchMode):
    """While it is active, each tensor that is computed from a `given` one gets a Node."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        # By a tensor's id. The tensor is kept, so that its id stays its own.
        self._views: dict[int, tuple[View, Tensor]] = {}
        self._storages: set[int] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise PyTorch imports its own compiler, which takes a second.

    def given(self, tensor: Tensor, op: str, key: object) -> Tensor:
        """Name an "input", which has a row for each row of the batch, or a "parameter"."""
        width = tensor[0].numel() if op == "input" else len(tensor)
        self._note(tensor, View(Node(op, (), width, op == "input", key, tensor)))
        return tensor

    def view_of(self, value: Any) -> View:
        if id(value) in self._views:
            return self._views[id(value)][0]
        if isinstance(value, int | float):
            return View(Node("constant", key=float(value)))
        if not isinstance(value, Tensor) or value.untyped_storage().data_ptr() in self._storages:
            return _UNKNOWN
        numbers = value.detach().float().numpy()
        if (numbers == numbers.flat[0]).all():
            return View(Node("constant", key=float(numbers.flat[0])))
        return View(Node("constant", (), len(value), key=numbers)) if value.ndim == 1 else _UNKNOWN

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if name in _COMPOUNDS and kwargs in ({}, {"approximate": "none"}):
            with self:
                return _COMPOUNDS[name](*args)
        tensors = [
            t
            for arg in args
            for t in (arg if isinstance(arg, list | tuple) else [arg])
            if isinstance(t, Tensor)
        ]
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        is_followed = is_random or (
            name not in _SHAPE_ONLY and any(id(t) in self._views for t in tensors)
        )
        result = func(*args, **kwargs)
        if func._schema.is_mutable:
            self._forget_aliases(tensors[0])
        if is_followed and isinstance(result, Tensor):
            self._note(result, self._followed(name.removesuffix("_"), args, kwargs, result))
        elif is_followed and isinstance(result, list | tuple):
            for part in result:
                self._note(part, _UNKNOWN)
        elif is_followed:  # A number was read out, so Python may branch on the data.
            raise NotImplementedError(name)
        return result

    def _forget_aliases(self, changed: Tensor) -> None:
        """A write through one view, as in `a[:, :3] *= 2`, changes the others behind our back."""
        storage = changed.untyped_storage().data_ptr()
        for _, tensor in list(self._views.values()):
            if tensor is not changed and tensor.untyped_storage().data_ptr() == storage:
                self._note(tensor, _UNKNOWN)

    def _note(self, tensor: Tensor, view: View) -> None:
        self._views[id(tensor)] = view, tensor
        self._storages.add(tensor.untyped_storage().data_ptr())

    def _followed(self, name: str, args: Any, kwargs: dict[str, Any], result: Tensor) -> View:
        first = self.view_of(args[0])
        is_rows, width = first.node.by_row and not first.is_transposed, math.prod(result.shape[1:])
        if name == "t" or (name == "permute" and list(args[1]) == [1, 0]):
            return first.T
        if name == "mm":
            return _product(first, self.view_of(args[1]), result)
        if name in ("sum", "amax") and is_rows and args[0].ndim == 2 and len(args) > 1:
            if name == "sum" and list(args[1]) == [0]:  # As a product with a column of ones.
                return View(Node("outer", (first.node, Node("constant", key=1.0))))
            return (
                View(Node(name, (first.node,), 1, True))
                if list(args[1]) in ([1], [-1])
                else _UNKNOWN
            )
        if name in _SAME and (result.is_floating_point() or result.dtype == args[0].dtype):
            keeps_rows = is_rows and len(result) == len(args[0]) and width == first.node.width
            is_bias = first.node.op == "outer" and result.ndim == 1
            return first if keeps_rows or is_bias or result.shape == args[0].shape else _UNKNOWN
        if (
            name in EXPRESSIONS
            and not kwargs
            and len(set(re.findall("{.}", EXPRESSIONS[name]))) == len(args)
        ):
            views = [self.view_of(arg) for arg in args]
            fits = (
                not view.is_transposed
                and (
                    arg.ndim == result.ndim
                    if view.node.by_row
                    else view.node.op == "constant" or arg.ndim == 1
                )
                for view, arg in zip(views, args, strict=True)
                if view is not _UNKNOWN
            )
            if all(fits) and any(view.node.by_row for view in views):
                return View(
                    Node(name, tuple(view.node for view in views), width, True, example=result)
                )
        return _UNKNOWN


def _product(left: View, right: View, result: Tensor) -> View:
    if left.node.op == "parameter" and right.node.by_row:
        return _product(right.T, left.T, result.T).T
    if left.node.by_row and not left.is_transposed and right.node.op == "parameter":
        op = "forward" if right.is_transposed else "backward"  # A Wᵀ, or dZ W.
        return View(Node(op, (left.node, right.node), result.shape[1], True))
    if left.node.by_row and left.is_transposed and right.node.by_row and not right.is_transposed:
        return View(Node("outer", (left.node, right.node)))  # dZᵀ A, a sum over the batch.
    return _UNKNOWN
