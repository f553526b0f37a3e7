"""The hyperbolic tangent."""

from torch import Tensor

from mnist_lit.layers.layer import Layer


class Tanh(Layer):
    def forward(self, z: Tensor) -> Tensor:
        return z.tanh()  # A = tanh(Z)

    def backward(self, da: Tensor, z: Tensor, a: Tensor) -> Tensor:
        return da * (1 - a * a)  # dZ = dA ⊙ (1 − A²)
