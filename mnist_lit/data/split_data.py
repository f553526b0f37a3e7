"""Sources, read once, in a model's format and divided into splits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, Self, TypeVar

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from mnist_lit.core.errors import UserError, require
from mnist_lit.data.splits import Split, stratified_folds, stratified_split
from mnist_lit.formats.copies import first_copies
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import Array, ImageSet, Scale
from mnist_lit.formats.labels import Labels
from mnist_lit.formats.matching import match, match_training_data

Part = Literal["train", "val", "test"]
SplitName = Literal["train", "val", "test", "held_out"]
T = TypeVar("T")


class SplitData(LightningDataModule, ABC):
    # Subclasses that read users' files make these options.
    pixel_range: Scale | None = None
    transpose: bool | None = None
    centre: bool | None = None

    def __init__(self, val_fraction: float, split_seed: int, fold: tuple[int, int] | None) -> None:
        super().__init__()
        require(0 <= val_fraction < 1, "data.val_fraction must be at least 0 and under 1.")
        require(split_seed >= 0, "data.split_seed must be 0 or more.")
        require(not fold or 0 <= fold[0] < fold[1], "data.fold must be [k,K], with 0 <= k < K.")
        self.val_fraction = val_fraction
        self.split_seed = split_seed
        self.fold = fold and (fold[0], fold[1])
        self.seed = torch.initial_seed()
        self.remembered: ImageFormat | None = None  # A stored model's, in place of the data's own.
        self._is_remembered_own = self._hides_test = False
        self._keeps_copies_together = True
        self._cache: dict[Hashable, Any] = {}

    @abstractmethod
    def read(self, part: Part) -> ImageSet | None: ...

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]  # type: ignore[no-any-return]

    def share_with(self, other: "SplitData") -> Self:
        """Use what `other`, a module of the same files, has read and restored."""
        for name in ("_cache", "_keeps_copies_together", "_hides_test"):
            setattr(self, name, getattr(other, name))
        return self

    @contextmanager
    def hiding_test(self) -> Iterator[None]:
        """For models that choose something, and so must not see the test split."""
        self._hides_test = True
        try:
            yield
        finally:
            self._hides_test = False

    def images(self, part: Part) -> ImageSet | None:
        return self.cached(("images", part), lambda: self._checked(part, self.read(part)))

    @property
    def train_images(self) -> ImageSet:
        images = self.images("train")
        assert images is not None
        return images

    @property
    def test_images(self) -> ImageSet | None:
        return None if self._hides_test else self.images("test")

    @property
    def has_test_labels(self) -> bool:
        return self.test_images is not None and self.test_images.labels is not None

    @property
    def has_own_validation(self) -> bool:
        """Whether validation rows are given, and not held out of the training data."""
        return False

    @property
    def copies(self) -> Array:
        """(N,) for each training row, the first that holds the same image."""
        return self.cached("copies", lambda: first_copies(self.train_images.pixels))

    @property
    def rows(self) -> dict[SplitName, Array]:
        """The training source's rows for training, for validation, and of the fold set aside."""
        return self.cached(("rows", self._row_settings), self._choose_rows)

    @property
    def training_format(self) -> ImageFormat:
        return self.cached(("format", self._row_settings), self.own_format)

    def own_format(self) -> ImageFormat:
        return ImageFormat.of(
            self.train_images,
            self.rows["train"],
            self.pixel_range,
            bool(self.transpose),
            self.centre,
        )

    @property
    def known_format(self) -> ImageFormat | None:
        """The format of a stored model or of the attached one, if there is such a model."""
        model = self.trainer.lightning_module if self.trainer else None
        return self.remembered or getattr(model, "known_format", None)

    @property
    def image_format(self) -> ImageFormat:
        return self.known_format or self.training_format

    def split(self, name: SplitName) -> Split:
        """A split in the model's format, on the Trainer's device."""
        require(name != "test" or self.has_test_labels, "there are no test labels to test on.")
        if name == "test" or (name == "val" and self.has_own_validation):
            return self.whole("test" if name == "test" else "val")
        whole = self.whole("train")
        return whole.only(torch.from_numpy(self.rows[name]).to(whole.rows.device))

    def whole(self, part: Part) -> Split:
        """All rows of one source."""
        images, image_format = self.images(part), self.image_format
        if images is None:
            raise UserError(f"there is no {part} data. Name it with --data.{part}.")
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

        def prepared() -> Split:
            is_own = part == "train" and (
                self._is_remembered_own or image_format == self.training_format
            )
            if is_own:
                matched = match_training_data(images, image_format)
            else:
                matched = match(images, image_format, self.pixel_range, self.transpose)
            rows = np.arange(len(images))
            labels = rows * 0 if images.labels is None else image_format.class_indices(images)
            pixels = torch.from_numpy(np.require(matched.pixels, requirements="W"))
            tensors = torch.from_numpy(labels), torch.from_numpy(rows)
            return Split(pixels, matched.scale, *tensors, images, matched.notes).to(device)

        return self.cached(("split", part, image_format, device), prepared)

    def check(self) -> None:
        """Read every source now, so that a fault in the test file does not cost a training run."""
        for name in ("train", "val", *(["test"] if self.has_test_labels else [])):
            self.split(name)  # type: ignore[arg-type]

    def check_folds(self, count: int) -> None:
        labels = self.train_images.labels
        assert labels is not None
        counts = np.bincount(labels.codes[np.unique(self.copies)], minlength=len(labels.names))
        require(
            counts.min() >= count,
            f"the class {labels.names[counts.argmin()]!r} has {counts.min()} different images, "
            f"too few for {count} folds. Use fewer folds, or add images of it.",
        )

    def state_dict(self) -> dict[str, Any]:
        together = self._keeps_copies_together
        return {"seed": self.seed, "fingerprint": self._fingerprint(), "copies_together": together}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # A run keeps the split that it was trained with. Format 1 parted copies.
        self._keeps_copies_together = state_dict.get("copies_together", False)
        if self.trainer is not None and self.trainer.state.fn == "fit":
            self.restore(state_dict, self.image_format)
            self.seed = state_dict["seed"]

    def restore_from(self, checkpoint: dict[str, Any]) -> None:
        """From the checkpoint of a run, whatever data module of these files wrote it."""
        state = next(
            (v for v in checkpoint.values() if isinstance(v, dict) and "fingerprint" in v), {}
        )
        self.restore(state, ImageFormat.from_dict(checkpoint["mnist_lit"]["image_format"]))

    def take_as_own(self, image_format: ImageFormat) -> None:
        """A format that was fixed from this training data."""
        self.remembered, self._is_remembered_own = image_format, True

    def read_like(self, image_format: ImageFormat) -> None:
        """Have pictures brought to another model's size and colours."""

    def restore(self, state_dict: dict[str, Any], image_format: ImageFormat) -> None:
        """Become the data that a stored model was trained on, or refuse if it has changed."""
        self._keeps_copies_together = state_dict.get("copies_together", False)
        self.remembered = image_format
        require(
            state_dict.get("fingerprint") == self._fingerprint(),
            f"{self.train_images.path} is not the training data of the run: its images or labels "
            "have changed. Restore it, or start a new run.",
        )
        self.take_as_own(image_format)

    def _fingerprint(self) -> str:
        """Of the images, and of the labels as the model's classes."""
        image_format = self.image_format

        def of(images: ImageSet) -> str:
            assert images.labels is not None
            if (
                images.labels.names == image_format.class_names
                or None in image_format.known_classes(images.labels.names)
            ):
                return images.fingerprint
            labels = Labels(image_format.class_names, image_format.class_indices(images))
            return replace(images, labels=labels).fingerprint

        sources = [self.train_images, self.images("val") if self.has_own_validation else None]
        return self.cached(
            ("fingerprint", image_format.class_names),
            lambda: "".join(map(of, filter(None, sources))),
        )

    @property
    def _row_settings(self) -> Hashable:
        return self.val_fraction, self.split_seed, self.fold, self._keeps_copies_together

    def _choose_rows(self) -> dict[SplitName, Array]:
        labels = self.train_images.labels
        assert labels is not None
        rows = np.arange(len(labels.codes))
        aside = np.zeros(len(labels.codes), bool)
        if self.fold:
            fold, count = self.fold
            aside = stratified_folds(labels.codes, self.copies, count, self.split_seed) == fold
        rest = rows[~aside]
        is_val = np.zeros(len(rest), bool)
        if self.val_fraction and not self.has_own_validation:
            copies = np.searchsorted(
                rest, self.copies[rest] if self._keeps_copies_together else rest
            )
            is_val = stratified_split(
                labels.codes[rest], copies, self.val_fraction, self.split_seed
            )
        return {"train": rest[~is_val], "val": rest[is_val], "held_out": rows[aside]}

    @staticmethod
    def _checked(part: Part, images: ImageSet | None) -> ImageSet | None:
        if images is None or part == "test":
            return images
        job = "train" if part == "train" else "validate"
        require(
            images.labels is not None, f"{images.path} has no labels to {job} on ({images.layout})."
        )
        assert images.labels is not None
        if part == "train":
            images.labels.check_are_classes(images.path)
            require(
                len(images.labels.names) > 1,
                f"{images.path} has a single class, {images.labels.names[0]!r} ({images.layout}). "
                "Training needs two or more.",
            )
        return images
