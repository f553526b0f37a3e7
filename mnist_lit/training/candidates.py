"""Measure whether a pretrained backbone, a ConvNet from scratch or their blend suits the data."""

import hashlib
import math
from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mnist_lit import __version__
from mnist_lit.backbones import files
from mnist_lit.backbones.backbone import Weights, frozen
from mnist_lit.backbones.cache import FeatureCache
from mnist_lit.backbones.features import features_of
from mnist_lit.config.config import Config
from mnist_lit.config.recipe import SMALL, backbone_side
from mnist_lit.core.text import note
from mnist_lit.data.augmentation import AUGMENTATIONS
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.splits import Split
from mnist_lit.models.classifier import Classifier
from mnist_lit.training.calibration import best_temperature
from mnist_lit.training.probe import Probe

_SMALLEST_SIDE = 16  # Less is one patch of the backbone.
# The backbone is judged on so many images, or so many a class if that is more.
_TRAINED_ON, _JUDGED_ON = (300, 15), (200, 5)
_CLEAR = 0.5  # Longer training does not bring a ConvNet's errors down to this share.


def backbone_may_win(data: ImageDataModule, config: Config) -> bool:
    """Not if the user has set up the ConvNet, nor for characters or many small images."""
    image_format = data.image_format
    is_set_up = any(
        (name.startswith(("model", "blend")) and name != "model.priors")
        or (name.removeprefix("data.") in (*AUGMENTATIONS, "image_shape") and config[name])
        for name in config.stated
    )
    return (
        not (is_set_up or config.init_from or config.request.data_module or config.space)
        and image_format.style.kind != "ink"
        and min(image_format.size) >= _SMALLEST_SIDE
        and (image_format.preprocessing.shrinks or len(data.indices["train"]) < SMALL)
    )


def _leads(scores: Tensor, others: Tensor) -> bool:
    """By more than a standard error, from each image's part (N,) in two scores."""
    lead = scores - others
    return bool(lead.mean() > lead.std(correction=0) / math.sqrt(len(lead)))


class Candidates:
    """Their scores on the same held-out training images."""

    def __init__(
        self, probe: Probe, data: ImageDataModule, recipe: Config, may_blend: bool
    ) -> None:
        """`recipe` is the ConvNet's."""
        self.may_blend = may_blend and not probe.image_format.preprocessing.shrinks
        self.probe, self.data, self.recipe = probe, data, recipe
        self.is_uneven: bool = recipe["data.balance"]
        self.images, self.scores = self._sample(probe.held_out, _JUDGED_ON), dict[str, float]()
        self.labels = self.images.labels[self.images.indices]

    def winner(self) -> Literal["backbone", "ConvNet", "blend"]:
        """The ConvNet's own recipe is trained only if a short run leaves the case open."""
        if not len(self.images):
            return "ConvNet"
        try:
            weights = Weights.of(files.folder_of(files.DEFAULT, may_download=True))
        except files.Unreachable as error:
            note(f"{error} Training from scratch.")
            return "ConvNet"
        logits = self._on_backbone(weights)
        # Each of these (N,) holds the images' parts in a score.
        backbone = self._score(files.DEFAULT, logits)
        convnet, blend = self._beside(logits, lambda: self.probe.model, "a short ConvNet run")
        is_clear = bool(1 - backbone.mean() <= _CLEAR * (1 - convnet.mean()) and convnet.mean() < 1)
        is_open = not is_clear and (_leads(backbone, convnet) or _leads(blend, convnet))
        if is_open:
            convnet, blend = self._beside(logits, self._full_convnet, "the ConvNet")
        note(
            f"Candidates, by {'balanced ' * self.is_uneven}accuracy on {len(self.images):,} "
            "held-out training images: "
            f"{'; '.join(f'{name} {score:.1%}' for name, score in self.scores.items())}."
        )
        if is_open and _leads(blend, backbone) and _leads(blend, convnet):
            return "blend"
        wins = is_clear or (is_open and backbone.mean() > convnet.mean())
        return "backbone" if wins else "ConvNet"

    def _full_convnet(self) -> Classifier:
        config = self.recipe
        seen = np.clip(config["trainer.max_epochs"] or 1, 1, 150) * len(self.probe.train)
        options = int(seen), config["data.batch_size"], config.build_data().augmentation
        return self.probe.fit(config.build_model(), *options)

    def _beside(
        self, backbone_logits: Tensor, train: Callable[[], Classifier], name: str
    ) -> tuple[Tensor, Tensor]:
        """The scores of a ConvNet, and of its blend with the backbone's logits, if it may blend."""
        own = self._score(name, logits := self._cached_logits(train, name))
        if not self.may_blend:
            return own, own  # So the blend never leads.
        first, second = (
            (x / best_temperature(x, self.labels, self.is_uneven, x[0] * 0)).softmax(1)
            for x in (backbone_logits, logits)
        )
        return own, self._score(f"the blend with {name}", first + second)

    def _cached_logits(self, train: Callable[[], Classifier], name: str) -> Tensor:
        """Kept beside the features, so that a later command on this data need not train again."""
        recipe = [self.recipe.settings["model"], self.recipe["trainer.max_epochs"]]
        recipe += [self.recipe[f"data.{own}"] for own in (*AUGMENTATIONS, "batch_size")]
        images = self.images.source.fingerprint, self.probe.image_format
        indices = [own.indices.tolist() for own in (self.probe.train, self.images)]
        facts = __version__, name, recipe, self.recipe["seed_everything"], images, indices
        key, cache = hashlib.sha256(repr(facts).encode()).digest(), FeatureCache()
        if (found := cache.get([key]).get(key)) is None:
            cache.put({key: (found := train().logits_of(self.images).numpy().tobytes())})
        return torch.tensor(np.frombuffer(found, np.float32)).view(len(self.images), -1)

    def _score(self, name: str, logits: Tensor) -> Tensor:
        """(N,) each image's part in it."""
        parts = (logits.argmax(1) == self.labels) * self._weights(self.labels)
        self.scores[name] = float(parts.mean())
        return parts

    def _weights(self, labels: Tensor) -> Tensor:
        weights = 1 / labels.bincount()[labels] if self.is_uneven else torch.ones(len(labels))
        return weights / weights.mean()

    def _on_backbone(self, weights: Weights) -> Tensor:
        """Scores (N, classes) by ridge regression, which stands in for the head."""
        image_format, train = self.probe.image_format, self._sample(self.probe.train, _TRAINED_ON)
        backbone = frozen(weights, backbone_side(self.data), torch.device("cpu"))
        x, judged = (
            features_of(s, image_format, backbone)[s.indices] for s in (train, self.images)
        )
        share = self._weights(labels := train.labels[train.indices])
        mean, spread = share @ x / len(x), x.std(0, correction=0) + 1e-6
        x, judged = (x - mean) / spread, (judged - mean) / spread
        weighted = x.T * share
        targets = F.one_hot(labels, len(image_format.class_names)).float()
        penalty = backbone.width / 4 * torch.eye(backbone.width)
        return judged @ torch.linalg.solve(weighted @ x + penalty, weighted @ targets)  # type: ignore[no-any-return]

    def _sample(self, split: Split, size: tuple[int, int]) -> Split:
        """As even among the classes as they allow."""
        indices = split.indices[torch.randperm(len(split), generator=torch.Generator())]
        labels, order = split.labels[indices].sort(stable=True)
        rank = torch.arange(len(labels)) - torch.searchsorted(labels, labels)
        count = max(size[0], size[1] * len(self.probe.image_format.class_names))
        return split.only(indices[order[rank.argsort(stable=True)[:count]]])
