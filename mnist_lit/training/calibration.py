"""One temperature, so that a confidence of 90% is right nine times in ten."""

import math

import torch
from torch import Tensor

from mnist_lit.data.base import ImageDataModule
from mnist_lit.models.base import ImageModel

_IMAGES, _LOGITS = 10_000, 2**22  # The most that the fit looks at.
# A model has memorised its training images unless they are many, and it still gets some wrong.
_FEWEST_TRAINING_IMAGES, _FEWEST_MISTAKES = 10_000, 5


def calibrate(model: ImageModel, data: ImageDataModule) -> Tensor | None:
    """Fit it on validation images, and return their logits. Or else fit it on training images."""
    has_validation = len(data.split("val")) > 0
    split, model.temperature = data.split("val" if has_validation else "train"), 1.0
    if not has_validation and len(split) < _FEWEST_TRAINING_IMAGES:
        return None
    step = -(-len(split) // min(_IMAGES, _LOGITS // len(model.image_format.class_names)))
    sample = split.only(split.indices[::step])
    everything = model.logits_of(split) if has_validation else None
    logits = model.logits_of(sample) if everything is None else everything[::step]
    labels = sample.labels[sample.indices].cpu()
    if has_validation or (logits.argmax(1) != labels).sum() >= _FEWEST_MISTAKES:
        # A model that was trained on even classes is judged on even classes.
        weights = 1 / labels.bincount()[labels] if data.balance else torch.ones(len(labels))
        model.temperature = best_temperature(logits, labels, weights)
    return None if everything is None else everything / model.temperature


def best_temperature(logits: Tensor, labels: Tensor, weights: Tensor) -> float:
    """The least cross-entropy. It is convex in 1 / T, so bisection finds where its slope is 0."""
    # As if one more image had been seen, of any class: a few without a mistake prove little.
    doubt = 1 / (len(labels) + 1)
    wanted = (1 - doubt) * logits.gather(1, labels[:, None])[:, 0] + doubt * logits.mean(1)
    by_class, low, high = logits.T.contiguous(), math.log(0.05), math.log(20)
    for _ in range(14):
        middle = (low + high) / 2
        expected = ((by_class / math.exp(middle)).softmax(0) * by_class).sum(0)
        low, high = (middle, high) if weights @ (expected - wanted) > 0 else (low, middle)
    return round(math.exp((low + high) / 2), 4)
