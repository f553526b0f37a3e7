"""The Gaussian error linear unit. Φ is the standard normal distribution, and φ its density."""

import math

import torch.nn.functional as F
from torch import Tensor

from mnist_lit.layers.layer import Layer


class GELU(Layer):
    def forward(self, z: Tensor) -> Tensor:
        return F.gelu(z)  # A = Z ⊙ Φ(Z)

    def backward(self, da: Tensor, z: Tensor, a: Tensor) -> Tensor:
        distribution = (1 + (z / math.sqrt(2)).erf()) / 2
        density = (-z * z / 2).exp() / math.sqrt(2 * math.pi)
        return da * (distribution + z * density)  # dZ = dA ⊙ (Φ(Z) + Z ⊙ φ(Z))
