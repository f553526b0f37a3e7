"""Speed settings that affect the whole process, so only the command line makes them."""

import ctypes
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def prepare_for_torch() -> None:
    # Idle OpenMP threads spin for milliseconds by default. When another program wants the same
    # cores, that slows small steps a hundredfold. This count just bridges the gaps within a step.
    os.environ.setdefault("GOMP_SPINCOUNT", "12000")
    # The import makes a million objects that live for good, and the collector would search them
    # again and again, now and at exit.
    gc.disable()
    import lightning  # noqa: F401
    import torch

    gc.freeze()
    gc.enable()
    torch.set_flush_denormal(True)  # Momentum of dead units decays into denormals, which are slow.


def keep_freed_memory() -> None:
    """glibc would hand each step's activations back to the system, and fault them in again."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)  # What the reader's threads freed is of no use to training.
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # The most that it allows.
        libc.mallopt(_M_TRIM_THRESHOLD, 2**28)
