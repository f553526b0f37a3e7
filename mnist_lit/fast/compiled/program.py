"""Calls of kernels, laid out in a table that several threads work through."""

import ctypes
import sys
from concurrent.futures import Executor, wait
from dataclasses import dataclass

import numpy as np

from mnist_lit.fast.compiled import machine
from mnist_lit.fast.denormals import flushing_denormals
from mnist_lit.formats.image_set import Array

LANES = 16
_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)  # A call releases Python's lock.


@dataclass(frozen=True)
class Matrix:
    address: int
    row: int  # Bytes from one row to the next. With 0, every row is the same.

    def at(self, row: int, column: int = 0) -> tuple[int, int]:
        return self.address + row * self.row + 4 * column, self.row


class Program:
    """A step's phases. Each has one task a thread, and starts when the one before is done."""

    def __init__(self, tasks: int) -> None:
        self.tasks = tasks
        self._phases: list[list[list[list[int]]]] = []
        self._memory: list[Array] = []
        self._table: tuple[Array, Array] | None = None
        self.next_phase()

    def next_phase(self) -> None:
        self._phases.append([[] for _ in range(self.tasks)])

    def call(self, task: int, source: str, *arguments: int) -> None:
        self._phases[-1][task].append([machine.address_of(source), *arguments])

    def matrix(self, rows: int, width: int) -> Matrix:
        """Zeros, in whole vectors. Rows that were a power of two apart would evict each other."""
        padded = in_whole_vectors(width)
        padded += LANES * (padded % 128 == 0)
        return Matrix(self.keep(aligned_zeros(rows * padded)), 4 * padded)

    def constant(self, values: Array | float) -> Matrix:
        (memory := aligned_zeros(in_whole_vectors(np.size(values))))[: np.size(values)] = values
        return Matrix(self.keep(memory), 0)

    def keep(self, array: Array) -> int:
        self._memory.append(array)
        return array.ctypes.data

    def run(self, steps: int, helpers: Executor | None) -> None:
        self._table = self._table or self._laid_out()
        counters = aligned_zeros(64 * self.tasks)
        addresses = [self._table[1].ctypes.data, counters.ctypes.data]
        table = self._table[0]
        arguments = np.array(
            [steps, len(self._phases), self.tasks, *addresses, table.strides[0], _offer_core(), 0]
        )
        loop = _KERNEL(machine.address_of("kernel = kernels.loop()"))

        def work(thread: int, *_keeps_alive: object) -> None:
            with flushing_denormals():
                loop(arguments.ctypes.data, thread)

        others = [
            helpers.submit(work, thread, self, counters)
            for thread in range(1, self.tasks)
            if helpers
        ]
        try:
            work(0)
        finally:
            wait([other for other in others if not other.cancel()])

    def _laid_out(self) -> tuple[Array, Array]:
        """The calls (calls, words), and the address at which each task's calls start."""
        tasks = [task for phase in self._phases for task in phase]
        calls = [call for task in tasks for call in task]
        words = max(map(len, calls))
        table = np.array([call + [0] * (words - len(call)) for call in calls], np.int64)
        return table, table.ctypes.data + table.strides[0] * np.cumsum([0, *map(len, tasks)])


def in_whole_vectors(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(count: int) -> Array:
    """float32, from the start of a cache line."""
    memory = np.zeros(count + LANES, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:count]


def _offer_core() -> int:
    """The address of the system's function that lets another thread run."""
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.pythonapi.sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0
