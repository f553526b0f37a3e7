"""Find images that occur more than once."""

import hashlib

import numpy as np

from mnist_lit.formats.image_set import Array, Scale, in_blocks, to_unit


def first_copies(pixels: Array) -> Array:
    """(N,) for each image, the index of the first that is the same."""
    _, first, group = np.unique(_digests(pixels), return_index=True, return_inverse=True)
    return first[group]


def rows_in(known: tuple[Array, Scale], others: tuple[Array, Scale]) -> Array:
    """(N,) for each of `others`, the index in `known` of the same image, or else -1."""
    alike = known[1] == others[1] and known[0].dtype == others[0].dtype
    ours, theirs = (_digests(pixels, None if alike else scale) for pixels, scale in (known, others))
    order = np.argsort(ours, kind="stable")
    nearest = order[np.searchsorted(ours, theirs, sorter=order).clip(max=len(ours) - 1)]
    return np.where(ours[nearest] == theirs, nearest, -1)


def content_digests(pixels: Array) -> Array:
    """(N,) int64 that can be stored: the same in any process, and on any scale of the pixels."""
    digests: list[bytes] = []
    for block in in_blocks(pixels):
        flat = block.reshape(len(block), -1)
        # Whether each value rises or falls to the next does not depend on the scale.
        steps = np.hstack(
            [np.packbits(flat[:, 1:] > flat[:, :-1], 1), np.packbits(flat[:, 1:] < flat[:, :-1], 1)]
        )
        digests += (hashlib.sha256(row).digest()[:8] for row in steps)
    return np.frombuffer(b"".join(digests), "<i8").copy()


def _digests(pixels: Array, scale: Scale | None = None) -> Array:
    """(N,) 64 bits an image. With a scale, images are compared at 256 levels."""
    digests: list[int] = []
    for block in in_blocks(pixels):
        if scale is not None:
            block = (255 * to_unit(block, scale)).round().astype(np.int16)
        digests += (hash(image.tobytes()) for image in block)
    return np.array(digests, np.int64)
