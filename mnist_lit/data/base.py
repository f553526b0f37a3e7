"""What every data module shares: its options and its loaders."""

import itertools
from dataclasses import replace

import torch

from mnist_lit.core.errors import require
from mnist_lit.data.augment import Augmentation
from mnist_lit.data.batches import Batches
from mnist_lit.data.split_data import SplitData
from mnist_lit.data.splits import Split
from mnist_lit.trainer_loop import position

_EVALUATION_VALUES = 2**19  # In one batch. More than elsewhere, since the Trainer pays for each.


class ImageDataModule(SplitData):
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
        erase: float = 0.0,
        gamma: float = 0.0,
        balance: bool = False,
        choose_epoch: bool = True,
        fold: tuple[int, int] | None = None,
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
            erase: Cover a square of each training image, with this share of its side.
            gamma: Raise training pixels to a power between exp(-gamma) and exp(gamma).
            balance: Draw each class equally often in training.
            choose_epoch: Keep the epoch that is best on validation data, and not just the last.
            fold: [k, K] sets fold k, from 0, of K aside. --folds does this for each in turn.
        """
        super().__init__(val_fraction, split_seed, fold)
        require(batch_size > 0, f"data.batch_size must be 1 or more, not {batch_size}.")
        self.batch_size = batch_size
        self.augmentation = Augmentation(shift, rotate, zoom, shear, elastic, flip, erase, gamma)
        self.test_each_epoch = test_each_epoch
        self.balance = balance
        self.choose_epoch = choose_epoch
        self.has_own_seed = False  # Otherwise it is the global seed at the start of `fit`.

    def setup(self, stage: str) -> None:
        if stage == "fit":
            seed = self.seed if self.has_own_seed else torch.initial_seed()
            self.seed = self.trainer.strategy.broadcast(seed) if self.trainer else seed
            self.check()
            if self.has_test_labels:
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
        trainer, style = self.trainer, self.image_format.style
        repeat_batches = getattr(trainer, "overfit_batches", 0) > 0
        passes = itertools.count()  # Outside a Trainer, each pass is the next epoch.
        return replace(
            self._batches(self.split("train"), self.batch_size),
            seed=self.seed,
            shuffle=not repeat_batches,
            balance=self.balance,
            augmentation=self.augmentation,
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
        large = max(self.batch_size, self.image_format.rows_at_once(_EVALUATION_VALUES))
        return self._batches(split, self.batch_size if limited else large)

    def validation_rows(self) -> Split:
        """Those that the Trainer's `limit_val_batches` leaves."""
        split = self.split("val")
        limit = getattr(self.trainer, "limit_val_batches", 1.0)
        loader = self.batches_of(split, limit)
        batches = limit if isinstance(limit, int) else int(limit * len(loader))
        return split.only(split.rows[: batches * loader.batch_size * loader.processes])

    def _batches(self, split: Split, batch_size: int) -> Batches:
        if (trainer := self.trainer) is None:
            return Batches(split, batch_size)
        dtype = trainer.lightning_module.dtype
        assert isinstance(dtype, torch.dtype)
        return Batches(split, batch_size, trainer.global_rank, trainer.world_size, dtype)
