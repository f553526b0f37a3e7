"""What every data module shares: splits, the image format, and loaders."""

import itertools
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from mnist_lit.data.augment import Augmentation
from mnist_lit.data.batches import Batches
from mnist_lit.data.splits import Split, stratified_split
from mnist_lit.errors import require
from mnist_lit.files.image_format import ImageFormat
from mnist_lit.files.image_set import Array, ImageSet, Scale
from mnist_lit.files.scales import matching_scale
from mnist_lit.trainer_loop import position

SplitName = Literal["train", "val", "test"]
_EVALUATION_PIXELS = 2**19  # In one batch. Evaluation gives the same result at any batch size.


class ImageDataModule(LightningDataModule, ABC):
    # Subclasses that read users' files make these two options.
    pixel_range: Scale | None = None
    transpose: bool | None = False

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
        flip: bool = False,
        test_each_epoch: bool = False,
    ) -> None:
        """Images held compactly on the device, and cut into batches by index.

        Args:
            batch_size: Training rows in a batch, for each process.
            val_fraction: Share of each class held out for validation. 0 trains on every row.
            split_seed: Seed of the validation split. The run's seed does not move it.
            shift: Move training images by up to this many pixels.
            rotate: Turn training images by up to this many degrees.
            zoom: Stretch each axis of training images by up to this share.
            shear: Slant training images by up to this many pixels a row.
            elastic: Bend training images smoothly, by this many pixels (root mean square).
            flip: Mirror half of the training images left to right.
            test_each_epoch: Also show test accuracy after each epoch. It selects nothing.
        """
        super().__init__()
        require(batch_size > 0, f"data.batch_size must be 1 or more, not {batch_size}.")
        require(0 <= val_fraction < 1, "data.val_fraction must be at least 0 and under 1.")
        require(split_seed >= 0, "data.split_seed must be 0 or more.")
        self.batch_size = batch_size
        self.val_fraction = val_fraction
        self.split_seed = split_seed
        self.augmentation = Augmentation(shift, rotate, zoom, shear, elastic, flip)
        self.test_each_epoch = test_each_epoch
        self.seed = torch.initial_seed()
        self._splits: dict[tuple[bool, ImageFormat, torch.device], Split] = {}

    @abstractmethod
    def read_train(self) -> ImageSet: ...

    @abstractmethod
    def read_test(self) -> ImageSet | None: ...

    @cached_property
    def train_images(self) -> ImageSet:
        images = self.read_train()
        require(
            images.labels is not None,
            f"{images.path} has no labels to train on ({images.layout}).",
        )
        assert images.labels is not None
        images.labels.check_are_classes(images.path)
        require(
            len(images.labels.names) > 1,
            f"{images.path} has a single class, {images.labels.names[0]!r} ({images.layout}). "
            "Training needs two or more.",
        )
        return images

    @cached_property
    def test_images(self) -> ImageSet | None:
        return self.read_test()

    @property
    def has_test_labels(self) -> bool:
        return self.test_images is not None and self.test_images.labels is not None

    @cached_property
    def rows(self) -> dict[SplitName, Array]:
        """The training file's rows for training and for validation."""
        assert self.train_images.labels is not None
        codes = self.train_images.labels.codes
        train, val = stratified_split(codes, self.val_fraction, self.split_seed)
        return {"train": train, "val": val}

    @cached_property
    def training_format(self) -> ImageFormat:
        rows, transposed = self.rows["train"], bool(self.transpose)
        return ImageFormat.of(self.train_images, rows, self.pixel_range, transposed)

    @property
    def image_format(self) -> ImageFormat:
        """The format that the attached model remembers, or else the training file's."""
        model = self.trainer.lightning_module if self.trainer else None
        if model is None or not getattr(model, "knows_format", False):
            return self.training_format
        assert isinstance(model.image_format, ImageFormat)
        return model.image_format

    def split(self, name: SplitName, image_format: ImageFormat | None = None) -> Split:
        """A split in a format, by default the model's, on the Trainer's device."""
        images = self.test_images if name == "test" else self.train_images
        require(name != "test" or self.has_test_labels, "there are no test labels to test on.")
        assert images is not None
        image_format = image_format or self.image_format
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        if (key := (name == "test", image_format, device)) not in self._splits:
            self._splits[key] = Split(
                images,
                torch.from_numpy(image_format.upright_pixels(images, self.transpose)[:, None]),
                torch.from_numpy(image_format.class_indices(images)),
                torch.from_numpy(np.arange(len(images))),
                matching_scale(images, image_format.scale, self.pixel_range),
            ).to(device)
        if name == "test":
            return self._splits[key]
        return replace(self._splits[key], rows=torch.from_numpy(self.rows[name]).to(device))

    def setup(self, stage: str) -> None:
        if stage == "fit":
            seed = torch.initial_seed()
            self.seed = self.trainer.strategy.broadcast(seed) if self.trainer else seed
            self.split("train")
            if self.has_test_labels:  # A fault in the test file should not cost a training run.
                batches = len(self.test_dataloader())
                share = getattr(self.trainer, "limit_test_batches", 0)
                require(
                    not 0 < share * batches < 1,
                    f"trainer.limit_test_batches of {share} leaves none of the {batches} batches.",
                )
            require(
                self.has_test_labels or not self.test_each_epoch,
                "data.test_each_epoch needs labelled test data.",
            )

    def train_dataloader(self) -> Batches:
        trainer, look = self.trainer, self.image_format.look
        repeat_batches = getattr(trainer, "overfit_batches", 0) > 0
        passes = itertools.count()  # Outside a Trainer, each pass is the next epoch.
        return replace(
            self._batches(self.split("train"), self.batch_size),
            seed=self.seed,
            shuffle=not repeat_batches,
            augmentation=self.augmentation,
            blank_ground=look.kind != "scene" and not look.light_ground,
            start=lambda: position(trainer) if trainer and trainer.training else (next(passes), 0),
        )

    def val_dataloader(self) -> Batches | list[Batches]:
        if not len(self.rows["val"]):
            return []
        return self._evaluation_batches("val", getattr(self.trainer, "limit_val_batches", 1.0))

    def test_dataloader(self) -> Batches:
        return self._evaluation_batches("test", getattr(self.trainer, "limit_test_batches", 1.0))

    def state_dict(self) -> dict[str, Any]:
        return {"seed": self.seed, "fingerprint": self.train_images.fingerprint}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.trainer is not None and self.trainer.state.fn == "fit":
            self.check_unchanged(state_dict)
            self.seed = state_dict["seed"]

    def check_unchanged(self, state_dict: dict[str, Any]) -> None:
        require(
            state_dict.get("fingerprint") == self.train_images.fingerprint,
            f"{self.train_images.path} is not the training data of the run: its images or labels "
            "have changed. Restore it, or start a new run.",
        )

    def _evaluation_batches(self, name: SplitName, limit: float) -> Batches:
        split = self.split(name)
        # A Trainer limit counts batches of the size that the user chose.
        limited = isinstance(limit, int) or limit < 1
        large = max(self.batch_size, _EVALUATION_PIXELS // split.pixels[0].numel())
        return self._batches(split, self.batch_size if limited else large)

    def _batches(self, split: Split, batch_size: int) -> Batches:
        if (trainer := self.trainer) is None:
            return Batches(split, batch_size)
        dtype = trainer.lightning_module.dtype
        assert isinstance(dtype, torch.dtype)
        return Batches(split, batch_size, trainer.global_rank, trainer.world_size, dtype)
