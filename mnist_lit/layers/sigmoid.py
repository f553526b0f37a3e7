"""The logistic function."""

from torch import Tensor

from mnist_lit.layers.layer import Layer


class Sigmoid(Layer):
    def forward(self, z: Tensor) -> Tensor:
        return z.sigmoid()  # A = 1 / (1 + exp(−Z))

    def backward(self, da: Tensor, z: Tensor, a: Tensor) -> Tensor:
        return da * a * (1 - a)  # dZ = dA ⊙ A ⊙ (1 − A)
