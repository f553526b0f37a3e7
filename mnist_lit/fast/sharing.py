"""Keep within a container's quota, and share the cores with other programs.

Between two operations, OpenMP's threads spin. That is fastest while each has a core to itself, and
several times slower once one of them has to wait for its turn. GNU OpenMP spins only briefly if it
has more threads than cores, so a crowded process starts a further team, which sleeps. The working
threads stay as they are, and so do the bits of the result.
"""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from mnist_lit.core.cores import quota

_LOOK_EVERY = 0.05  # Seconds
_CROWDED = 0.15  # Of the time, spent waiting for a core. A quiet machine has a few percent.
_PATIENCE = 0.3  # Seconds of quiet before the threads spin again.


@contextmanager
def sharing_cores() -> Iterator[None]:
    with ExitStack() as stack:
        threads = torch.get_num_threads()
        if "OMP_NUM_THREADS" not in os.environ and threads > (most := quota() or threads):
            stack.callback(torch.set_num_threads, threads)
            torch.set_num_threads(most)
        library = ctypes.CDLL(torch._C.__file__) if Path("/proc/self/schedstat").exists() else None
        if threads > 1 and hasattr(library, "GOMP_parallel"):
            stack.enter_context(_in_a_thread(_watch, library))
        yield


@contextmanager
def _in_a_thread(work: Any, library: Any) -> Iterator[None]:
    done = threading.Event()
    (thread := threading.Thread(target=work, args=(library, done), daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _watch(library: Any, done: threading.Event) -> None:
    with ExitStack() as team:
        waited, looked_at, crowded_at = _seconds_waited(), time.perf_counter(), None
        while not done.wait(_LOOK_EVERY):
            before, waited, now = waited, _seconds_waited(), time.perf_counter()
            if waited - before > _CROWDED * (now - looked_at):
                if crowded_at is None:
                    team.enter_context(_in_a_thread(_keep_idle_team, library))
                crowded_at = now
            elif crowded_at is not None and now > crowded_at + _PATIENCE:
                team.close()
                crowded_at = None
            looked_at = now


def _keep_idle_team(library: Any, done: threading.Event) -> None:
    """A team lives as long as the thread that has started it. Its one job does nothing."""
    library.GOMP_parallel(library.omp_get_thread_num, None, len(os.sched_getaffinity(0)) + 1, 0)
    done.wait()


def _seconds_waited() -> float:
    """By all threads of this process, while they were ready to run."""
    total = 0
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError, IndexError):  # It may just have ended.
            total += int((task / "schedstat").read_bytes().split()[1])
    return total / 1e9
