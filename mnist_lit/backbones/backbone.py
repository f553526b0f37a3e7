"""A timm network, from images to features."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mnist_lit.backbones.files import CONFIG, WEIGHTS, Unusable
from mnist_lit.core.errors import UserError, require

LARGEST_SIDE = 224  # Unless more is asked for. Time grows with its square, and accuracy hardly.
_PIXELS_AT_ONCE = 2**18  # In one pass, so that the activations stay in the cache.


@dataclass(frozen=True)
class Weights:
    """Equal files are equal weights, wherever they lie."""

    folder: Path = field(compare=False)
    digest: str

    @classmethod
    def of(cls, folder: Path) -> Self:
        with (folder / WEIGHTS).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
        digest.update((folder / CONFIG).read_bytes())
        return cls(folder, digest.hexdigest())


class Backbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, weights: Weights, side: int | None) -> None:
        super().__init__()
        self.weights = weights
        try:
            with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
                self._load(json.loads((weights.folder / CONFIG).read_bytes()), side)
        except UserError:
            raise
        except Exception as error:  # Of JSON, safetensors, or any of timm's models.
            raise Unusable(
                f"{weights.folder} is damaged, or its network cannot take that model.side: "
                f"{str(error)[:120]!r}."
            ) from error

    def _load(self, config: dict[str, Any], side: int | None) -> None:
        import timm  # It takes a while to import.

        # The folder may be someone else's, so it can only name one of timm's own architectures.
        name, own = config["architecture"], config["pretrained_cfg"]
        require(name in timm.list_models(), f"{name!r} is no architecture of timm.")
        self.side: int = side or min(own["input_size"][1], LARGEST_SIDE)
        file = {"file": str(self.weights.folder / WEIGHTS), "custom_load": False}
        options: dict[str, Any] = {"img_size": self.side} if own.get("fixed_input_size") else {}
        self.network: Any = timm.create_model(
            name, pretrained=True, pretrained_cfg_overlay=file, num_classes=0, **options
        )
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(own[key]).view(3, 1, 1), persistent=False)
        with torch.no_grad():
            self.width: int = self.eval()(torch.zeros(1, 3, self.side, self.side)).shape[1]

    def forward(self, images: Tensor) -> Tensor:
        """Features (N, width) of images (N, 1 or 3, H, W) in 0..1."""
        at_once = max(1, _PIXELS_AT_ONCE // self.side**2)
        if self.training or torch.compiler.is_exporting():
            return self._features(images)
        return torch.cat([self._features(part) for part in images.split(at_once)])

    def _features(self, images: Tensor) -> Tensor:
        if images.shape[2:] != (self.side, self.side):
            images = F.interpolate(images, (self.side, self.side), mode="bicubic")
        found = self.network.forward_features((images - self.mean) / self.std)
        pooled: Tensor = self.network.forward_head(found, pre_logits=True)
        if found.ndim == 3 and (prefix := getattr(self.network, "num_prefix_tokens", 0)):
            return torch.cat([pooled, found[:, prefix:].mean(1)], 1)  # Class token, and patches.
        return pooled


@lru_cache(maxsize=2)
def frozen(weights: Weights, side: int | None, device: torch.device) -> Backbone:
    """All the heads of a process share it."""
    with torch.inference_mode(False):
        return Backbone(weights, side).requires_grad_(False).to(device)
