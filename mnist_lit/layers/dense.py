"""A dense layer, with weights W (out, in) and a bias b (out,)."""

import torch.nn.functional as F
from torch import Tensor, nn

from mnist_lit.layers.layer import Layer


class Dense(nn.Linear, Layer):
    def forward(self, a: Tensor) -> Tensor:
        return F.linear(a, self.weight, self.bias)  # Z = A Wᵀ + b                    (N, out)

    def parameter_gradients(self, dz: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        dw = dz.T @ a  # dW = dZᵀ A                                                   (out, in)
        db = dz.sum(0)  # db = Σ over rows of dZ                                      (out,)
        return dw, db

    def backward(self, dz: Tensor, a: Tensor, z: Tensor) -> Tensor:
        return dz @ self.weight  # dA = dZ W                                          (N, in)
