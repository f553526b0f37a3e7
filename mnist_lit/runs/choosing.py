"""A recipe for data that comes with none, from its size, its look and its classes."""

import math
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from mnist_lit.data.augment import DISTORTIONS
from mnist_lit.data.base import ImageDataModule
from mnist_lit.formats.labels import is_uneven

Options = dict[str, Any]
# The share of what tells classes apart that may lie between left and right.
_MOST_LOPSIDED = 0.17
_SMALL = 5000  # Rows. Under this, several small models beat one large one.
_ROWS_TO_CHOOSE_BY = 500  # The rate ends at 0, so a few rows pick a better epoch only by luck.


def choose_recipe(data: ImageDataModule, effort: float = 1.0) -> tuple[Options, Options]:
    """Settings for any model, and options for a convolutional one. `effort` scales the length."""
    image_format, labels = data.training_format, data.train_images.labels
    assert labels is not None
    rows, counts = len(data.rows["train"]), np.bincount(labels.codes)
    side = math.sqrt(image_format.height * image_format.width)
    is_ink, is_small = image_format.style.kind == "ink", rows < _SMALL
    flips = not is_ink and _may_mirror(data)

    # The images that a model sees grow slowly with the data, and shrink with their size.
    seen = effort * 130_000 * (rows / 1000) ** 0.25 * min(1, (40 / side) ** 2)
    seen, seeds = (0.7 * seen, 3) if is_small else (seen, None)
    distortions, decay = {"shift": side / 16}, 0.05
    if is_ink:  # Characters can be bent a long way, and there is always more to learn from that.
        distortions |= {"rotate": 12, "zoom": 0.12, "shear": 0.15, "elastic": side / 40}
    elif is_small:
        distortions |= {"rotate": 10, "zoom": 0.15, "erase": 0.3, "gamma": 0.2}
        # Even draws repeat a rare class's rows, which are soon learnt by heart. So each model
        # stops sooner, and the time goes to more of them.
        repeats = float(np.clip(counts.max() / counts.min() / 2, 1, 4))
        seen, seeds, decay = seen / repeats, min(round(3 * repeats), 8), 0.3

    model = {"optimizer": "adamw", "lr": 0.005, "weight_decay": decay, "label_smoothing": 0.1}
    options = {
        "batch_size": 32 if rows < 800 else 64 if is_small else 128,
        "balance": is_uneven(counts.tolist()),
        "choose_epoch": len(data.split("val")) >= _ROWS_TO_CHOOSE_BY,
        "flip": flips,
        **{name: round(value, 2) for name, value in distortions.items()},
    }
    settings = {
        "model": {"init_args": {**model, "mirror": flips}},
        "data": {"init_args": options},
        "trainer": {"max_epochs": max(2, min(round(seen / rows), 150))},
        "seeds": seeds,
    }
    return settings, _network(side, is_ink, is_small)


def _network(side: float, is_ink: bool, is_small: bool) -> Options:
    if is_ink or is_small:
        stages, head = [[16], [32], [64, 64]], "flatten"
    else:
        stages, head = [[32], [32, 96], [96, 128], [128]], "mean"
    return {
        "stages": [[16]] * max(0, round(math.log2(side / 32))) + stages,
        "first_kernel": 3,
        "hidden": [],
        "head": head,
        "optimizer": "adamw" if is_small else "muon",
    }


def in_words(values: Options) -> str:
    """The recipe's main points, from settings under the names of their flags."""
    distortions = ", ".join(name for name in DISTORTIONS if values[f"data.{name}"])
    parts = [
        f"{values['model']} {values.get('model.stages', '')}".strip(),
        f"{values['trainer.max_epochs']} epochs of {values['model.optimizer']} in batches of "
        f"{values['data.batch_size']}",
        distortions or "no distortions",
        *(["classes drawn equally often"] if values["data.balance"] else []),
        *([f"an ensemble of {values['seeds']}"] if (values["seeds"] or 0) > 1 else []),
    ]
    return f"Recipe: {'; '.join(parts)}. All of it is in config.yaml."


def _may_mirror(data: ImageDataModule) -> bool:
    """Only if each class's mean image is much like its mirror image, as in no script or sign."""
    images, labels = data.split("train").sample(values=2**23).gather()
    grey = F.adaptive_avg_pool2d(images.mean(1), (8, 8))
    # Strength of outline, so that light figures and dark ones do not cancel out.
    outlines = F.adaptive_avg_pool2d((images[..., 1:] - images[..., :-1]).abs().mean(1), (8, 8))
    shares = []
    for maps in (grey, outlines):
        whole, by_chance = _between_classes(maps.flatten(1), labels)
        lopsided, lopsided_by_chance = _between_classes(
            (maps - maps.flip(2)).flatten(1) / 2, labels
        )
        if whole > 2 * by_chance:  # Otherwise the means say nothing about the classes.
            shares.append((lopsided - lopsided_by_chance) / (whole - by_chance))
    return max(shares, default=1) < _MOST_LOPSIDED


def _between_classes(values: Tensor, labels: Tensor) -> tuple[float, float]:
    """The sum of squares between the classes' means, and what chance alone would make it."""
    counts, centred = labels.bincount().clamp(min=1)[:, None], values - values.mean(0)
    means = centred.new_zeros(len(counts), values.shape[1]).index_add_(0, labels, centred) / counts
    within = float((centred - means[labels]).square().sum()) / max(1, len(labels) - len(counts))
    return float((counts * means.square()).sum()), (len(counts) - 1) * within
