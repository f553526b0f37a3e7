"""How many cores this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path

CGROUPS, OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    cores = len(allowed) if allowed else os.cpu_count() or 1
    return min(cores, quota() or cores)


def quota() -> int | None:
    """The cores' worth of time that a container may take. Affinity does not show it."""
    own, limits = Path(), []
    with suppress(OSError):
        own = Path(OWN_CGROUP.read_text().rpartition("0::/")[2].strip())
    files = [[CGROUPS / group / "cpu.max"] for group in (own, *own.parents)]
    files.append([CGROUPS / f"cpu/cpu.cfs_{name}_us" for name in ("quota", "period")])  # Version 1
    for pair in files:
        with suppress(OSError, ValueError):  # Without a limit, it says "max" or -1.
            time, period = map(int, " ".join(file.read_text() for file in pair).split())
            limits += [math.ceil(time / period)] if time > 0 else []
    return min(limits, default=None)
