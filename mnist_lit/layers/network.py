"""A network is a list of layers, and backpropagation is a walk back along it."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from torch import Tensor, nn

from mnist_lit.layers.layer import Layer


class Network(nn.Sequential):
    def __init__(self, layers: Iterable[nn.Module] | OrderedDict[str, nn.Module]) -> None:
        """Layers are named by kind and count: dense1, relu1, dense2, …"""
        named, counts = OrderedDict[str, nn.Module](), Counter[str]()
        if isinstance(layers, OrderedDict):  # A slice of another network.
            named, layers = layers, []
        for layer in layers:
            counts[kind := type(layer).__name__.lower()] += 1
            named[f"{kind}{counts[kind]}"] = layer
        super().__init__(named)
        self._tape: list[Tensor] | None = None

    @contextmanager
    def recording(self) -> Iterator[list[Tensor]]:
        """Give a tape, on which `forward` keeps its input and then each layer's output."""
        self._tape = []
        try:
            yield self._tape
        finally:
            self._tape = None

    def forward(self, x: Tensor) -> Tensor:
        tape = self._tape
        for layer in self:
            if tape is not None:
                tape.append(x)
            x = layer(x)
        if tape is not None:
            tape.append(x)
        return x

    def backward(self, dy: Tensor, tape: list[Tensor]) -> list[Tensor]:
        """From the gradient of the output, those of all parameters, first layer first."""
        layers: list[Layer] = list(self)  # type: ignore[arg-type]
        first = next(n for n, layer in enumerate(layers) if list(layer.parameters()))
        gradients: list[Tensor] = []
        for n in reversed(range(first, len(layers))):
            x, y = tape[n], tape[n + 1]
            gradients[:0] = layers[n].parameter_gradients(dy, x)
            if n > first:  # Below the first parameters lies the image, which needs no gradient.
                dy = layers[n].backward(dy, x, y)
        return gradients
