"""What a model remembers of its training data, and how other data is brought to it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from mnist_lit.errors import UserError, require
from mnist_lit.files.image_set import Array, ImageSet, Scale
from mnist_lit.files.look import Look
from mnist_lit.files.scales import training_scale
from mnist_lit.text import listing

_SAMPLE_PIXELS = 2**21


@dataclass(frozen=True)
class ImageFormat:
    """The defaults describe MNIST."""

    height: int = 28
    width: int = 28
    class_names: tuple[str, ...] = tuple("0123456789")
    scale: Scale = (0, 255)
    mean: float = 0.1307  # Of pixels brought to 0..1.
    std: float = 0.3081
    transposed: bool = False  # The files hold each image column by column.
    columns: tuple[str, ...] = ()  # The training file's name for each pixel.
    numbered: bool = False  # Files may give a class by its number instead of its name.
    look: Look = field(default_factory=Look)

    @classmethod
    def of(cls, images: ImageSet, rows: Array, scale: Scale | None, transposed: bool) -> Self:
        """Fix the format from the training file. Statistics come from `rows` alone."""
        assert images.labels is not None
        low, high = training_scale(images, scale)
        stride = max(1, len(rows) * images.pixels[0].size // _SAMPLE_PIXELS)
        sample = (images.pixels[rows[::stride]].astype(np.float32) - low) / (high - low)
        sample = sample.swapaxes(1, 2) if transposed else sample
        return cls(
            height=sample.shape[1],
            width=sample.shape[2],
            class_names=images.labels.names,
            scale=(low, high),
            mean=float(sample.mean()),
            std=float(sample.std()) or 1.0,
            transposed=transposed,
            columns=images.columns,
            look=Look.of(sample[:: max(1, len(sample) // 200)]),
        )

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        tuples: dict[str, Any] = {k: tuple(values[k]) for k in ("class_names", "scale", "columns")}
        return cls(**{**values, **tuples, "look": Look(**values["look"])})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def dimensions(self) -> tuple[int, int, int]:
        """All that a network's size depends on."""
        return self.height, self.width, len(self.class_names)

    @property
    def stored_shape(self) -> tuple[int, int]:
        return (self.width, self.height) if self.transposed else self.shape

    def upright_pixels(self, images: ImageSet, transposed: bool | None = None) -> Array:
        """(N, height, width), with the columns in the training file's order."""
        pixels = images.pixels
        if images.columns != self.columns and sorted(images.columns) == sorted(self.columns):
            position = {name: n for n, name in enumerate(images.columns)}
            if len(position) == len(self.columns):
                order = [position[name] for name in self.columns]
                pixels = pixels.reshape(len(images), -1)[:, order].reshape(pixels.shape)
        if self.transposed if transposed is None else transposed:
            pixels = pixels.swapaxes(1, 2)
        require(
            pixels.shape[1:] == self.shape,
            f"{images.path} holds images of {pixels.shape[1]}x{pixels.shape[2]}, "
            f"but the model was trained on {self.height}x{self.width}.",
        )
        return np.ascontiguousarray(pixels)

    def class_indices(self, images: ImageSet) -> Array:
        """(N,) the model's class for each of the file's labels."""
        assert images.labels is not None
        known = {name.casefold(): n for n, name in enumerate(self.class_names) if len(name) > 1}
        if self.numbered:
            known |= {str(n): n for n in range(len(self.class_names))}
        known |= {name: n for n, name in enumerate(self.class_names)}
        names = images.labels.names
        found = [
            known.get(name, known.get(name.casefold()) if len(name) > 1 else None) for name in names
        ]
        if unseen := [name for name, index in zip(names, found, strict=True) if index is None]:
            raise UserError(
                f"{images.path}: {images.place(images.labels.first_row(unseen[0]))} has a label "
                f"unseen in training: {listing(unseen)}. The classes are "
                f"{listing(self.class_names, 12)}."
            )
        return np.array(found, np.int64)[images.labels.codes]
