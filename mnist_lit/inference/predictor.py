"""Classify arrays, data files and pictures."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import numpy as np

from mnist_lit.core.cores import usable_cores
from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import note
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import Array, ImageSet, Scale, size_text, to_unit
from mnist_lit.formats.matching import match
from mnist_lit.inference.prediction import PREVIEWED, Answer, Prediction
from mnist_lit.pictures import JOINED, decoding
from mnist_lit.sources.listing import Listing, matching
from mnist_lit.sources.read import read_images
from mnist_lit.sources.reading import Reading

_PICTURES_AT_ONCE = 512
T = TypeVar("T")


class PredictOptions(TypedDict, total=False):
    pixel_range: Scale | None
    label_column: str | int | None
    transpose: bool | None
    centre: bool | None
    files: str | None


class Predictor(ABC):
    def __init__(self, image_format: ImageFormat) -> None:
        self.image_format = image_format

    @abstractmethod
    def answers(self, images: Array) -> tuple[Array, Array | None]:
        """For float32 images (n, C, H, W) in 0..1: probabilities, and which are unfamiliar."""

    @abstractmethod
    def frames(self, lines: Array) -> Array:
        """A line reader's log-probabilities (models · n, frames, symbols) for lines (n, H, W)."""

    def probabilities(self, images: Array) -> Array:
        return self.answers(images)[0]

    @property
    def module(self) -> Any:
        """The LightningModule, in evaluation mode. Of an ensemble, the first."""
        raise UserError("an ONNX file holds no torch module. Load the run itself.")

    def __repr__(self) -> str:
        return f"Predictor({len(self.class_names)} classes, {size_text(self.image_format.shape)})"

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.image_format.class_names

    def predict(
        self,
        inputs: Any,
        pixel_range: Scale | None = None,
        label_column: str | int | None = None,
        transpose: bool | None = None,
        centre: bool | None = None,
        files: str | None = None,
    ) -> Prediction:
        """Classify data in any form that `fit` takes, a picture or its bytes, or a list of paths.

        An array holds one image or many, flat or not, as the training data did. The options
        mean what they mean for the data modules.
        """
        parts, image_format = [], self.image_format.centring(centre)
        reading = Reading(label_column, labels="ignored", trained=image_format, files=files)
        for is_picture, group in groupby(_flatten(inputs, files), _is_picture):
            items = list(group)
            if is_picture:
                parts += [
                    self._pictures(items[n : n + _PICTURES_AT_ONCE], image_format, transpose)
                    for n in range(0, len(items), _PICTURES_AT_ONCE)
                ]
            else:
                parts += [
                    self._images(read_images(item, reading, "test"), pixel_range, transpose)
                    for item in items
                ]
        require(bool(parts), "there is nothing to classify.")
        return Prediction.joined(parts)

    __call__ = predict

    def _images(
        self, images: ImageSet, pixel_range: Scale | None, transpose: bool | None
    ) -> Prediction:
        matched = match(images, self.image_format, pixel_range, transpose)
        for conversion in matched.notes:
            note(conversion)
        probabilities, unfamiliar = self._classify(matched.pixels, matched.scale)
        return Prediction(
            self.class_names,
            [self.class_names[n] for n in probabilities.argmax(1).tolist()],
            probabilities.max(1),
            probabilities,
            list(map(str, images.positions.tolist())),
            [str(images.path)] * len(images),
            [""] * len(images),
            _as_seen(to_unit(matched.pixels[:PREVIEWED], matched.scale)),
            list(enumerate(probabilities[:PREVIEWED])),
            unfamiliar,
            images.ids and (images.ids[0], images.ids[1].tolist()),
            images.arrangement.label if images.picture_format else "",
        )

    def _pictures(
        self, pictures: list[Path | bytes], image_format: ImageFormat, transpose: bool | None
    ) -> Prediction:
        names = [str(own) if isinstance(own, Path) else "the picture" for own in pictures]
        if image_format.reads_lines:
            answers = self._read_lines(pictures, bool(transpose))
        else:
            turns = image_format.preprocessing.transposes if transpose is None else transpose
            answers = self._classify_figures(pictures, image_format, turns)
        nothing = np.zeros(image_format.shape, np.float32), np.full(len(self.class_names), np.nan)
        shown = [
            (n, image, row)
            for n, answer in enumerate(answers)
            for image, row in answer.characters or [nothing]
        ][:PREVIEWED]
        are_single = [len(a.characters) == 1 and a.label in self.class_names for a in answers]
        rows = [
            (a.characters[0] if s else nothing)[1] for a, s in zip(answers, are_single, strict=True)
        ]
        return Prediction(
            self.class_names,
            [answer.label for answer in answers],
            np.array([answer.confidence for answer in answers]),
            np.array(rows, np.float32),
            names,
            [""] * len(answers),
            [answer.note for answer in answers],
            _as_seen(np.stack([image for _, image, _ in shown])),
            [(n, row) for n, _, row in shown],
            [answer.unfamiliar for answer in answers],
        )

    def _read_lines(self, pictures: list[Path | bytes], turns: bool) -> list[Answer]:
        from mnist_lit.inference.reading import read_picture  # OpenCV takes a while to import.

        def read(picture: decoding.Picture) -> Answer:
            grey = decoding.read_grey(picture)
            return read_picture(grey.T.copy() if turns else grey, self.frames, self.class_names)

        return _each(pictures, read, lambda cause: Answer(note=cause))

    def _classify_figures(
        self, pictures: list[Path | bytes], image_format: ImageFormat, turns: bool
    ) -> list[Answer]:
        from mnist_lit.pictures.preparation import Prepared, prepare

        if turns:
            image_format = replace(
                image_format, height=image_format.width, width=image_format.height
            )
        work = partial(prepare, image_format=image_format, is_one=False)
        found = _each(pictures, work, lambda cause: Prepared(note=cause))
        images = [image for picture in found for line in picture.lines for image in line]
        stack = np.array(images, np.float32).reshape(-1, *image_format.shape)
        stack = stack.swapaxes(2, 3) if turns else stack
        probabilities, unfamiliar = self._classify(stack, (0, 1))
        answers, start = [], 0
        for picture in found:
            own = slice(start, start := start + sum(map(len, picture.lines)))
            rows, flags = probabilities[own], unfamiliar[own]
            is_joined = any(map(all, zip(picture.is_wide, flags, strict=False)))
            answers.append(
                Answer(note=picture.note or JOINED)
                if picture.note or is_joined
                else Answer(
                    picture.spelled([self.class_names[n] for n in rows.argmax(1)]),
                    math.prod(rows.max(1)),
                    characters=list(zip(stack[own], rows, strict=True)),
                    unfamiliar=None if flags[0] is None else any(flags),
                )
            )
        return answers

    def _classify(self, pixels: Array, scale: Scale) -> tuple[Array, list[bool | None]]:
        unfamiliar: list[bool | None] = []
        result = np.empty((len(pixels), len(self.class_names)), np.float32)
        size = self.image_format.images_at_once()
        for start in range(0, len(pixels), size):
            rows = slice(start, start + size)
            result[rows], flags = self.answers(to_unit(pixels[rows], scale))
            unfamiliar += [None] * len(result[rows]) if flags is None else flags.tolist()
        return result, unfamiliar


def _each(
    pictures: list[Path | bytes],
    work: Callable[[decoding.Picture], T],
    failure: Callable[[str], T],
) -> list[T]:
    def attempt(picture: Path | bytes) -> T:
        try:
            return work(str(picture) if isinstance(picture, Path) else picture)
        except decoding.Unreadable as error:
            name = picture if isinstance(picture, Path) else "the picture"
            return failure(f"cannot read {name}: {error}.")

    with decoding.quietly(), ThreadPoolExecutor(min(8, usable_cores())) as pool:
        return list((pool.map if len(pictures) > 1 else map)(attempt, pictures))


def _as_seen(images: Array) -> Array:
    return images[:, 0] if images.shape[1] == 1 else images


def _flatten(inputs: Any, glob: str | None) -> Iterator[Any]:
    if isinstance(inputs, str | os.PathLike):
        path = Path(inputs)
        names = Listing.of(path).pictures if path.is_dir() else []
        chosen = matching(names, glob)
        require(bool(chosen) or not names, f"--data.files={glob} matches no picture in {path}.")
        yield from [path / name for name in chosen] or [path]
    elif hasattr(inputs, "getbands"):  # A picture that Pillow has opened.
        require(min(inputs.size) > 0, "the picture has no pixels.")
        yield decoding.encoded(inputs)
    elif isinstance(inputs, Iterator | list | tuple | set) or (
        getattr(inputs, "ndim", 0) == 1 and inputs.dtype in ("O", "str")
    ):
        items = list(inputs)
        if all(
            isinstance(item, str | os.PathLike | bytes) or hasattr(item, "getbands")
            for item in items
        ):
            yield from (part for item in items for part in _flatten(item, glob))
        else:  # Images one by one are one array, so that they share a scale.
            yield inputs if isinstance(inputs, tuple) else items
    elif getattr(getattr(inputs, "dtype", None), "kind", "") == "U":
        yield from _flatten(inputs.tolist(), glob)
    else:
        yield inputs


def _is_picture(item: Any) -> bool:
    return isinstance(item, bytes) or (isinstance(item, Path) and decoding.is_picture(item))
