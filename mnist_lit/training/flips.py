"""Measure which classes stay the same class in a mirror."""

import math
from dataclasses import replace

import numpy as np
import torch
from lightning.pytorch import Trainer

from mnist_lit import trainer_loop
from mnist_lit.data.augmentation import Augmentation
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.batches import Batches
from mnist_lit.data.splits import Samples, stratified_split
from mnist_lit.formats.image_set import Array
from mnist_lit.models.convnet import ConvNet

_HELD_OUT, _MOST_HELD_OUT = 0.35, 4000
_IMAGES_SEEN = 12_000, 60_000  # At least, and at most. Between those, two epochs.
_FEWEST = 10  # Held-out images of a class.
_HARMLESS = 0.5  # The share of its lead over the other classes that a mirror may cost a class.


def harmless_flips(data: ImageDataModule) -> bool | list[str]:
    """True for all classes, or the names of some, or False.

    A small network trains briefly without flips, and is shown held-out images, mirrored and not.
    """
    names, split = data.image_format.class_names, data.split("train")
    indices = split.indices.numpy()
    labels = split.labels.numpy()[indices]
    fraction = min(_HELD_OUT, _MOST_HELD_OUT / len(indices))
    is_held_out = stratified_split(labels, data.groups.first[indices], fraction, 0)
    if np.bincount(labels[is_held_out], minlength=1).max() < _FEWEST:
        return False
    model = _trained(split.only(split.indices[~is_held_out]), data)
    held_out = split.only(split.indices[is_held_out])
    mirrored = replace(
        held_out,
        pixels=held_out.pixels[held_out.indices].flip(3),
        labels=held_out.labels[held_out.indices],
        indices=torch.arange(len(held_out)),
    )
    before, after = (model.logits_of(own).softmax(1).numpy() for own in (held_out, mirrored))
    harmless = [
        name
        for n, name in enumerate(names)
        if _is_harmless(before[:, n], after[:, n], labels[is_held_out] == n)
    ]
    return len(harmless) == len(names) or harmless or False


def _is_harmless(before: Array, after: Array, is_own: Array) -> bool:
    """From the probabilities (N,) of one class. It must clearly be learnt, and lose little."""
    if min(count := int(is_own.sum()), len(is_own) - count) < _FEWEST:
        return False
    # What is left of the allowed loss, for each image of the class.
    margin = _HARMLESS * (before[is_own] - before[~is_own].mean()) - (before - after)[is_own]
    return bool(margin.mean() > 2 * margin.std(ddof=1) / math.sqrt(count) + 0.01)


def _trained(samples: Samples, data: ImageDataModule) -> ConvNet:
    image_format = data.image_format
    side = math.sqrt(image_format.height * image_format.width)
    torch.manual_seed(0)
    stages = [[16]] * (1 + max(0, round(math.log2(side / 48)))) + [[32], [64]]
    model = ConvNet(stages, 3 + 2 * (side > 40), 1 + (side > 40), [], "muon", weight_decay=0.05)
    model.set_format(image_format)
    size = min(64, len(samples))
    seen = min(np.clip(2 * len(samples), *_IMAGES_SEEN), 40 * len(samples))
    trainer = Trainer(
        accelerator="cpu",
        devices=1,
        max_steps=int(seen // size),
        limit_val_batches=0,
        barebones=True,
    )
    trainer_loop.ignore_cluster_checkpoints(trainer)
    loader = Batches(
        samples,
        size,
        shuffle=True,
        balance=True,
        augmentation=Augmentation(shift=side / 16),
        blank_background=False,
        start=lambda: trainer_loop.position(trainer),
    )
    trainer.fit(model, loader)
    return model
