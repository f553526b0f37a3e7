"""What a model remembers of its training data."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from mnist_lit.core.errors import UserError
from mnist_lit.core.text import quoted
from mnist_lit.formats.image_set import Arrangement, Array, ImageSet, Scale, spaced_indices, to_unit
from mnist_lit.formats.labels import value_of
from mnist_lit.formats.preprocessing import Depth, Method, Preprocessing
from mnist_lit.formats.scales import training_scale
from mnist_lit.formats.style import ImageStyle, coarse_class_means


@dataclass(frozen=True)
class ImageFormat:
    """The defaults describe MNIST."""

    height: int = 28
    width: int = 28
    channels: int = 1
    class_names: tuple[str, ...] = tuple("0123456789")
    scale: Scale = (0, 255)
    mean: float = 0.1307  # Of pixels brought to 0..1.
    std: float = 0.3081
    transposed: bool = False  # The files hold each image column by column.
    inverted: bool = False  # The training files are negatives of what the model sees.
    numbered: bool = False  # Files may give a class by its number instead of its name.
    arrangement: Arrangement = field(default_factory=Arrangement)
    style: ImageStyle = field(default_factory=ImageStyle)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    class_means: tuple[str, ...] = ()  # Of the classes, to tell which way is up.

    @classmethod
    def of(
        cls,
        images: ImageSet,
        rows: Array,
        scale: Scale | None,
        transposed: bool,
        centre: bool | None = None,
    ) -> Self:
        """Fix the format from the training data. Only `rows` are looked at."""
        scale = training_scale(images, scale, rows)
        pixels, labels = images.pixels, images.labels
        codes = labels.codes if labels else np.zeros(len(images), int)
        pixels = pixels.swapaxes(2, 3) if transposed else pixels
        sample = to_unit(pixels[spaced_indices(pixels, rows)], scale)
        # Some files count through the classes again and again, and every nth row misses most.
        of_each = spaced_indices(pixels, rows[np.argsort(codes[rows], kind="stable")])
        if read_as := images.picture_format:
            style, preprocessing = (
                read_as.style,
                replace(read_as.preprocessing, transposes=transposed),
            )
        else:
            few = sample[:: max(1, len(sample) // 200)]
            style = ImageStyle.of(few.mean(1))
            depth: Depth = "integer" if scale[1] > 255 and scale[0] >= 0 else "float"
            preprocessing = Preprocessing.of(
                few, (0, 1), style, depth if scale != (0, 255) else "8-bit", centre
            )
        return cls(
            height=sample.shape[2],
            width=sample.shape[3],
            channels=sample.shape[1],
            class_names=labels.names if labels else (),
            scale=scale,
            mean=float(sample.mean()),
            std=float(sample.std()) or 1.0,
            transposed=transposed,
            arrangement=images.arrangement,
            style=style,
            preprocessing=preprocessing,
            class_means=coarse_class_means(to_unit(pixels[of_each], scale).mean(1), codes[of_each]),
        )

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        values = _with_tuples(values)
        if "look" in values:
            values = _migrated(values)
        kinds = {"arrangement": Arrangement, "style": ImageStyle, "preprocessing": Preprocessing}
        return cls(**{**values, **{name: kind(**values[name]) for name, kind in kinds.items()}})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def centring(self, centre: bool | None) -> Self:
        """With the user's choice of whether later pictures are cropped and centred."""
        if centre is None or centre == (self.preprocessing.method != "resize"):
            return self
        method: Method = "characters" if centre else "resize"
        return replace(self, preprocessing=replace(self.preprocessing, method=method))

    def at_side(self, side: int) -> Self:
        """For a backbone, which can use the detail that shrinking the pictures has lost."""
        if not (self.preprocessing.shrinks and self.preprocessing.method == "resize"):
            return self
        return replace(self, height=side, width=side)

    @property
    def reads_lines(self) -> bool:
        return self.preprocessing.method == "lines"

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    def images_at_once(self, values: int = 2**18) -> int:
        """How many images to evaluate together, so that pixels and logits stay in the cache."""
        return max(1, values // max(math.prod(self.shape), len(self.class_names)))

    @property
    def stored_size(self) -> tuple[int, int]:
        """Height and width as the files hold an image."""
        return (self.width, self.height) if self.transposed else (self.height, self.width)

    @property
    def picture_size(self) -> tuple[int, int]:
        return self.stored_size if self.preprocessing.transposes else self.size

    @property
    def signed_scale(self) -> Scale:
        """The values of the training files that the model sees as 0 and as 1."""
        return (self.scale[1], self.scale[0]) if self.inverted else self.scale

    def known_classes(self, names: tuple[str, ...]) -> list[int | None]:
        """The class of each name: as spelled, or else in any letter case, or else by its value."""
        exact = {name: n for n, name in enumerate(self.class_names)}
        loose: dict[object, int | None] = {}
        for n, name in enumerate(self.class_names):
            loose[_loose_key(name)] = None if _loose_key(name) in loose else n
        if self.numbered:
            loose |= {_loose_key(str(n)): n for n in range(len(self.class_names))}
        return [exact.get(name, loose.get(_loose_key(name))) for name in names]

    def class_indices(self, images: ImageSet) -> Array:
        """(N,) the model's class for each of the source's labels."""
        assert images.labels is not None
        names = images.labels.names
        found = self.known_classes(names)
        if unseen := [name for name, index in zip(names, found, strict=True) if index is None]:
            raise UserError(
                f"{images.path}: {images.place(images.labels.first_row(unseen[0]))} has a label "
                f"unseen in training: {quoted(unseen)}. The classes are "
                f"{quoted(self.class_names, 12)}."
            )
        return np.array(found, np.int64)[images.labels.codes]


def _migrated(values: dict[str, Any]) -> dict[str, Any]:
    """From the keys of checkpoint formats 1 and 2."""
    style, is_resized = values.pop("look"), values.pop("resized", False)
    style["light_background"] = style.pop("light_ground")
    is_whole = style["kind"] == "scene" or is_resized or values.get("channels", 1) > 1
    values["style"], values["class_means"] = style, values.pop("sketches", ())
    values.setdefault("arrangement", {"columns": values.pop("columns", ())})
    values["preprocessing"] = {
        "method": "resize" if is_whole else "figure" if style["kind"] == "object" else "characters",
        "depth": "8-bit" if tuple(values["scale"]) == (0, 255) else "float",
        "inverts": False,
        "drift": style.pop("drift", Preprocessing.drift),
        "legacy": True,
    }
    return values


def _loose_key(name: str) -> object:
    value = value_of(name)
    return value if value is not None else name.casefold() if len(name) > 1 else name


def _with_tuples(value: Any) -> Any:
    """JSON has only lists, and a format must be hashable."""
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value
