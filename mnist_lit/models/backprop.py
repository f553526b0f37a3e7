"""The MLP's forward pass and its hand-derived gradients. docs/backprop.md derives each line.

N rows go through layers whose weights are stored as `nn.Linear` stores them, W of (out, in).
`dx` is the gradient of the loss with respect to `x`, and has the shape of `x`.
`linear(x, y, b)` is `x @ y.T + b`, by the fastest kernel at hand.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from mnist_lit.models.products import linear

Layer = tuple[Tensor, Tensor]  # W (out, in) and b (out,)
_keep_where_positive = torch.ops.aten.threshold_backward.default


def linear_forward(a: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return linear(a, w, b)  # Z = A Wᵀ + b                                            (N, out)


def linear_backward(dz: Tensor, a: Tensor) -> Layer:
    dw = linear(dz.t(), a.t())  # dW = dZᵀ A                                          (out, in)
    db = dz.sum(0)  # db = Σ over rows of dZ                                          (out,)
    return dw, db


def linear_backward_input(dz: Tensor, w: Tensor) -> Tensor:
    return linear(dz, w.t())  # dA = dZ W                                             (N, in)


def relu_forward(z: Tensor) -> Tensor:
    return z.relu_()  # A = max(Z, 0), in place: the backward pass needs only A


def relu_backward(da: Tensor, a: Tensor) -> Tensor:
    dz: Tensor = _keep_where_positive(da, a, 0)  # dZ = dA ⊙ [Z > 0], and Z > 0 where A > 0
    return dz


def dropout_forward(a: Tensor, mask: Tensor) -> Tensor:
    return a * mask  # M is 0 for a dropped unit and 1 / (1 - p) for a kept one


def dropout_backward(da: Tensor, mask: Tensor) -> Tensor:
    return da * mask


def cross_entropy_backward(logits: Tensor, labels: Tensor, smoothing: float, n: float) -> Tensor:
    """For L = -Σ Y ⊙ log softmax(Z) / N, where Y is one-hot with `smoothing` spread evenly."""
    spread = smoothing / logits.shape[1]
    y = torch.full_like(logits, spread).scatter_(1, labels.unsqueeze(1), 1 - smoothing + spread)
    return logits.softmax(1).sub_(y).div_(n)  # dZ = (softmax(Z) - Y) / N             (N, classes)


def forward(
    x: Tensor, layers: Sequence[Layer], masks: Sequence[Tensor] = ()
) -> tuple[Tensor, list[Tensor]]:
    """Return the logits (N, classes), and each layer's input for the backward pass."""
    inputs = [x]
    for n, (w, b) in enumerate(layers[:-1]):
        a = relu_forward(linear_forward(inputs[-1], w, b))
        inputs.append(dropout_forward(a, masks[n]) if masks else a)
    return linear_forward(inputs[-1], *layers[-1]), inputs


def backward(
    dz: Tensor, layers: Sequence[Layer], inputs: Sequence[Tensor], masks: Sequence[Tensor] = ()
) -> list[Tensor]:
    """From the logits' gradient, return [dW, db, dW, db, …], first layer first."""
    gradients: list[Tensor] = []
    for n in reversed(range(len(layers))):
        gradients[:0] = linear_backward(dz, inputs[n])
        if n > 0:  # The first layer's input is the image, which needs no gradient.
            da = linear_backward_input(dz, layers[n][0])
            da = dropout_backward(da, masks[n - 1]) if masks else da
            dz = relu_backward(da, inputs[n])
    return gradients
