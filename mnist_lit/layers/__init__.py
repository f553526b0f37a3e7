"""The maths: one file a layer, each forward beside its backward. docs/backprop.md derives them.

`dx` is the gradient of the loss with respect to `x`, and has the shape of `x`. A batch has N rows.
"""

from mnist_lit.layers.gelu import GELU
from mnist_lit.layers.layer import Layer
from mnist_lit.layers.relu import ReLU
from mnist_lit.layers.sigmoid import Sigmoid
from mnist_lit.layers.tanh import Tanh

ACTIVATIONS: dict[str, type[Layer]] = {
    "relu": ReLU,
    "tanh": Tanh,
    "sigmoid": Sigmoid,
    "gelu": GELU,
}
