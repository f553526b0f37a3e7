"""Give a LightningDataModule of one's own what a run needs: a format, splits and a report."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden

from mnist_lit.core.errors import require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.dataset import Part
from mnist_lit.data.loaders import as_pair, read_loader
from mnist_lit.formats.image_set import ImageSet, to_unit
from mnist_lit.sources.read import read_images


class WrappedDataModule(ImageDataModule):
    """Its own loader trains the model. Each is also read once, for the format and the report."""

    def __init__(self, inner: LightningDataModule) -> None:
        super().__init__(val_fraction=0)
        self.inner, self._stages = inner, set[str]()

    def read(self, part: Part) -> ImageSet | None:
        if not is_overridden(f"{part}_dataloader", self.inner, LightningDataModule):
            require(part != "train", f"{type(self.inner).__name__} has no train_dataloader.")
            return None
        # Its hooks may ask the Trainer whether it is training.
        trainer, self.inner.trainer = (
            self.inner.trainer,
            Trainer(accelerator="cpu", devices=1, barebones=True),
        )
        pair = read_loader(self._loader(part), lambda batch: self._transferred(batch, "cpu"))
        self.inner.trainer = trainer
        name = type(self.inner).__name__
        return replace(read_images(pair), path=Path(name), layout=f"its {part}_dataloader")

    @property
    def has_own_validation(self) -> bool:
        return self.dataset.images("val") is not None

    def train_dataloader(self) -> Any:
        self.check()
        names, classes = (
            self.image_format.class_names,
            torch.arange(len(self.image_format.class_names)),
        )
        require(all(map(str.isdecimal, names)), "a loader's labels must be whole numbers from 0.")
        labels = torch.tensor(list(map(int, names)))
        self._classes = torch.zeros(int(labels.max()) + 1, dtype=torch.int64).scatter(
            0, labels, classes
        )
        self.inner.trainer = self.trainer
        return self._loader("train")

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        if not (self.trainer and self.trainer.training):
            return super().transfer_batch_to_device(batch, device, dataloader_idx)
        (images, labels), shape = as_pair(self._transferred(batch, device)), self.image_format.shape
        if images.ndim == 4 and images.shape[1:] != shape:
            images = images.permute(0, 3, 1, 2)
        images = to_unit(images.reshape(-1, *shape), self.image_format.scale).to(
            self.trainer.lightning_module.dtype
        )
        return images, self._classes.to(device)[labels]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "inner": self.inner.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.inner.load_state_dict(state_dict["inner"])

    def teardown(self, stage: str) -> None:
        if stage in self._stages:
            self._stages.remove(stage)
            self.inner.teardown(stage)

    def _loader(self, part: Part) -> Any:
        if not self._stages:
            self.inner.prepare_data()
        if (stage := "test" if part == "test" else "fit") not in self._stages:
            self.inner.setup(stage)
            self._stages.add(stage)
        return getattr(self.inner, f"{part}_dataloader")()

    def _transferred(self, batch: Any, device: torch.device | str) -> Any:
        batch = self.inner.on_before_batch_transfer(batch, 0)
        batch = self.inner.transfer_batch_to_device(batch, torch.device(device), 0)
        return self.inner.on_after_batch_transfer(batch, 0)
