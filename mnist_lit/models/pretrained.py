"""An MLP on the features of a pretrained network."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Unpack

import torch
from torch import Tensor, nn

from mnist_lit.backbones import files
from mnist_lit.backbones.backbone import Backbone, Weights, frozen
from mnist_lit.backbones.features import features_of, images_of
from mnist_lit.core.errors import require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.splits import Samples, Split
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.layers.network import Network
from mnist_lit.models.classifier import Classifier, ModelOptions, OptimizerName
from mnist_lit.models.mlp import check_dense_options, dense_layers

_BACKBONE_RATE = 0.005  # Of the head's. A higher one erases what the backbone has learnt.
_STANDARDIZED_BY = 512  # Training images


@spelled_out(Classifier)
class Pretrained(Classifier):
    def __init__(
        self,
        backbone: str = files.DEFAULT,
        frozen: bool = True,
        side: int | None = None,
        hidden: Sequence[int] = (),
        optimizer: OptimizerName = "adamw",
        activation: str = "relu",
        dropout: float = 0.0,
        **options: Unpack[ModelOptions],
    ) -> None:
        """A pretrained backbone, with an MLP as its head.

        Args:
            backbone: A timm name, or a folder with timm's model.safetensors and config.json.
            frozen: Train only the head. Otherwise the backbone trains at 1/200 of its rate.
            side: Images are resized to this square. By default the backbone's own, up to 224.
            hidden: Widths of the head's hidden layers.
            optimizer: Stochastic gradient descent, or AdamW.
            activation: relu, tanh, sigmoid, gelu, or a class of your own such as my_file.Swish.
            dropout: Share of the hidden units that each training step drops.
        """
        require(optimizer != "muon", "model.optimizer=muon is for ConvNet. Use adamw.")
        require(side is None or 16 <= side <= 1024, "model.side must be from 16 to 1024.")
        check_dense_options(hidden, activation, dropout)
        super().__init__(optimizer=optimizer, **options)
        require(
            not (self.hparams["mirror"] or self.hparams["nudge"]),
            "Pretrained takes no model.mirror or model.nudge.",
        )
        own = {"hidden": hidden, "activation": activation, "dropout": dropout}
        self.hparams.update(backbone=backbone, frozen=frozen, side=side, **own)
        self._source, self._may_download = backbone, True

    def use_stored_backbone(self, folder: Path | None) -> None:
        """A run's copy. Without one, only a cached one will do."""
        self._source, self._may_download = str(folder or self._source), False

    @cached_property
    def weights(self) -> Weights:
        return Weights.of(files.folder_of(self._source, self._may_download))

    @property
    def backbone(self) -> Backbone:
        """A frozen one is no submodule, so checkpoints and optimizers hold only the head."""
        if self.hparams["frozen"]:
            return frozen(self.weights, self.hparams["side"], self.device)
        return self.network.get_submodule("backbone")  # type: ignore[return-value]

    def build_network(self, image_format: ImageFormat) -> nn.Module:
        h = self.hparams
        backbone = self.backbone if h["frozen"] else Backbone(self.weights, h["side"])
        sizes = [backbone.width, *h["hidden"], len(image_format.class_names)]
        parts = OrderedDict[str, nn.Module]({} if h["frozen"] else {"backbone": backbone})
        parts["head"] = Network(dense_layers(sizes, h["activation"], h["dropout"]))
        self.register_buffer("feature_mean", torch.zeros(backbone.width, device=self.device))
        self.register_buffer("feature_scale", torch.ones(backbone.width, device=self.device))
        return nn.Sequential(parts)

    def forward(self, images: Tensor) -> Tensor:
        """Logits (N, classes) for images (N, C, H, W) in 0..1, or for features (N, width)."""
        head, features = self.network.get_submodule("head"), self.features(images)
        centred = features - self.get_buffer("feature_mean")
        logits: Tensor = head(centred * self.get_buffer("feature_scale"))
        return logits.to(images.dtype)

    def features(self, images: Tensor) -> Tensor:
        if images.ndim == 2:
            return images
        planes = images[:, None] if images.ndim == 3 else images
        found: Tensor = self.backbone(planes.to(self.backbone.mean.dtype))
        return found.to(images.dtype)

    def evaluate_with_features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.evaluate(features := self.features(images)), features.float()

    @property
    def input_format(self) -> ImageFormat:
        return self.image_format.at_side(self.backbone.side)

    @property
    def encoder(self) -> nn.Module | None:
        return self.backbone if self.hparams["frozen"] else None

    def inputs_of(self, samples: Samples) -> Samples:
        if not isinstance(samples, Split):
            return samples
        if self.hparams["frozen"]:
            table = features_of(samples, self.image_format, self.backbone)
            return replace(samples, load=table.__getitem__)
        return replace(samples, load=partial(self.images_of, samples))

    def images_of(self, split: Split, indices: Tensor) -> Tensor:
        return images_of(split, self.image_format, self.backbone.side, indices)

    def on_fit_start(self) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, ImageDataModule):
            return
        require(
            not (self.hparams["frozen"] and data.augmentation),
            "a frozen backbone sees each image once, so augmentation needs --model.frozen=false.",
        )
        # Weights from a checkpoint or another run come with their own statistics.
        if self.hparams["standardize"] and not self.get_buffer("feature_mean").any():
            train = data.split("train")
            self.inputs_of(train)  # All of its features at once, under one progress bar.
            found = self.features_of(train.sample(_STANDARDIZED_BY * train.pixels[0].numel()))
            spread = found.std(0, correction=0)
            self.get_buffer("feature_mean").copy_(found.mean(0))
            self.get_buffer("feature_scale").copy_(1 / (spread + 0.1 * spread.mean() + 1e-6))

    def build_optimizer(self, lr: float) -> torch.optim.Optimizer:
        if (h := self.hparams)["frozen"]:
            return super().build_optimizer(lr)
        groups: list[dict[str, Any]] = [
            {"params": self.network.get_submodule("head").parameters()},
            {"params": self.backbone.parameters(), "lr": _BACKBONE_RATE * lr},
        ]
        momentum, decay = h["momentum"], h["weight_decay"]
        if h["optimizer"] == "sgd":
            nesterov = h["nesterov"] and momentum > 0
            return torch.optim.SGD(groups, lr, momentum, weight_decay=decay, nesterov=nesterov)
        return torch.optim.AdamW(groups, lr, (momentum, h["beta2"]), weight_decay=decay)

    def _set_standardization(self) -> None:
        """The backbone standardizes pixels in its own way, and `on_fit_start` the features."""
