"""A recipe for data that comes with none, from its size, its style and its classes."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mnist_lit.backbones.backbone import LARGEST_SIDE
from mnist_lit.backbones.files import DEFAULT
from mnist_lit.config.config import Config
from mnist_lit.config.parser import parse
from mnist_lit.config.request import Request
from mnist_lit.core.errors import require
from mnist_lit.core.text import quoted
from mnist_lit.data.augmentation import AUGMENTATIONS, Augmentation
from mnist_lit.data.base import ImageDataModule
from mnist_lit.formats.labels import is_uneven

Recipe = dict[str, Any]  # Settings by the names of their flags.
SMALL = 5000  # Images. Under this, several small models beat one large one.
_IMAGES_TO_CHOOSE_BY = 500  # The rate ends at 0, so fewer pick a better epoch only by luck.
_MOST_AT_FULL_SIDE = 3000  # Pictures. The backbone takes about three minutes for them on two cores.
_AUDIT_LENGTH = 0.2  # Of the usual one, for each fold. Longer training learns wrong labels too.


def choose_recipe(
    data: ImageDataModule, config: Config, flips: bool | list[str], audits: bool
) -> Recipe:
    image_format, counts = data.image_format, np.bincount(data.dataset.labels.codes)
    size, side = len(data.indices["train"]), math.sqrt(image_format.height * image_format.width)
    is_ink, is_small = image_format.style.kind == "ink", size < SMALL

    # The images that a model sees grow slowly with the data, and shrink with their size.
    seen = (
        (_AUDIT_LENGTH if audits else 1)
        * 130_000
        * (size / 1000) ** 0.25
        * min(1, (40 / side) ** 2)
    )
    seen, seeds = (0.7 * seen, 3) if is_small else (seen, None)
    augmentation, decay = {"shift": side / 16}, 0.05
    if is_ink:  # Characters can be bent a long way, and there is always more to learn from that.
        augmentation |= {"rotate": 12, "zoom": 0.12, "shear": 0.15, "elastic": side / 40}
    elif is_small:
        augmentation |= {"rotate": 10, "zoom": 0.15, "erase": 0.3, "gamma": _gamma(data)}
        # Balanced sampling repeats a rare class's images, which are soon memorised. So each model
        # stops sooner, and the time goes to more of them.
        repeats = float(np.clip(counts.max() / counts.min() / 2, 1, 4))
        seen, seeds, decay = seen / repeats, min(round(3 * repeats), 8), 0.3

    recipe = {
        **{f"data.{name}": round(value, 2) for name, value in augmentation.items()},
        "data.batch_size": 32 if size < 800 else 64 if is_small else 128,
        "data.balance": is_uneven(counts.tolist()),
        "data.choose_epoch": len(data.split("val")) >= _IMAGES_TO_CHOOSE_BY,
        "data.flip": flips,
        "model.mirror": flips is True,
        "model.label_smoothing": 0.1,
        "trainer.max_epochs": max(2, min(round(seen / size), 150)),
        "seeds": None
        if audits or config.folds or config.init_from or config.request.module
        else seeds,
    }
    optimizer = "muon" if "model.stages" in config.flat and not is_small else "adamw"
    if "model.optimizer" in config.stated and config["model.optimizer"] == "sgd":
        recipe |= {"model.lr": 0.05, "model.weight_decay": 0.0005}
    else:
        recipe |= {"model.optimizer": optimizer, "model.lr": 0.005, "model.weight_decay": decay}
    is_convolutional = "model.stages" in config.flat and not config.init_from
    return recipe | _network(side, is_ink or is_small) if is_convolutional else recipe


def backbone_recipe(data: ImageDataModule, config: Config) -> Recipe:
    size, counts = len(data.indices["train"]), np.bincount(data.dataset.labels.codes)
    recipe: Recipe = {
        "data.batch_size": 32 if size < SMALL or not config["model.frozen"] else 128,
        "data.balance": is_uneven(counts.tolist()),
        "data.choose_epoch": len(data.split("val")) >= _IMAGES_TO_CHOOSE_BY,
        "model.lr": 0.002,
        "model.weight_decay": 1.0 if config["model.frozen"] else 0.05,
        "model.label_smoothing": 0.1,
        "trainer.max_epochs": max(10, min(20_000 // size, 40)) if config["model.frozen"] else 4,
    }
    if config["model.optimizer"] == "sgd":
        recipe |= {"model.lr": 0.02, "model.weight_decay": 0.0005}
    if config.init_from:
        return recipe
    recipe["model.hidden"] = [512]
    is_own = config["model.backbone"] != DEFAULT
    return recipe if is_own else recipe | {"model.side": backbone_side(data)}


def blended_head(data: ImageDataModule, config: Config) -> Config:
    """The settings of a blend's MLPs. The Trainer's and the batches are those of the others."""
    require(
        not data.image_format.preprocessing.shrinks,
        "--blend needs small images: its models share one input, and these pictures are shrunk.",
    )
    model = parse(Request(), [{"model": "Pretrained"}]).settings["model"]
    head = replace(config, settings={**config.settings, "model": model}).updated(
        {f"data.{name}": off for name, off in asdict(Augmentation()).items()}
        | {"model.backbone": config["blend"], "model.priors": config["model.priors"]}
    )
    recipe = backbone_recipe(data, head)
    return head.updated({name: v for name, v in recipe.items() if name.startswith("model.")})


def backbone_side(data: ImageDataModule) -> int:
    """Half the side takes a quarter of the time. It goes by the count, so that runs repeat."""
    is_few = len(data.dataset.train) <= _MOST_AT_FULL_SIDE
    return LARGEST_SIDE if is_few and data.image_format.preprocessing.shrinks else LARGEST_SIDE // 2


def _gamma(data: ImageDataModule) -> float:
    """Stronger where the lighting varies within a class, as it does for road signs."""
    images, labels = (own.numpy() for own in data.split("train").sample(2**24).gather())
    # A power of the pixels moves this by its logarithm, which is what data.gamma bounds.
    exposure = np.log(-np.log(images.mean((1, 2, 3)).clip(0.01, 0.99)))
    usual = np.bincount(labels, exposure) / np.bincount(labels).clip(1)
    return float(np.clip(2.5 * (np.std(exposure - usual[labels]) - 0.18), 0.2, 0.8))


def _network(side: float, is_narrow: bool) -> Recipe:
    stages = [[16], [32], [64, 64]] if is_narrow else [[32], [32, 96], [96, 128], [128]]
    return {
        "model.stages": [[16] for _ in range(round(math.log2(side / 32)))] + stages,
        "model.first_kernel": 3,
        "model.hidden": [],
        "model.head": "flatten" if is_narrow else "mean",
    }


def in_words(config: Config) -> str:
    """The recipe's main points."""
    flat = config.flat
    augmentation = ", ".join(n for n in AUGMENTATIONS if flat.get(f"data.{n}") and n != "flip")
    flips = flat.get("data.flip")
    optimizer = flat.get("optimizer", flat.get("model.optimizer", "")).rpartition(".")[2]
    parts = [
        f"{flat['model']} {flat.get('model.stages', flat.get('model.backbone', ''))}".strip(),
        *([f"pictures at {flat['model.side']} pixels a side"] if flat.get("model.side") else []),
        f"{flat['trainer.max_epochs']} epochs of {optimizer} in batches of "
        f"{flat.get('data.batch_size')}",
        f"augmentation by {augmentation}" if augmentation else "no augmentation",
        f"flips of {quoted(list(map(str, flips)), 4)}"
        if flips and flips is not True
        else "flips"
        if flips
        else "no flips",
        f"{'a' if flat.get('model.mirror') else 'no'} mirrored average in evaluation",
        *(["balanced sampling"] if flat.get("data.balance") else []),
        *([f"an ensemble of {config.seeds}"] if (config.seeds or 0) > 1 else []),
        *([f"every other one an MLP on {flat['blend']}"] if "blend" in flat else []),
    ]
    return f"Recipe: {'; '.join(parts)}. All of it is in config.yaml."
