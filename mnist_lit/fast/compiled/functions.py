"""exp, log and erf on sixteen floats at once, each to about float32's last digit."""

from collections.abc import Callable
from typing import Any

from numba import njit

from mnist_lit.fast.compiled.lanes import exponent, from_bits, magnitude, spread, where

_OPTIONS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# The first has few bits, so its products are exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.12194440e-4
_ROUNDER = 1.5 * 2**23  # Adding it leaves no bits for a fraction.


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = njit(forceinline=True, error_model="numpy", **_OPTIONS)(function)
    return compiled


@inlined
def _power_of_two(n: Any) -> Any:
    return from_bits((n + 127.0) * 2.0**23)


@inlined
def exp(x: Any) -> Any:
    # exp(x) = 2ⁿ exp(r), with r small enough for a Taylor series.
    x = where(x < -87.0, spread(-87.0), where(x > 88.0, spread(88.0), x))
    n = x * 1.44269504 + _ROUNDER - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    tail = (((r * (1 / 5040) + 1 / 720) * r + 1 / 120) * r + 1 / 24) * r + 1 / 6
    return (((tail * r + 0.5) * r + 1.0) * r + 1.0) * _power_of_two(where(n == n, n, spread(0.0)))


@inlined
def log(x: Any) -> Any:
    # log(x) = n log 2 + 2 atanh(s), where x = 2ⁿ (1 + s) / (1 − s).
    n = exponent(x * 1.41421356)
    m = x / _power_of_two(n)
    s = (m - 1.0) / (m + 1.0)
    q = s * s
    series = ((((q * (1 / 9) + 1 / 7) * q + 1 / 5) * q + 1 / 3) * q + 1.0) * s * 2.0
    return where(x > 0.0, series + n * _LN2_LOW + n * _LN2_HIGH, spread(-1.0) / (x == 0.0) / x)


@inlined
def erf(x: Any) -> Any:
    # Abramowitz and Stegun, formula 7.1.26.
    t = spread(1.0) / (magnitude(x) * 0.3275911 + 1.0)
    tail = (t * 1.061405429 - 1.453152027) * t + 1.421413741
    series = (tail * t - 0.284496736) * t + 0.254829592
    rest = series * t * exp(x * x * -1.0) - 1.0
    return where(x < 0.0, rest, rest * -1.0)
