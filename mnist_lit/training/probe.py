"""A held-out share of the training split, and a few seconds' training on the rest."""

import math
import warnings
from functools import cached_property

import numpy as np
import torch
from lightning.pytorch import Trainer

from mnist_lit import trainer_loop
from mnist_lit.data.augmentation import Augmentation
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.batches import Batches
from mnist_lit.data.splits import stratified_split
from mnist_lit.models.classifier import Classifier
from mnist_lit.models.convnet import ConvNet

_HELD_OUT, _MOST_HELD_OUT = 0.35, 4000
_IMAGES_SEEN = 12_000, 60_000  # At least, and at most. Between those, two epochs.


class Probe:
    """It makes the recipe's choices, so that the validation and test splits make none."""

    def __init__(self, data: ImageDataModule) -> None:
        self.image_format, split = data.image_format, data.split("train")
        indices = split.indices.numpy()
        fraction = min(_HELD_OUT, _MOST_HELD_OUT / len(indices))
        groups = data.groups.first[indices]
        is_held_out = stratified_split(split.labels.numpy()[indices], groups, fraction, 0)
        self.train, self.held_out = (
            split.only(split.indices[mask]) for mask in (~is_held_out, is_held_out)
        )

    @cached_property
    def model(self) -> Classifier:
        """A small ConvNet that has seen no mirror image."""
        side = math.sqrt(self.image_format.height * self.image_format.width)
        torch.manual_seed(0)
        stages = [[16]] * (1 + max(0, round(math.log2(side / 48)))) + [[32], [64]]
        model = ConvNet(stages, 3 + 2 * (side > 40), 1 + (side > 40), [], "muon", weight_decay=0.05)
        seen = min(np.clip(2 * len(self.train), *_IMAGES_SEEN), 40 * len(self.train))
        return self.fit(model, int(seen), 64, Augmentation(shift=side / 16))

    def fit(
        self, model: Classifier, seen: int, batch_size: int, augmentation: Augmentation
    ) -> Classifier:
        model.set_format(self.image_format)
        size = min(batch_size, len(self.train))
        trainer = Trainer(
            accelerator="cpu",
            devices=1,
            max_steps=seen // size,
            limit_val_batches=0,
            barebones=True,
        )
        trainer_loop.ignore_cluster_checkpoints(trainer)
        loader = Batches(
            self.train,
            size,
            shuffle=True,
            balance=True,
            augmentation=augmentation,
            blank_background=False,
            start=lambda: trainer_loop.position(trainer),
        )
        with warnings.catch_warnings(action="ignore"):  # Lightning misses logging and validation.
            trainer.fit(model, loader)
        return model
