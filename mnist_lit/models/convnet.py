"""A small convolutional network, trained with autograd."""

from collections.abc import Sequence
from typing import Any, Literal

from mnist_lit.errors import require
from mnist_lit.files.image_format import ImageFormat
from mnist_lit.models.classifier import Classifier
from mnist_lit.models.networks import Convolutional, check_widths


class ConvNet(Classifier):
    def __init__(
        self,
        stages: Sequence[Sequence[int]] = ((16,), (32,)),
        first_kernel: int = 5,
        first_stride: int = 1,
        hidden: Sequence[int] = (128,),
        optimizer: Literal["sgd", "adamw"] = "adamw",
        **options: Any,
    ) -> None:
        """Convolutions with batch norm and ReLU, then dense layers, for any image size.

        Args:
            stages: The channels of each convolution, in stages that each halve the image.
            first_kernel: Side of the first convolution's kernel. The others are 3x3.
            first_stride: Stride of the first convolution. Over 1, it replaces that stage's pooling.
            hidden: Widths of the hidden dense layers.
            optimizer: Stochastic gradient descent, or AdamW.
        """
        require(bool(stages) and all(stages), "model.stages needs a convolution in each stage.")
        check_widths("stages", [channels for stage in stages for channels in stage])
        require(first_kernel > 0 and first_kernel % 2 == 1, "model.first_kernel must be odd.")
        require(first_stride > 0, "model.first_stride must be 1 or more.")
        super().__init__(hidden, optimizer, **options)

    def build_network(self, image_format: ImageFormat) -> Convolutional:
        h = self.hparams
        dense_sizes = [*h["hidden"], len(image_format.class_names)]
        return Convolutional(
            image_format.shape, h["stages"], h["first_kernel"], h["first_stride"], dense_sizes
        )
