"""Decode a source's pictures into images of one size, with one preprocessing for them all."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mnist_lit.core import limits
from mnist_lit.core.bars import tqdm
from mnist_lit.core.cores import usable_cores
from mnist_lit.core.errors import UserError
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import Array, ImageSet, Scale, in_blocks, spaced_indices, to_unit
from mnist_lit.formats.matching import with_channels
from mnist_lit.formats.preprocessing import Depth, Preprocessing
from mnist_lit.formats.scales import usual_scale
from mnist_lit.formats.style import ImageStyle
from mnist_lit.pictures import decoding
from mnist_lit.sources.reading import Parts, Reading

_LARGEST_KEPT, _WORKING_SIDE = 64, 48  # More pixels than the first squared become the second.
_MOST_MEASURED = 4000  # Pictures whose sizes give the median.
_CHUNK = 64


def undecoded(path: Path, pictures: Sequence[decoding.Picture], layout: str) -> ImageSet:
    """A set with no pixels yet. It can be labelled and divided before `decode_parts` fills it."""
    limits.check_rows(path, len(pictures))
    (files := np.empty(len(pictures), object))[:] = pictures
    return ImageSet(path, np.empty((len(files), 0, 0, 0), np.uint8), None, layout, pictures=files)


def decode_parts(parts: Parts, reading: Reading) -> Parts:
    """The training split alone decides the preprocessing, unless a model has done so."""
    image_format, decoded, broken = reading.trained, {}, []
    for number, split in enumerate(sorted(parts, key=lambda split: split != "train")):
        images = parts[split]
        if images.pictures is None:
            decoded[split] = images
            continue
        is_training = not number and reading.labels == "expected"
        decoder = _Decoder(images, reading)
        decoded[split] = decoder.read(image_format, is_training)
        image_format = image_format or decoded[split].picture_format
        broken += [f"{images.place(n)} ({cause})" for n, cause in sorted(decoder.broken.items())]
    if broken and not reading.skip_broken:
        raise UserError(
            f"{next(iter(parts.values())).path}: cannot read {', '.join(broken)}.\n"
            "Repair or remove them, or pass over them with --data.skip_broken=true."
        )
    return decoded


@dataclass
class _Decoder:
    images: ImageSet
    reading: Reading
    broken: dict[int, str] = field(default_factory=dict)  # The cause, by the picture's index.
    deep: dict[int, tuple[Array, Depth]] = field(default_factory=dict)  # Those of over 8 bits.
    resized: set[int] = field(default_factory=set)

    def read(self, trained: ImageFormat | None, is_training: bool) -> ImageSet:
        reading, images = self.reading, self.images
        size = trained.picture_size if trained else reading.size or self._working_size()
        limits.check_pixels(images.path, size[0] * size[1])
        limits.check_unpacked_size(images.path, 3 * len(images) * size[0] * size[1])
        legacy = trained is not None and trained.preprocessing.legacy
        pixels, is_colour = self._decode(size, legacy)
        if len(self.broken) == len(images):
            raise UserError(
                f"{images.path}: cannot read {images.place(0)} ({self.broken[0]}), "
                "or any other of its pictures."
            )
        known = trained or reading.like
        channels = known.channels if known else 3 if is_colour and not reading.centre else 1
        pixels = np.ascontiguousarray(
            with_channels(pixels, channels) if is_colour else pixels[:, :channels]
        )

        own = trained or self._scale_and_depth(size, channels)
        own = replace(own, height=size[0], width=size[1], transposed=False)
        pixels, scale = self._on_one_scale(pixels, own)
        whole = np.setdiff1d(np.arange(len(images)), list(self.broken))
        if trained is None:
            own = self._with_preprocessing(own, pixels[whole] if self.broken else pixels)
        # What was decided from the training pictures leaves them as they are.
        if not legacy and (reading.centre or not is_training):
            self._preprocess(pixels, scale, own)
        images = replace(images, pixels=pixels, picture_format=replace(own, scale=scale))
        if not self.broken:
            return images
        skipped = ", ".join(images.place(n) for n in sorted(self.broken))
        return replace(
            images.take(whole), layout=f"{images.layout}; broken, and left out: {skipped}"
        )

    @property
    def _pictures(self) -> Array:
        assert self.images.pictures is not None
        return self.images.pictures

    def _working_size(self) -> tuple[int, int]:
        """The median size, or its proportions at a size that trains quickly."""
        if self.reading.centre:
            return ImageFormat().size
        height, width = self._median_size
        factor = _WORKING_SIDE / np.sqrt(height * width) if height * width > _LARGEST_KEPT**2 else 1
        return max(1, round(height * factor)), max(1, round(width * factor))

    @cached_property
    def _median_size(self) -> Array:
        sizes = []
        # At random, since every nth file may be the same frame of each sequence.
        order = np.random.default_rng(0).permutation(len(self._pictures))[:_MOST_MEASURED]
        with decoding.quietly():
            for picture in self._pictures[order]:
                with suppress(decoding.Unreadable):
                    sizes.append(decoding.size_of(picture))
                if len(sizes) == 100 and len(set(sizes)) == 1:
                    break
        return np.asarray(np.median(sizes or [(1, 1)], axis=0).round())

    def _decode(self, size: tuple[int, int], legacy: bool) -> tuple[Array, bool]:
        """(N, 3, H, W) of the 8-bit pictures, and whether any has colour."""
        from mnist_lit.pictures.preparation import decode  # OpenCV takes a while to import.

        pixels, coloured = np.empty((len(self._pictures), 3, *size), np.uint8), []

        def decode_chunk(indices: Array) -> None:
            block = np.zeros((len(indices), *size, 3), np.uint8)
            for slot, n in enumerate(indices.tolist()):
                try:
                    image, depth, is_resized = decode(self._pictures[n], size, legacy)
                except decoding.Unreadable as error:
                    self.broken[n] = str(error)
                    continue
                if is_resized:
                    self.resized.add(n)
                if depth == "8-bit":
                    block[slot] = image
                else:
                    self.deep[n] = image[..., 0], depth
            (planes := pixels[indices[0] : indices[-1] + 1])[:] = block.transpose(0, 3, 1, 2)
            coloured.append((planes[:, 1:] != planes[:, :1]).any())

        _in_chunks(decode_chunk, np.arange(len(pixels)), "Reading")
        return pixels, any(coloured)

    def _scale_and_depth(self, size: tuple[int, int], channels: int) -> ImageFormat:
        if not self.deep:
            return ImageFormat(*size, channels, scale=self.reading.pixel_range or (0, 255))
        depth = Counter(depth for _, depth in self.deep.values()).most_common(1)[0][0]
        values = [image for image, own in self.deep.values() if own == depth]
        low, high = float(min(map(np.min, values))), float(max(map(np.max, values)))
        if depth == "integer" and low >= 0:
            scale = 0.0, decoding.full_scale(high)
        else:
            scale = usual_scale(low, high) if low < high else (low, low + 1)
        scale = self.reading.pixel_range or scale
        return ImageFormat(*size, channels, scale=scale, preprocessing=Preprocessing(depth=depth))

    def _on_one_scale(self, pixels: Array, own: ImageFormat) -> tuple[Array, Scale]:
        """Deep pictures join the others, as float32 on the training pictures' scale."""
        from mnist_lit.pictures.preparation import scale_of

        bytes_scale = scale_of(pixels, "8-bit", own)
        if not self.deep:
            return pixels, bytes_scale
        low, high = own.scale
        limits.check_unpacked_size(self.images.path, 4 * pixels.size)
        pixels = to_unit(pixels, bytes_scale) * np.float32(high - low) + np.float32(low)
        for n, (image, depth) in self.deep.items():
            scale = scale_of(image, depth, own)
            pixels[n] = image if scale == own.scale else to_unit(image, scale) * (high - low) + low
        self.deep.clear()
        return pixels, own.scale

    def _with_preprocessing(self, own: ImageFormat, pixels: Array) -> ImageFormat:
        sample = pixels[spaced_indices(pixels)]
        style = ImageStyle.of(to_unit(sample[:: max(1, len(sample) // 200)], own.scale).mean(1))
        depth, centre = own.preprocessing.depth, self.reading.centre
        if centre:  # Then the training pictures get it too, and become like MNIST's.
            style = ImageStyle("object", False, 1.0) if style.kind == "object" else ImageStyle()
            return replace(own, style=style, preprocessing=Preprocessing("figure", depth))
        preprocessing = Preprocessing.of(
            pixels, own.scale, style, depth, centre, bool(self.resized)
        )
        is_resized = 2 * len(self.resized) > len(pixels)
        shrinks = is_resized and np.prod(self._median_size) > 2 * own.height * own.width
        return replace(
            own, style=style, preprocessing=replace(preprocessing, shrinks=bool(shrinks))
        )

    def _preprocess(self, pixels: Array, scale: Scale, own: ImageFormat) -> None:
        """In place, for the pictures that need more than their decoding."""
        from mnist_lit.pictures.preparation import prepare

        preprocessing, (low, high) = own.preprocessing, scale[::-1] if own.inverted else scale
        if preprocessing.method == "resize" and not preprocessing.inverts:
            return
        blocks = in_blocks(pixels)
        is_done = np.hstack(
            [preprocessing.leaves_alone(to_unit(b, (low, high)), own.style) for b in blocks]
        )
        is_done[list(self.resized)] &= preprocessing.method == "resize"
        is_done[list(self.broken)] = True
        blank = np.float32(own.style.light_background)

        def prepare_chunk(indices: Array) -> None:
            for n in indices.tolist():
                lines = prepare(self._pictures[n], own).lines
                values = (lines[0][0] if lines else blank) * (high - low) + low
                pixels[n] = values.round().clip(0, 255) if pixels.dtype == np.uint8 else values

        _in_chunks(prepare_chunk, np.flatnonzero(~is_done), "Preparing")


def _in_chunks(work: Callable[[Array], None], indices: Array, job: str) -> None:
    # Much of a small picture's time is spent under Python's lock, so many threads would only wait.
    pool = ThreadPoolExecutor(min(4, max(2, usable_cores())))
    chunks = [indices[start : start + _CHUNK] for start in range(0, len(indices), _CHUNK)]
    bar = tqdm(desc=job, total=len(indices), unit="picture", leave=False, delay=0.5)
    try:
        with bar, decoding.quietly():
            for chunk, _ in zip(chunks, pool.map(work, chunks), strict=True):
                bar.update(len(chunk))
    finally:
        pool.shutdown(cancel_futures=True)
