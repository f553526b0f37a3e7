"""What every data module shares: its options, its splits and its loaders."""

import itertools
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import quoted
from mnist_lit.data.augmentation import AUGMENTATIONS, Augmentation
from mnist_lit.data.batches import Batches
from mnist_lit.data.dataset import Dataset, Part, SplitName, SplitOptions
from mnist_lit.data.groups import Groups, find_groups, named_groups
from mnist_lit.data.splits import Split
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import Array, ImageSet, Scale
from mnist_lit.formats.matching import match, match_training_data
from mnist_lit.trainer_loop import position

_EVALUATION_VALUES = 2**19  # In one batch. More than elsewhere, since the Trainer pays for each.


class DataOptions(TypedDict, total=False):
    """The options that a subclass passes on to ImageDataModule."""

    batch_size: int
    val_fraction: float
    split_seed: int
    shift: float
    rotate: float
    zoom: float
    shear: float
    elastic: float
    flip: bool | list[str | int]
    test_each_epoch: bool
    erase: float
    gamma: float
    balance: bool
    choose_epoch: bool
    fold: tuple[int, int] | None


class ImageDataModule(LightningDataModule, ABC):
    # Subclasses that read users' files make these options.
    pixel_range: Scale | None = None
    transpose: bool | None = None
    centre: bool | None = None
    group_pattern: str | None = None
    given_groups: Any = None  # From Python: a value for each training image.
    finds_related = True  # A published set keeps its usual split, which parts only exact copies.

    def __init__(
        self,
        batch_size: int = 128,
        val_fraction: float = 0.1,
        split_seed: int = 0,
        shift: float = 0.0,
        rotate: float = 0.0,
        zoom: float = 0.0,
        shear: float = 0.0,
        elastic: float = 0.0,
        flip: bool | list[str | int] = False,
        test_each_epoch: bool = False,
        erase: float = 0.0,
        gamma: float = 0.0,
        balance: bool = False,
        choose_epoch: bool = True,
        fold: tuple[int, int] | None = None,
    ) -> None:
        """Images held compactly on the device, and cut into batches by index.

        Args:
            batch_size: Training images in a batch, for each process.
            val_fraction: Share of each class held out for validation. 0 trains on every image.
            split_seed: Seed of the validation split. The run's seed does not move it.
            shift: Augmentation: move training images by up to this many pixels.
            rotate: Augmentation: turn training images by up to this many degrees.
            zoom: Augmentation: stretch each axis of training images by up to this share.
            shear: Augmentation: slant training images by up to this many pixels a row.
            elastic: Augmentation: bend training images by this many pixels (root mean square).
            flip: Augmentation: mirror half of the training images. A list names the classes.
            test_each_epoch: Also show test accuracy after each epoch. It selects nothing.
            erase: Augmentation: cover a square of each training image, with this share of its side.
            gamma: Augmentation: raise pixels to a power between exp(-gamma) and exp(gamma).
            balance: Draw each class equally often in training.
            choose_epoch: Keep the epoch that is best on validation data, and not just the last.
            fold: [k, K] sets fold k, from 0, of K aside. --folds does this for each in turn.
        """
        super().__init__()
        require(batch_size > 0, f"data.batch_size must be 1 or more, not {batch_size}.")
        require(0 <= val_fraction < 1, "data.val_fraction must be at least 0 and under 1.")
        require(split_seed >= 0, "data.split_seed must be 0 or more.")
        require(not fold or 0 <= fold[0] < fold[1], "data.fold must be [k,K], with 0 <= k < K.")
        self.batch_size, self.val_fraction, self.split_seed = batch_size, val_fraction, split_seed
        self.shift, self.rotate, self.zoom, self.shear = shift, rotate, zoom, shear
        self.elastic, self.flip, self.erase, self.gamma = elastic, flip, erase, gamma
        self.augmentation  # noqa: B018  This validates them.
        self.test_each_epoch, self.balance, self.choose_epoch = (
            test_each_epoch,
            balance,
            choose_epoch,
        )
        self.fold = fold and (fold[0], fold[1])
        self.dataset = Dataset(self.read)
        self.seed = torch.initial_seed()  # `fixed_seed`, or else the global one when `fit` starts.
        self.fixed_seed: int | None = None
        self.earlier_digests: Array | None = None  # Of images that an --init_from run trained on.
        self.hides_test = False  # Trials and audits must not see it.
        self._format: ImageFormat | None = None  # A model's, in place of the data's own.
        self._trained_format: ImageFormat | None = None  # One that came from this training data.
        self._groups: Groups | None = None  # A stored run's, or from `keep_for_training`.

    @abstractmethod
    def read(self, part: Part) -> ImageSet | None: ...

    @property
    def augmentation(self) -> Augmentation:
        options = {name: getattr(self, name) for name in AUGMENTATIONS}
        return Augmentation(**{**options, "flip": bool(self.flip)})

    def _flipped_classes(self) -> Tensor | None:
        """(classes,) booleans, if only some are flipped."""
        if isinstance(self.flip, bool):
            return None
        found = self.image_format.known_classes(tuple(map(str, self.flip)))
        unknown = [str(name) for name, n in zip(self.flip, found, strict=True) if n is None]
        require(not unknown, f"data.flip names {quoted(unknown)}, which is no class.")
        return torch.tensor([n in found for n in range(len(self.image_format.class_names))])

    # The format and the splits.

    @property
    def image_format(self) -> ImageFormat:
        """The one that this module was handed, or else that of its training data."""
        return self._format or self._format_of_training_data()

    def use_format(self, image_format: ImageFormat, is_from_this_data: bool = False) -> None:
        """Serve images as a model expects them."""
        self._format = image_format
        self._trained_format = image_format if is_from_this_data else self._trained_format

    def _format_of_training_data(self) -> ImageFormat:
        images, options = self.dataset.train, (self.pixel_range, bool(self.transpose), self.centre)
        key = "format", self._split_options
        return self.dataset.cached(
            key, lambda: ImageFormat.of(images, self.indices["train"], *options)
        )

    @property
    def test_images(self) -> ImageSet | None:
        return None if self.hides_test else self.dataset.images("test")

    @property
    def has_test_labels(self) -> bool:
        return self.test_images is not None and self.test_images.labels is not None

    @property
    def has_own_validation(self) -> bool:
        """Whether validation images are given, and not held out of the training data."""
        return False

    @property
    def indices(self) -> dict[SplitName, Array]:
        return self.dataset.indices(self._split_options)

    @property
    def _split_options(self) -> SplitOptions:
        fraction = 0 if self.has_own_validation else self.val_fraction
        groups = self.groups if fraction or self.fold else None
        return SplitOptions(fraction, self.split_seed, self.fold, groups)

    @property
    def groups(self) -> Groups:
        dataset = self.dataset

        def found() -> Groups:
            if not self.finds_related:
                return Groups(dataset.copies, counts_images=False)
            named = named_groups(dataset.train, self.group_pattern, self.given_groups)
            pairs = dataset.near_duplicates(self.transpose)
            return find_groups(dataset.train, dataset.copies, pairs, named)

        return self._groups or dataset.cached("groups", found)

    def group_only_copies(self) -> None:
        self._groups = Groups(self.dataset.copies, counts_images=False)

    def keep_for_training(self, is_kept: Array) -> None:
        """Never hold out these images (N,) of the training source, nor any related to them."""
        self._groups = self.groups.with_trained_on(is_kept)

    def split(self, name: SplitName) -> Split:
        """A split in the model's format, on the Trainer's device."""
        require(name != "test" or self.has_test_labels, "there are no test labels to test on.")
        if name == "test" or (name == "val" and self.has_own_validation):
            return self.whole("test" if name == "test" else "val")
        whole = self.whole("train")
        return whole.only(torch.from_numpy(self.indices[name]).to(whole.indices.device))

    def whole(self, part: Part) -> Split:
        """All images of one source."""
        images, image_format = self.dataset.images(part), self.image_format
        if images is None:
            raise UserError(f"there is no {part} data. Name it with --data.{part}.")
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

        def prepared() -> Split:
            if part == "train" and (
                image_format == self._trained_format
                or image_format == self._format_of_training_data()
            ):
                matched = match_training_data(images, image_format)
            else:
                matched = match(images, image_format, self.pixel_range, self.transpose)
            indices = np.arange(len(images))
            labels = indices * 0 if images.labels is None else image_format.class_indices(images)
            pixels = torch.from_numpy(np.require(matched.pixels, requirements="W"))
            tensors = torch.from_numpy(labels), torch.from_numpy(indices)
            return Split(pixels, matched.scale, *tensors, images, matched.notes).to(device)

        return self.dataset.cached(("split", part, image_format, device), prepared)

    def check(self) -> None:
        """Read every source now, so that a fault in the test file does not cost a training run."""
        self.split("train"), self.split("val")
        self._flipped_classes()
        batches = len(self.test_dataloader()) if self.has_test_labels else 0
        limit = getattr(self.trainer, "limit_test_batches", 0)
        require(
            not 0 < limit * batches < 1,
            f"trainer.limit_test_batches of {limit} leaves none of the {batches} batches.",
        )
        require(
            bool(batches) or not self.test_each_epoch,
            "data.test_each_epoch needs labelled test data.",
        )

    # Resuming.

    def state_dict(self) -> dict[str, Any]:
        groups = self._split_options.groups
        return {
            "seed": self.seed,
            "fingerprint": self._fingerprint(),
            "groups": groups and groups.state(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.trainer is not None and self.trainer.state.fn == "fit":
            self._restore(state_dict, self.image_format)
            self.seed = state_dict["seed"]
        elif self.trainer is not None and self.trainer.state.fn == "validate":
            with suppress(UserError):  # Other data has a split of its own.
                self._restore(state_dict, self.image_format)

    def _fingerprint(self) -> str:
        parts: list[Part] = ["train", "val"] if self.has_own_validation else ["train"]
        return "".join(self.dataset.fingerprint(part, self.image_format) for part in parts)

    def restore_from(self, checkpoint: dict[str, Any]) -> None:
        """From the checkpoint of a run, whatever data module of these files wrote it."""
        states = (v for v in checkpoint.values() if isinstance(v, dict) and "fingerprint" in v)
        self._restore(
            next(states, {}), ImageFormat.from_dict(checkpoint["mnist_lit"]["image_format"])
        )

    def _restore(self, state: dict[str, Any], image_format: ImageFormat) -> None:
        """Take a stored model's format and split, or refuse if its training data has changed."""
        self.use_format(image_format)
        require(
            state.get("fingerprint") == self._fingerprint(),
            f"{self.dataset.train.path} is not the training data of the run: its images or labels "
            "have changed. Restore it, or start a new run.",
        )
        self.use_format(image_format, is_from_this_data=True)
        size = len(self.dataset.train)
        if state.get("groups"):
            self._groups = Groups.from_state(state["groups"], size)
        elif "groups" not in state:  # Format 2 kept exact copies together, and format 1 nothing.
            first = self.dataset.copies if state.get("copies_together") else np.arange(size)
            self._groups = Groups(first, counts_images=False)

    def share_data_of(self, other: "ImageDataModule") -> None:
        """Use what a module of the same files has read, and divide it by the same rule."""
        self.dataset, self._groups = other.dataset, other._groups
        self.earlier_digests = other.earlier_digests

    # The loaders.

    def setup(self, stage: str) -> None:
        if stage == "fit":
            seed = torch.initial_seed() if self.fixed_seed is None else self.fixed_seed
            self.seed = self.trainer.strategy.broadcast(seed) if self.trainer else seed

    def train_dataloader(self) -> Batches:
        self.check()
        trainer, style = self.trainer, self.image_format.style
        repeat_batches = getattr(trainer, "overfit_batches", 0) > 0
        passes = itertools.count()  # Outside a Trainer, each pass is the next epoch.
        return replace(
            self._batches(self.split("train"), self.batch_size),
            seed=self.seed,
            shuffle=not repeat_batches,
            balance=self.balance,
            augmentation=self.augmentation,
            flipped_classes=self._flipped_classes(),
            blank_background=style.kind != "scene" and not style.light_background,
            start=lambda: position(trainer) if trainer and trainer.training else (next(passes), 0),
        )

    def val_dataloader(self) -> Batches | list[Batches]:
        if not len(self.split("val")):
            return []
        return self.batches_of(self.split("val"), getattr(self.trainer, "limit_val_batches", 1.0))

    def test_dataloader(self) -> Batches:
        return self.batches_of(self.split("test"), getattr(self.trainer, "limit_test_batches", 1.0))

    def predict_dataloader(self) -> Batches:
        """The test split, with or without labels."""
        return self.batches_of(
            self.whole("test"), getattr(self.trainer, "limit_predict_batches", 1.0)
        )

    def batches_of(self, split: Split, limit: float = 1.0) -> Batches:
        """For evaluation. A Trainer's `limit` counts batches of the size that the user chose."""
        limited = isinstance(limit, int) or limit < 1
        large = max(self.batch_size, self.image_format.images_at_once(_EVALUATION_VALUES))
        return self._batches(split, self.batch_size if limited else large)

    def validation_samples(self) -> Split:
        """Those that the Trainer's `limit_val_batches` leaves."""
        split = self.split("val")
        limit = getattr(self.trainer, "limit_val_batches", 1.0)
        loader = self.batches_of(split, limit)
        batches = limit if isinstance(limit, int) else int(limit * len(loader))
        return split.only(split.indices[: batches * loader.batch_size * loader.processes])

    def _batches(self, split: Split, batch_size: int) -> Batches:
        if (trainer := self.trainer) is None:
            return Batches(split, batch_size)
        dtype = trainer.lightning_module.dtype
        assert isinstance(dtype, torch.dtype)
        if inputs_of := getattr(trainer.lightning_module, "inputs_of", None):
            split = inputs_of(split)
        return Batches(split, batch_size, trainer.global_rank, trainer.world_size, dtype)
