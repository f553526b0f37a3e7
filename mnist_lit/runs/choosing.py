"""A recipe for data that comes with none, from its size, its look and its classes."""

import math
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from mnist_lit.core.labels import is_uneven
from mnist_lit.data.base import ImageDataModule

_MOST_LOPSIDED = 0.12  # The share of what tells classes apart that may lie between left and right.
_SMALL = 5000  # Rows. Under this, several small models beat one large one.


def choose_recipe(
    data: ImageDataModule, effort: float = 1.0
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Settings for any model, and options for a convolutional one. `effort` scales the length."""
    image_format, labels = data.training_format, data.train_images.labels
    assert labels is not None
    rows, side = len(data.rows["train"]), math.sqrt(image_format.height * image_format.width)
    is_ink, is_small = image_format.look.kind == "ink", rows < _SMALL
    is_natural = not is_ink and _may_mirror(data)

    # Characters can be bent a long way, and there is always more to learn from that.
    if is_ink:
        distortions = {
            "shift": side / 14,
            "rotate": 12,
            "zoom": 0.12,
            "shear": 0.15,
            "elastic": side / 40,
        }
    elif is_small:
        distortions = {"shift": side / 14, "rotate": 10, "zoom": 0.1, "flip": is_natural}
    else:
        distortions = {"shift": side / 16, "flip": is_natural}
    # The images that training sees grow slowly with the data, and shrink with their size.
    seen = effort * 130_000 * (rows / 1000) ** 0.25 * min(1, (40 / side) ** 2)
    epochs = max(2, min(round(seen / rows), round(effort * (300 if is_ink else 40))))
    settings = {
        "model": {
            "init_args": {
                "optimizer": "adamw",
                "lr": 0.005,
                "weight_decay": 0.05,
                "label_smoothing": 0.1,
                "mirror": is_natural,
            }
        },
        "data": {
            "init_args": {
                "batch_size": 32 if rows < 800 else 64 if is_small else 128,
                "balance": is_uneven(np.bincount(labels.codes).tolist()),
                **{
                    name: value if isinstance(value, bool) else round(value, 2)
                    for name, value in distortions.items()
                },
            }
        },
        "trainer": {"max_epochs": epochs},
        "seeds": 3 if is_small and not is_ink else None,
    }
    width = 16 if is_ink or is_small else 32
    stages = [[width], [2 * width] * (width // 16), [4 * width] * 2]
    # Large images are first shrunk by a stride, and by more stages.
    stages = [[width]] * max(0, round(math.log2(side / 32))) + stages
    network = {
        "stages": stages,
        "first_kernel": 3,
        "hidden": [],
        "head": "flatten" if is_ink else "mean",
        "optimizer": "adamw" if is_small else "muon",
    }
    return settings, network


def in_words(values: dict[str, Any]) -> str:
    """The recipe's main points, from settings under the names of their flags."""
    names = ("shift", "rotate", "zoom", "shear", "elastic", "flip", "erase")
    distortions = ", ".join(name for name in names if values[f"data.{name}"]) or "no distortions"
    parts = [
        f"{values['model']} {values.get('model.stages', '')}".strip(),
        f"{values['trainer.max_epochs']} epochs of {values['model.optimizer']} in batches of {values['data.batch_size']}",
        distortions,
        *(["classes drawn equally often"] if values["data.balance"] else []),
        *([f"an ensemble of {values['seeds']}"] if (values["seeds"] or 0) > 1 else []),
    ]
    return f"Recipe: {'; '.join(parts)}. All of it is in config.yaml."


def _may_mirror(data: ImageDataModule) -> bool:
    """Only if each class's mean image is much like its mirror image, as in no script or sign."""
    split = data.split("train")
    images, labels = split.only(
        split.rows[:: 1 + len(split) * split.pixels[0].numel() // 2**23]
    ).gather()
    grey = F.adaptive_avg_pool2d(images.mean(1), (8, 8))
    # Strength of outline, so that light figures and dark ones do not cancel out.
    outlines = F.adaptive_avg_pool2d((images[..., 1:] - images[..., :-1]).abs().mean(1), (8, 8))
    shares = []
    for maps in (grey, outlines):
        whole, lopsided = (
            _between_classes(part.flatten(1), labels) for part in (maps, (maps - maps.flip(2)) / 2)
        )
        shares.append(lopsided / max(whole, 1e-12))
    return max(shares) < _MOST_LOPSIDED


def _between_classes(values: Tensor, labels: Tensor) -> float:
    """The variance of the classes' means, less two standard errors more than chance gives."""
    counts = labels.bincount().clamp(min=1)[:, None]
    centred = values - values.mean(0)
    means = centred.new_zeros(len(counts), values.shape[1]).index_add_(0, labels, centred) / counts
    by_chance = (len(counts) - 1) * float((centred - means[labels]).square().mean(0).sum())
    return (
        float((counts * means.square()).sum()) - by_chance * (1 + 1 / math.sqrt(len(counts)))
    ) / len(labels)
