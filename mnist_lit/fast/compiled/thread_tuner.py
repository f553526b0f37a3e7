"""Whether a second core helps right now.

It does not while other programs want it, or while the system has put the threads on cores that
share no cache. The bits are the same either way, so the engine keeps trying both.
"""

import time

_TRIAL_SHARE = 0.02  # Of the time, spent on the way that seems slower.
_SHORTEST_TIMING = 0.0004  # Seconds. A shorter call shows mostly the cost of waking a thread.


class ThreadTuner:
    def __init__(self) -> None:
        self._step_seconds = {True: 0.0, False: float("inf")}  # With helpers, and alone.
        self._next_trial = 0.0
        self._is_trying = False

    @property
    def has_helpers(self) -> bool:
        return (self._step_seconds[True] <= self._step_seconds[False]) != self._is_trying

    def shortened(self, steps: int) -> int:
        """The length of the next call, which is short if it is a trial."""
        known = min(self._step_seconds.values())
        self._is_trying = known > 0 and time.perf_counter() > self._next_trial
        return min(steps, 1 + int(3 * _SHORTEST_TIMING / known)) if self._is_trying else steps

    def took(self, seconds: float, steps: int) -> None:
        if seconds > _SHORTEST_TIMING:
            self._step_seconds[self.has_helpers] = seconds / steps
        if self._is_trying:
            self._is_trying, self._next_trial = False, time.perf_counter() + seconds / _TRIAL_SHARE
