"""Measure which classes stay the same class in a mirror."""

import math
from dataclasses import replace

import numpy as np
import torch

from mnist_lit.formats.image_set import Array
from mnist_lit.training.probe import Probe

_FEWEST = 10  # Held-out images of a class.
_HARMLESS = 0.5  # The share of its lead over the other classes that a mirror may cost a class.


def harmless_flips(probe: Probe) -> bool | list[str]:
    """True for all classes, or the names of some, or False.

    A network that has trained without flips is shown held-out images, mirrored and not.
    """
    names, held_out = probe.image_format.class_names, probe.held_out
    labels = held_out.labels[held_out.indices].numpy()
    if np.bincount(labels, minlength=1).max() < _FEWEST:
        return False
    mirrored = replace(
        held_out,
        pixels=held_out.pixels[held_out.indices].flip(3),
        labels=held_out.labels[held_out.indices],
        indices=torch.arange(len(held_out)),
    )
    before, after = (probe.model.logits_of(own).softmax(1).numpy() for own in (held_out, mirrored))
    harmless = [
        name for n, name in enumerate(names) if _is_harmless(before[:, n], after[:, n], labels == n)
    ]
    return len(harmless) == len(names) or harmless or False


def _is_harmless(before: Array, after: Array, is_own: Array) -> bool:
    """From the probabilities (N,) of one class. It must clearly be learnt, and lose little."""
    if min(count := int(is_own.sum()), len(is_own) - count) < _FEWEST:
        return False
    # What is left of the allowed loss, for each image of the class.
    margin = _HARMLESS * (before[is_own] - before[~is_own].mean()) - (before - after)[is_own]
    return bool(margin.mean() > 2 * margin.std(ddof=1) / math.sqrt(count) + 0.01)
