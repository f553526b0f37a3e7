"""Count measured images that a model has as good as seen."""

import numpy as np

from mnist_lit.core.errors import UserError
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.groups import named_groups
from mnist_lit.data.splits import Split
from mnist_lit.formats.copies import content_digests
from mnist_lit.formats.duplicates import Pairs
from mnist_lit.formats.image_set import Array, ImageSet


def near_duplicates_in(images: Split, others: Split) -> Array:
    """(N,) for each of `images`, the index of a near-duplicate among `others`, or else -1."""
    pairs = np.sort(Pairs.among([images.as_stored(), others.as_stored()]).reported, axis=1)
    pairs = pairs[(pairs[:, 0] < len(images)) & (pairs[:, 1] >= len(images))][::-1]
    (found := np.full(len(images), -1))[pairs[:, 0]] = pairs[:, 1] - len(images)
    return found


def leak_notes(training: ImageDataModule, measured: Split, name: str) -> list[str]:
    # Validation images chose the weights, so a test image among them counts too.
    seen = [training.whole("train") if name == "test" else training.split("train")]
    seen += [training.whole("val")] if name == "test" and training.has_own_validation else []
    is_other_source = measured.source is not training.dataset.train

    def groups_of(images: ImageSet) -> dict[str, Array]:
        try:
            return named_groups(images, training.group_pattern, None)
        except UserError:  # Other files may be named in another way.
            return images.groups

    def counts() -> dict[str, int]:
        is_same = np.any([measured.indices_in(split) >= 0 for split in seen], axis=0)
        found = {"also occur in the training data": is_same}
        if is_other_source and training.finds_related:
            is_near = np.any([near_duplicates_in(measured, split) >= 0 for split in seen], axis=0)
            found["have a near-duplicate in the training data"] = is_near & ~is_same
        for column, own in groups_of(measured.source).items() if is_other_source else ():
            shared = np.setdiff1d(groups_of(training.dataset.train).get(column, []), [""])
            found[f"share their {column} with training images"] = np.isin(own, shared)
        if is_other_source and training.earlier_digests is not None:
            is_known = np.isin(content_digests(measured.source.pixels), training.earlier_digests)
            found["were trained on by the --init_from run"] = is_known & ~is_same
        return {problem: int(mask.sum()) for problem, mask in found.items()}

    key = "leaks", name, measured.source.fingerprint, name != "test" and training.fold
    return [
        f"{count:,} of the {len(measured):,} {name} images {problem}, so the accuracy may be too "
        "high."
        for problem, count in training.dataset.cached(key, counts).items()
        if count
    ]
