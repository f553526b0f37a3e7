"""Intervals for one accuracy, and for the difference of two recipes over seeds."""

import math
from collections.abc import Sequence
from statistics import NormalDist, mean, variance

import numpy as np

_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(correct: float, total: float) -> tuple[float, float]:
    """The 95% Wilson score interval of a proportion."""
    centre = (correct + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(correct * (total - correct) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def welch_interval(first: Sequence[float], second: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval of mean(second) - mean(first), or None if neither varies."""
    spreads = [variance(sample) / len(sample) for sample in (first, second)]
    if not sum(spreads):
        return None
    freedom = sum(spreads) ** 2 / (
        spreads[0] ** 2 / (len(first) - 1) + spreads[1] ** 2 / (len(second) - 1)
    )
    difference = mean(second) - mean(first)
    half = student_t(freedom) * math.sqrt(sum(spreads))
    return difference - half, difference + half


def student_t(freedom: float) -> float:
    """The 97.5% point of Student's t. SciPy has it, but would slow every import of Lightning."""
    # With t = √ν tan θ, the density of θ is proportional to cos(θ)^(ν - 1).
    edges = np.linspace(0, math.pi / 2, 100_001)
    area = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * area[-1], area, edges[1:]))
