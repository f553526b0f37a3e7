"""Classify arrays, data files and pictures."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from mnist_lit.core.cores import usable_cores
from mnist_lit.core.errors import require
from mnist_lit.core.text import note
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import Array, ImageSet, Scale, to_unit
from mnist_lit.formats.matching import match
from mnist_lit.inference.prediction import PREVIEWED, Prediction
from mnist_lit.pictures import decoding
from mnist_lit.sources.listing import Listing, matching
from mnist_lit.sources.read import read_images
from mnist_lit.sources.reading import Reading

_PICTURES_AT_ONCE = 512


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

    def probabilities(self, images: Array) -> Array:
        return self.answers(images)[0]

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
        # OpenCV takes a while to import.
        from mnist_lit.pictures.preparation import Prepared, prepare

        names = [
            str(picture) if isinstance(picture, Path) else "the picture" for picture in pictures
        ]

        turns = image_format.preprocessing.transposes if transpose is None else transpose
        if turns:
            image_format = replace(
                image_format, height=image_format.width, width=image_format.height
            )

        def upright(images: Array) -> Array:
            return images.swapaxes(2, 3) if turns else images

        def prepared(picture: Path | bytes, name: str) -> Prepared:
            try:
                file = name if isinstance(picture, Path) else picture
                return prepare(file, image_format, lambda x: self.probabilities(upright(x)))
            except decoding.Unreadable as error:
                return Prepared(note=f"cannot read {name}: {error}.")

        with decoding.quietly(), ThreadPoolExecutor(min(8, usable_cores())) as pool:
            found = list((pool.map if len(pictures) > 1 else map)(prepared, pictures, names))
        nothing = np.zeros(image_format.shape, np.float32)
        images = [
            [image for line in picture.lines for image in line] or [nothing] for picture in found
        ]
        stack = upright(np.stack([image for own in images for image in own]))
        probabilities, flags = self._classify(stack, (0, 1))
        ends = np.cumsum(list(map(len, images))).tolist()
        each = np.split(probabilities, ends[:-1])
        unfamiliar = [
            None if p.note or flags[a] is None else any(flags[a:b])
            for p, a, b in zip(found, [0, *ends], ends, strict=False)
        ]
        for picture, rows in zip(found, each, strict=True):
            rows[:] = np.nan if picture.note else rows
        labels = [
            picture.spelled([self.class_names[n] for n in rows.argmax(1)])
            for picture, rows in zip(found, each, strict=True)
        ]
        return Prediction(
            self.class_names,
            labels,
            np.array([math.prod(rows.max(1)) for rows in each]),
            np.stack([rows[0] if len(rows) == 1 else rows[0] * np.nan for rows in each]),
            names,
            [""] * len(found),
            [picture.note for picture in found],
            _as_seen(stack[:PREVIEWED]),
            [(n, row) for n, rows in enumerate(each) for row in rows][:PREVIEWED],
            unfamiliar,
        )

    def _classify(self, pixels: Array, scale: Scale) -> tuple[Array, list[bool | None]]:
        unfamiliar: list[bool | None] = []
        result = np.empty((len(pixels), len(self.class_names)), np.float32)
        size = self.image_format.images_at_once()
        for start in range(0, len(pixels), size):
            rows = slice(start, start + size)
            result[rows], flags = self.answers(to_unit(pixels[rows], scale))
            unfamiliar += [None] * len(result[rows]) if flags is None else flags.tolist()
        return result, unfamiliar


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
