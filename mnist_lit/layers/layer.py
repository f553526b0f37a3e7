"""What every layer can do."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Layer(nn.Module, ABC):
    @abstractmethod
    def forward(self, x: Tensor, /) -> Tensor:
        """The output y."""

    @abstractmethod
    def backward(self, dy: Tensor, x: Tensor, y: Tensor, /) -> Tensor:
        """dx, from dy and the input and output of the forward pass."""

    def parameter_gradients(self, dy: Tensor, x: Tensor, /) -> tuple[Tensor, ...]:
        """One gradient for each of the layer's parameters. It is called before `backward`."""
        return ()
