"""The rectifier."""

from torch import Tensor

from mnist_lit.layers.layer import Layer


class ReLU(Layer):
    def forward(self, z: Tensor) -> Tensor:
        return z.relu()  # A = max(Z, 0)

    def backward(self, da: Tensor, z: Tensor, a: Tensor) -> Tensor:
        return a.sign().mul_(da)  # dZ = dA ⊙ [Z > 0], and sign(A) is 1 just where Z > 0
