"""Count measured images that a model has as good as seen."""

import numpy as np

from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.splits import Split
from mnist_lit.formats.copies import content_digests
from mnist_lit.formats.duplicates import Pairs
from mnist_lit.formats.image_set import Array


def near_duplicates_in(known: Split, others: Split) -> Array:
    """(N,) for each of `known`, the index of a near-duplicate among `others`, or else -1."""
    pairs = np.sort(Pairs.among([known.as_stored(), others.as_stored()]).reported, axis=1)
    pairs = pairs[(pairs[:, 0] < len(known)) & (pairs[:, 1] >= len(known))][::-1]
    (found := np.full(len(known), -1))[pairs[:, 0]] = pairs[:, 1] - len(known)
    return found


def leak_notes(training: ImageDataModule, measured: Split, name: str) -> list[str]:
    # Validation images chose the weights, so a test image among them counts too.
    seen = [training.whole("train") if name == "test" else training.split("train")]
    seen += [training.whole("val")] if name == "test" and training.has_own_validation else []
    is_own_source = measured.source is not training.dataset.train

    def counts() -> dict[str, int]:
        is_same = np.any([measured.indices_in(split) >= 0 for split in seen], axis=0)
        found = {"also occur in the training data": is_same}
        if is_own_source and training.finds_related:
            is_near = np.any([near_duplicates_in(measured, split) >= 0 for split in seen], axis=0)
            found["have a near-duplicate in the training data"] = is_near & ~is_same
        for column, own in measured.source.groups.items() if is_own_source else ():
            shared = np.setdiff1d(training.dataset.train.groups.get(column, []), [""])
            found[f"share their {column} with training images"] = np.isin(own, shared)
        if is_own_source and training.earlier_digests is not None:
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
