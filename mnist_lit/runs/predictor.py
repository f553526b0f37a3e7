"""Classify arrays, data files and pictures with one run or an ensemble of several."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import torch

from mnist_lit.data.splits import to_unit
from mnist_lit.errors import UserError, require
from mnist_lit.files import pictures
from mnist_lit.files.image_set import Array, ImageSet, Scale, compact
from mnist_lit.files.read import read_images
from mnist_lit.files.scales import matching_scale
from mnist_lit.models.classifier import Classifier
from mnist_lit.runs import folder
from mnist_lit.runs.checkpoints import load_model

Input = str | os.PathLike[str] | Array | torch.Tensor
BLANK = "blank"
_BATCH_PIXELS = 2**19
_PREVIEWED = 200


@dataclass(frozen=True)
class Prediction:
    """One entry for each image, in the order of the input."""

    class_names: tuple[str, ...]
    probabilities: Array  # (N, classes); NaN for a picture that is blank or unreadable
    sources: list[str]  # A picture's path, a line number from 1, or an index from 0.
    files: list[str]  # The data file of a line or index.
    notes: list[str]  # Empty, "blank", or why a picture could not be read.
    seen: Array  # (up to 200, H, W) in 0..1: the first images as the model saw them

    @property
    def labels(self) -> list[str | None]:
        best = self.probabilities.argmax(1).tolist()
        return [
            None if note else self.class_names[n] for n, note in zip(best, self.notes, strict=True)
        ]

    @property
    def confidences(self) -> Array:
        return self.probabilities.max(1)  # type: ignore[no-any-return]


def load(*runs: str | os.PathLike[str]) -> "Predictor":
    """Open run folders or checkpoints. Several, or a run of several seeds, make an ensemble."""
    require(bool(runs), "name a run folder or a checkpoint file.")
    members = [member for run in runs for member in folder.members(Path(run))]
    return Predictor([load_model(folder.chosen_checkpoint(member)) for member in members])


class Predictor:
    def __init__(self, models: Sequence[Classifier]) -> None:
        self.models, self.image_format = list(models), models[0].image_format
        for other in (model.image_format for model in models):
            require(
                (other.shape, other.class_names) == (self.image_format.shape, self.class_names),
                "the runs have different image sizes or classes, so they cannot predict together.",
            )
            require(
                other.transposed == self.image_format.transposed,
                "only some of the runs transpose their files, so they cannot predict together.",
            )

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.image_format.class_names

    def predict(
        self,
        inputs: Input | Iterable[Input],
        pixel_range: Scale | None = None,
        label_column: str | int | None = None,
        transpose: bool | None = None,
    ) -> Prediction:
        """Classify an array of images, a CSV or IDX file, a picture, a folder, or a list of these.

        An array holds images as the training file did: (N, H, W), (N, 1, H, W), (N, H*W), or one.
        The options are for arrays and data files, and mean what they mean for the data modules.
        """
        parts = []
        for is_picture, items in groupby(_flatten(inputs), _is_picture):
            if is_picture:
                parts.append(self._pictures([Path(item) for item in items]))  # type: ignore[arg-type]
            else:
                tables = (self._read(item, label_column) for item in items)
                parts += [self._table(images, pixel_range, transpose) for images in tables]
        require(bool(parts), "there is nothing to classify.")
        return Prediction(
            self.class_names,
            np.concatenate([part.probabilities for part in parts]),
            [source for part in parts for source in part.sources],
            [file for part in parts for file in part.files],
            [note for part in parts for note in part.notes],
            np.concatenate([part.seen for part in parts])[:_PREVIEWED],
        )

    __call__ = predict

    def _read(self, item: Path | Array, label_column: str | int | None) -> ImageSet:
        shape = self.image_format.stored_shape
        if isinstance(item, Path):
            wanted = None if shape[0] == shape[1] else shape
            return read_images(item, label_column, wanted, labels="ignored")
        array = np.squeeze(item, 1) if item.ndim == 4 and item.shape[1] == 1 else item
        require(
            array.size > 0
            and array.ndim <= 3
            and (
                array.shape[-2:] == shape
                or (array.ndim < 3 and array.shape[-1:] == (shape[0] * shape[1],))
            ),
            f"an array of shape {item.shape} does not hold images of {shape[0]}x{shape[1]}.",
        )
        require(
            array.dtype.kind in "buif" and bool(np.isfinite(array).all()),
            "the array must hold finite numbers.",
        )
        return ImageSet(Path("array"), compact(array).reshape(-1, *shape), None, "an array")

    def _table(
        self, images: ImageSet, pixel_range: Scale | None, transpose: bool | None
    ) -> Prediction:
        pixels = self.image_format.upright_pixels(images, transpose)
        result = self._classify(
            pixels, matching_scale(images, self.image_format.scale, pixel_range)
        )
        sources = list(map(str, images.positions.tolist()))
        return replace(result, sources=sources, files=[str(images.path)] * len(images))

    def _pictures(self, paths: list[Path]) -> Prediction:
        from mnist_lit.files.preparation import prepare  # OpenCV takes a while to import.

        def prepared(path: Path) -> Array | str:
            try:
                image = prepare(pictures.read_grey(path), self.image_format)
            except UserError as error:
                return str(error)
            return BLANK if image is None else image

        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            images = list(pool.map(prepared, paths))
        nothing = np.zeros(self.image_format.shape, np.float32)
        result = self._classify(
            np.stack([nothing if isinstance(i, str) else i for i in images]), (0, 1)
        )
        notes = [image if isinstance(image, str) else "" for image in images]
        result.probabilities[np.array(notes) != ""] = np.nan
        return replace(result, sources=list(map(str, paths)), notes=notes)

    @torch.inference_mode()
    def _classify(self, pixels: Array, scale: Scale) -> Prediction:
        def mean_probabilities(block: Array) -> torch.Tensor:
            images = to_unit(torch.tensor(block[:, None]), scale)
            logits = [model(images.to(next(model.parameters()))) for model in self.models]
            return torch.stack([z.float().softmax(1).cpu() for z in logits]).mean(0)

        blocks = np.array_split(pixels, min(len(pixels), 1 + pixels.size // _BATCH_PIXELS))
        probabilities = torch.cat([mean_probabilities(block) for block in blocks]).numpy()
        seen, empty = to_unit(torch.tensor(pixels[:_PREVIEWED]), scale).numpy(), [""] * len(pixels)
        return Prediction(self.class_names, probabilities, empty, empty, empty, seen)


def _flatten(inputs: Input | Iterable[Input]) -> Iterator[Path | Array]:
    if isinstance(inputs, str | os.PathLike):
        path = Path(inputs)
        yield from pictures.in_folder(path) if path.is_dir() else [path]
    elif isinstance(inputs, torch.Tensor):
        yield inputs.detach().cpu().numpy()
    elif hasattr(inputs, "__array__") and np.asarray(inputs).dtype.kind not in "OU":
        yield np.asarray(inputs)
    elif (items := list(inputs)) and all(isinstance(item, str | os.PathLike) for item in items):
        for item in items:
            yield from _flatten(item)
    elif items:  # Images one by one are one array, so that they share a scale.
        yield np.asarray(items)


def _is_picture(item: Path | Array) -> bool:
    return isinstance(item, Path) and pictures.is_picture(item)
