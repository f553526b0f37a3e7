"""A network is a list of layers, and backpropagation is a walk back along it."""

from collections import Counter, OrderedDict
from collections.abc import Iterable

from torch import Tensor, nn

from mnist_lit.layers.layer import Layer


class Network(nn.Sequential):
    def __init__(self, layers: Iterable[Layer]) -> None:
        """Layers are named by kind and count: dense1, relu1, dense2, …"""
        named, counts = OrderedDict[str, nn.Module](), Counter[str]()
        for layer in layers:
            counts[kind := type(layer).__name__.lower()] += 1
            named[f"{kind}{counts[kind]}"] = layer
        super().__init__(named)
        self.tape: list[Tensor] | None = None  # If it is a list, `forward` keeps its values in it.

    def forward(self, x: Tensor) -> Tensor:
        values = [x]
        for layer in self:
            values.append(layer(values[-1]))
            if self.tape is None:
                del values[0]
        if self.tape is not None:
            self.tape += values
        return values[-1]

    def backward(self, dy: Tensor, tape: list[Tensor]) -> list[Tensor]:
        """From the gradient of the output, those of all parameters, first layer first."""
        layers: list[Layer] = list(self)  # type: ignore[arg-type]
        first = next(n for n, layer in enumerate(layers) if hasattr(layer, "weight"))
        gradients: list[Tensor] = []
        for n in reversed(range(first, len(layers))):
            x, y = tape[n], tape[n + 1]
            gradients[:0] = layers[n].parameter_gradients(dy, x)
            if n > first:  # Below the first weights lies the image, which needs no gradient.
                dy = layers[n].backward(dy, x, y)
        return gradients
