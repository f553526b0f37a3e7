"""A network for images of one format: building it, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, cast

import torch
import torch.nn.functional as F
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from mnist_lit.data.splits import Rows
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.layers.network import Network
from mnist_lit.models.format_1 import rename_weights
from mnist_lit.models.recipe import Recipe


class ImageModel(LightningModule, ABC):
    """The network is built when the format is known, from data or from stored weights.

    A model that is used before that takes itself to be for MNIST.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.known_format: ImageFormat | None = None
        self.temperature: float | None = None  # Fitted after training. It divides the logits.
        self._built_for: tuple[int, ...] | None = None
        # The weights come from the state of now: DDP reseeds the generator before data is read.
        self._initial_random_state = torch.get_rng_state()
        torch.rand(())  # So that the next model gets other weights.

    @abstractmethod
    def build_network(self, image_format: ImageFormat) -> nn.Module:
        """Any module from images (N, channels, height, width) to logits (N, classes)."""

    @property
    def image_format(self) -> ImageFormat:
        return self.known_format or ImageFormat()

    @property
    def network(self) -> nn.Module:
        if self._built_for is None:
            self._build()
        network = self._modules["network"]
        assert network is not None
        return network

    def adopt(self, image_format: ImageFormat) -> None:
        """Take a format for good. The weights stay if the network's size does."""
        self.known_format = image_format
        self._build()

    def _build(self) -> None:
        image_format = self.image_format
        if image_format.dimensions != self._built_for:
            with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
                torch.set_rng_state(self._initial_random_state)
                network = self.build_network(image_format)
                network.to(self.device, cast(torch.dtype, self.dtype))
                self._modules["network"] = network.train(self.training)
            self._built_for = image_format.dimensions
        if self.recipe.standardize:
            like = next(self.network.parameters()).detach()
            mean, std = image_format.mean, image_format.std
            with torch.inference_mode(False):
                self.register_buffer("gain", like.new_tensor(1 / std))
                self.register_buffer("offset", like.new_tensor(-mean / std))

    def forward(self, images: Tensor) -> Tensor:
        """Logits (N, classes) for images (N, C, H, W) in 0..1."""
        network = self.network
        if self.recipe.standardize:
            images = images.mul(self.get_buffer("gain")).add_(self.get_buffer("offset"))
        logits: Tensor = network(images)
        return logits

    def evaluate(self, images: Tensor) -> Tensor:
        """The logits that the report, `predict` and ONNX share. They use no mixed precision."""
        views = _nudged(images, self.recipe.nudge)
        views += [view.flip(3) for view in views] if self.recipe.mirror else []
        with torch.autocast(images.device.type, enabled=False):
            each: list[Tensor] = [self(view) for view in views]
        logits = sum(each[1:], each[0]) / len(each)
        return logits / self.temperature if self.temperature else logits

    @torch.no_grad()
    def logits_of(self, rows: Rows) -> Tensor:
        """(N, classes) in float32 on the CPU, outside the Trainer's loops."""
        modes = {module: module.training for module in self.modules()}
        like = next(self.parameters())
        self.eval()
        logits = [
            self.evaluate(rows.only(part).gather()[0].to(like)).float().cpu()
            for part in rows.rows.split(self.image_format.rows_at_once())
        ]
        for module, was_training in modes.items():
            module.training = was_training
        return torch.cat(logits)

    def named_modules(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, nn.Module]]:
        """`parameters` and `modules` go through this, so they too find the network there."""
        if self._trainer is None or self._trainer.state.fn != "fit":  # `fit` looks before `setup`.
            self.network  # noqa: B018
        return super().named_modules(*args, **kwargs)  # type: ignore[no-any-return]

    # The format travels with the weights, so that `load_state_dict` works for data of any size.

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        self.network  # noqa: B018
        if self.known_format and hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]]["image_format"] = self.known_format.to_dict()
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, weights: Any, prefix: str, metadata: Any, *args: Any) -> None:
        if "image_format" in metadata:
            self.adopt(ImageFormat.from_dict(metadata["image_format"]))
        if isinstance(self.network, Network):
            rename_weights(weights, prefix)
        super()._load_from_state_dict(weights, prefix, metadata, *args)


def _nudged(images: Tensor, reach: int) -> list[Tensor]:
    """The images, and for each distance the two ways along one diagonal or the other."""
    steps = [(way * n, way * n * (-1) ** (n + 1)) for n in range(1, reach + 1) for way in (1, -1)]
    padded = F.pad(images, (reach,) * 4, "replicate") if reach else images
    height, width = images.shape[2:]
    moved = (padded.narrow(2, reach + y, height).narrow(3, reach + x, width) for y, x in steps)
    return [images, *(view.contiguous() for view in moved)]
