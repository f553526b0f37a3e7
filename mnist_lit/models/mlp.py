"""The multi-layer perceptron, by autograd and by hand."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, Unpack, get_args

from torch import nn

from mnist_lit.core.errors import require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.layers.dense import Dense
from mnist_lit.layers.dropout import Dropout
from mnist_lit.layers.flatten import Flatten
from mnist_lit.layers.network import Network
from mnist_lit.models.activations import activation_class
from mnist_lit.models.classifier import Classifier, ModelOptions, OptimizerName, require_choice
from mnist_lit.models.manual import ManualClassifier

Init = Literal["pytorch", "he", "normal"]


@spelled_out(Classifier)
class MLP(Classifier):
    """Trained by autograd, in `Classifier.training_step`."""

    def __init__(
        self,
        hidden: Sequence[int] = (128, 128, 64),
        init: Init = "pytorch",
        optimizer: OptimizerName = "sgd",
        activation: str = "relu",
        dropout: float = 0.0,
        **options: Unpack[ModelOptions],
    ) -> None:
        """A multi-layer perceptron.

        Args:
            hidden: Widths of the hidden layers. [] is softmax regression.
            init: Initial weights: PyTorch's default, N(0, 2/fan_in), or N(0, 0.01²).
            optimizer: Stochastic gradient descent, or AdamW.
            activation: relu, tanh, sigmoid, gelu, or a class of your own such as my_file.Swish.
            dropout: Share of the hidden units that each training step drops.
        """
        require_choice("init", init, get_args(Init))
        require(optimizer != "muon", "model.optimizer=muon is for convolutions. Use adamw.")
        check_dense_options(hidden, activation, dropout)
        super().__init__(optimizer=optimizer, **options)
        self._finish_init(hidden=hidden, init=init, activation=activation, dropout=dropout)

    def build_network(self, image_format: ImageFormat) -> nn.Module:
        h = self.hparams
        sizes = [math.prod(image_format.shape), *h["hidden"], len(image_format.class_names)]
        network = Network([Flatten(), *dense_layers(sizes, h["activation"], h["dropout"])])
        for layer in network if h["init"] != "pytorch" else []:
            if isinstance(layer, Dense):
                nn.init.normal_(
                    layer.weight,
                    std=math.sqrt(2 / layer.in_features) if h["init"] == "he" else 0.01,
                )
                nn.init.zeros_(layer.bias)
        return network


class ManualMLP(MLP, ManualClassifier):
    """The same network, trained by hand-derived gradients in `ManualClassifier.training_step`."""


def dense_layers(sizes: Sequence[int], activation: str, dropout: float) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers += [Dense(inputs, outputs), activation_class(activation)()]
        layers += [Dropout(dropout, outputs)] if dropout else []
    return [*layers, Dense(sizes[-2], sizes[-1])]


def check_dense_options(hidden: Sequence[int], activation: str, dropout: float) -> None:
    require(all(width > 0 for width in hidden), "model.hidden must hold positive numbers.")
    activation_class(activation)
    require(0 <= dropout < 1, "model.dropout must be at least 0 and under 1.")
    require(bool(hidden) or not dropout, "model.dropout needs a hidden dense layer to act on.")
