"""A small convolutional network, by autograd and by hand."""

import math
from collections.abc import Sequence
from typing import Literal, Unpack, get_args

from torch import nn

from mnist_lit.core.errors import require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.layers.batch_norm import BatchNorm
from mnist_lit.layers.convolution import Convolution
from mnist_lit.layers.flatten import Flatten
from mnist_lit.layers.max_pool import MaxPool
from mnist_lit.layers.mean_pool import MeanPool
from mnist_lit.layers.network import Network
from mnist_lit.models.activations import activation_class
from mnist_lit.models.classifier import Classifier, ModelOptions, OptimizerName, require_choice
from mnist_lit.models.manual import ManualClassifier
from mnist_lit.models.mlp import check_dense_options, dense_layers

Head = Literal["flatten", "mean"]


@spelled_out(Classifier)
class ConvNet(Classifier):
    """Trained by autograd, in `Classifier.training_step`."""

    def __init__(
        self,
        stages: Sequence[Sequence[int]] = ((16,), (32,)),
        first_kernel: int = 5,
        first_stride: int = 1,
        hidden: Sequence[int] = (128,),
        optimizer: OptimizerName = "adamw",
        activation: str = "relu",
        dropout: float = 0.0,
        head: Head = "flatten",
        **options: Unpack[ModelOptions],
    ) -> None:
        """Convolutions with batch norm, then dense layers, for any image size.

        Args:
            stages: The channels of each convolution, in stages that each halve the image.
            first_kernel: Side of the first convolution's kernel. The others are 3x3.
            first_stride: Stride of the first convolution. Over 1, it replaces that stage's pooling.
            hidden: Widths of the hidden dense layers.
            optimizer: sgd, adamw, or muon, which is AdamW with orthogonal steps for convolutions.
            activation: relu, tanh, sigmoid, gelu, or a class of your own such as my_file.Swish.
            dropout: Share of the hidden dense units that each training step drops.
            head: What the dense layers get: every place of each channel (flatten), or its mean.
        """
        require(bool(stages) and all(stages), "model.stages needs a convolution in each stage.")
        require(min(map(min, stages)) > 0, "model.stages must hold positive numbers.")
        require(first_kernel > 0 and first_kernel % 2 == 1, "model.first_kernel must be odd.")
        require(first_stride > 0, "model.first_stride must be 1 or more.")
        require_choice("head", head, get_args(Head))
        check_dense_options(hidden, activation, dropout)
        super().__init__(optimizer=optimizer, **options)
        self.hparams.update(stages=stages, first_kernel=first_kernel, first_stride=first_stride)
        self._finish_init(hidden=hidden, activation=activation, dropout=dropout, head=head)

    def build_network(self, image_format: ImageFormat) -> nn.Module:
        h, layers = self.hparams, list[nn.Module]()
        channels, height, width = image_format.shape
        # Batch norm needs two values a channel, so no step shrinks an image to one pixel.
        side = h["first_kernel"]
        stride = h["first_stride"] if max(height, width) > h["first_stride"] else 1
        for stage in h["stages"]:
            strided = stride > 1  # A stride has already shrunk this stage.
            for n, outputs in enumerate(stage, 1):
                layers.append(Convolution(channels, outputs, side, stride))
                height = math.ceil(height / stride)
                width = math.ceil(width / stride)
                # Pooling first leaves batch norm and the activation a quarter of the values.
                if n == len(stage) and not strided and min(height, width) >= 4:
                    layers.append(MaxPool(2))
                    height, width = height // 2, width // 2
                layers += [BatchNorm(outputs), activation_class(h["activation"])()]
                channels, side, stride = outputs, 3, 1
        layers.append(MeanPool() if h["head"] == "mean" else Flatten(channels_last=True))
        features = channels if h["head"] == "mean" else channels * height * width
        sizes = [features, *h["hidden"], len(image_format.class_names)]
        return Network([*layers, *dense_layers(sizes, h["activation"], h["dropout"])])


class ManualConvNet(ConvNet, ManualClassifier):
    """The same network, trained by hand-derived gradients in `ManualClassifier.training_step`."""
