"""The standard MLP: autograd, and Lightning's automatic optimization."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from mnist_lit.errors import require
from mnist_lit.files.image_format import ImageFormat
from mnist_lit.models.classifier import Classifier
from mnist_lit.models.networks import Dense, Init


class MLP(Classifier):
    network: Dense

    def __init__(
        self,
        hidden: Sequence[int] = (128, 128, 64),
        init: Init = "pytorch",
        optimizer: Literal["sgd", "adamw"] = "sgd",
        **options: Any,
    ) -> None:
        """A multi-layer perceptron with ReLU.

        Args:
            hidden: Widths of the hidden layers. [] is softmax regression.
            init: Initial weights: PyTorch's default, N(0, 2/fan_in), or N(0, 0.01²).
            optimizer: Stochastic gradient descent, or AdamW.
        """
        require(init in get_args(Init), f"model.init must be one of {get_args(Init)}.")
        super().__init__(hidden, optimizer, **options)

    def build_network(self, image_format: ImageFormat) -> Dense:
        height, width, classes = image_format.dimensions
        return Dense([height * width, *self.hparams["hidden"], classes], self.hparams["init"])
