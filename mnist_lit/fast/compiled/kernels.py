"""The few things that the engine can do besides pointwise arithmetic.

Each function here returns a kernel. A kernel takes the address of its arguments, and the number of
the step. A matrix is an address, and the bytes from one row to the next.
"""

from collections.abc import Callable
from typing import Any

from mnist_lit.fast.compiled import lanes as v
from mnist_lit.fast.compiled.functions import inlined
from mnist_lit.fast.compiled.lanes import LANES, load, load_one, load_word, spread, store, where

Kernel = Callable[[int, int], None]
_VECTOR = 4 * LANES  # Bytes.
_SPINS = 20_000  # Then a waiting thread offers its core to others.


@inlined
def _four(args: int) -> Any:
    return load_word(args), load_word(args + 8), load_word(args + 16), load_word(args + 24)


def _strips(count: int) -> tuple[Any, Any]:
    """Load and store for a strip of 1 to 4 vectors. LLVM drops the unused ones."""

    @inlined
    def load_strip(at: int) -> Any:
        first = load(at)
        second = load(at + _VECTOR) if count > 1 else first
        third = load(at + 2 * _VECTOR) if count > 2 else first
        return first, second, third, load(at + 3 * _VECTOR) if count > 3 else first

    @inlined
    def store_strip(at: int, strip: Any) -> None:
        store(at, strip[0])
        if count > 1:
            store(at + _VECTOR, strip[1])
        if count > 2:
            store(at + 2 * _VECTOR, strip[2])
        if count > 3:
            store(at + 3 * _VECTOR, strip[3])

    return load_strip, store_strip


@inlined
def _add(total: Any, factor: Any, strip: Any) -> Any:
    return (
        total[0] + factor * strip[0],
        total[1] + factor * strip[1],
        total[2] + factor * strip[2],
        total[3] + factor * strip[3],
    )


@inlined
def _zeros() -> Any:
    return spread(0.0), spread(0.0), spread(0.0), spread(0.0)


def product(vectors: int) -> Kernel:
    """C = A B, or C += A B, for a strip of columns. The sums of six rows stay in registers."""
    load_strip, store_strip = _strips(vectors)

    def kernel(args: int, _: int) -> None:
        c, c_row, b, b_row = _four(args)
        a, a_row, a_column, rows = _four(args + 32)
        depth, adds = load_word(args + 64), load_word(args + 72)
        while rows > 0:
            is_tall = rows > 4 and rows != 8  # Eight rows are two tiles of four.
            # Past the last row, that row is computed again.
            r1 = min(1, rows - 1)
            r2 = min(2, rows - 1)
            r3 = min(3, rows - 1)
            r5 = min(5, rows - 1)
            s0 = s1 = s2 = s3 = s4 = s5 = _zeros()
            if adds:
                s0, s1 = load_strip(c), load_strip(c + r1 * c_row)
                s2, s3 = load_strip(c + r2 * c_row), load_strip(c + r3 * c_row)
            if is_tall:
                if adds:
                    s4, s5 = load_strip(c + 4 * c_row), load_strip(c + r5 * c_row)
                for k in range(depth):
                    strip, at = load_strip(b + k * b_row), a + k * a_column
                    s0 = _add(s0, spread(load_one(at)), strip)
                    s1 = _add(s1, spread(load_one(at + a_row)), strip)
                    s2 = _add(s2, spread(load_one(at + 2 * a_row)), strip)
                    s3 = _add(s3, spread(load_one(at + 3 * a_row)), strip)
                    s4 = _add(s4, spread(load_one(at + 4 * a_row)), strip)
                    s5 = _add(s5, spread(load_one(at + r5 * a_row)), strip)
                store_strip(c + 4 * c_row, s4)
                store_strip(c + r5 * c_row, s5)
            else:
                for k in range(depth):
                    strip, at = load_strip(b + k * b_row), a + k * a_column
                    s0 = _add(s0, spread(load_one(at)), strip)
                    s1 = _add(s1, spread(load_one(at + r1 * a_row)), strip)
                    s2 = _add(s2, spread(load_one(at + r2 * a_row)), strip)
                    s3 = _add(s3, spread(load_one(at + r3 * a_row)), strip)
            store_strip(c, s0)
            store_strip(c + r1 * c_row, s1)
            store_strip(c + r2 * c_row, s2)
            store_strip(c + r3 * c_row, s3)
            done = 6 if is_tall else 4
            a, c, rows = a + done * a_row, c + done * c_row, rows - done

    return kernel


def sparse_product(vectors: int) -> Kernel:
    """C = A B, where most of A is one value, the ground. `marks` says where it is not."""
    load_strip, store_strip = _strips(vectors)

    def kernel(args: int, _: int) -> None:
        c, c_row, b, b_row = _four(args)
        a, a_row, a_column, rows = _four(args + 32)
        depth, ground_at, marks, marks_row = _four(args + 64)
        marks_word, word_bits, first, last = _four(args + 96)  # The terms that this call adds.
        ground, blank_row = spread(load_one(ground_at)), _zeros()
        if load_one(ground_at) != 0 and first == 0:
            for k in range(depth):
                blank_row = _add(blank_row, ground, load_strip(b + k * b_row))
        for i in range(rows):
            total = load_strip(c + i * c_row) if first else blank_row
            at, start = marks + i * marks_row, first
            while start < last:
                bits = v.load_32_bits(at) | v.load_32_bits(at + marks_word) << word_bits
                a_part, b_part = a + i * a_row + start * a_column, b + start * b_row
                while bits:
                    k = v.lowest_bit(bits)
                    ink = spread(load_one(a_part + k * a_column)) - ground
                    total = _add(total, ink, load_strip(b_part + k * b_row))
                    bits = bits & bits - 1
                at, start = at + 2 * marks_word, start + 2 * word_bits
            store_strip(c + i * c_row, total)

    return kernel


def mark() -> Kernel:
    """For up to 32 rows, one bit for each entry that is not the ground: by row, and by column."""

    def kernel(args: int, _: int) -> None:
        x, x_row, rows, width = _four(args)
        by_row, by_row_row, by_column, ground_at = _four(args + 32)
        ground = spread(load_one(ground_at))
        for j in range((width + LANES - 1) // LANES):
            flags, inside = spread(0.0), (1 << min(LANES, width - LANES * j)) - 1
            for i in range(rows):
                bits = v.differences(load(x + i * x_row + j * _VECTOR), ground) & inside
                v.store_16_bits(by_row + i * by_row_row + 2 * j, bits)
                flags = v.with_bit(flags, bits, i)
            store(by_column + j * _VECTOR, flags)

    return kernel


def transpose() -> Kernel:
    def kernel(args: int, _: int) -> None:
        target, target_row, source, source_row = _four(args)
        rows, columns = load_word(args + 32), load_word(args + 40)  # Of the source.
        for i in range(0, rows, LANES):
            for j in range(0, columns, LANES):
                to = target + j * target_row + 4 * i
                at = source + i * source_row + 4 * j
                if i + LANES <= rows and j + LANES <= columns:
                    v.transpose_block(to, target_row, at, source_row)
                    continue
                for m in range(min(LANES, rows - i)):
                    for n in range(min(LANES, columns - j)):
                        v.store_one(
                            to + n * target_row + 4 * m, load_one(at + m * source_row + 4 * n)
                        )

    return kernel


def reduce(largest: bool) -> Kernel:
    """Each row's largest entry, or its sum."""
    nothing = float("-inf") if largest else 0.0

    @inlined
    def both(x: Any, y: Any) -> Any:
        return where(y > x, y, x) if largest else x + y

    def kernel(args: int, _: int) -> None:
        target, target_row, x, x_row = _four(args)
        rows, width = load_word(args + 32), load_word(args + 40)
        for i in range(rows):
            total = spread(nothing)
            for j in range(0, width, LANES):
                is_inside = v.lane_numbers() < width - j
                total = both(total, where(is_inside, load(x + i * x_row + 4 * j), spread(nothing)))
            total = both(total, v.rotated(total, 8))
            total = both(total, v.rotated(total, 4))
            total = both(total, v.rotated(total, 2))
            store(target + i * target_row, both(total, v.rotated(total, 1)))

    return kernel


def fetch(dtype: str, size: int) -> Kernel:
    """Copy a step's rows in from a tensor, as floats. `picks` may say which rows they are."""
    read, read_one = v.reader(dtype, LANES), v.reader(dtype, 1)

    def kernel(args: int, step: int) -> None:
        target, target_row, slot, picks_slot = _four(args)
        first = load_word(args + 32)
        rows = load_word(args + 40)
        width = load_word(args + 48)
        source, source_step, source_row, _ = _four(slot)
        for i in range(first, first + rows):
            to = target + (i - first) * target_row
            at = source + step * source_step + i * source_row
            if picks_slot:
                picks, picks_step, _, steps = _four(picks_slot)
                at = source + load_word(picks + step * picks_step + 8 * i) * source_row
                ahead = load_word(picks + min(step + 1, steps - 1) * picks_step + 8 * i)
                for offset in range(0, min(width * size, 1024), 64):
                    v.prefetch(source + ahead * source_row + offset)
            for j in range(width // LANES):
                store(to + j * _VECTOR, read(at + j * LANES * size))
            for j in range(width - width % LANES, width):
                v.store_one(to + 4 * j, read_one(at + j * size))

    return kernel


def deliver() -> Kernel:
    """Copy a step's rows out to a tensor."""

    def kernel(args: int, step: int) -> None:
        source, source_row, slot, first = _four(args)
        rows, width = load_word(args + 32), load_word(args + 40)
        target, target_step, target_row, _ = _four(slot)
        for i in range(rows):
            to = target + step * target_step + (first + i) * target_row
            for j in range(width):
                v.store_one(to + 4 * j, load_one(source + i * source_row + 4 * j))

    return kernel


def loop() -> Kernel:
    """One thread's part in many steps. A step is a few phases, and a phase has a task a thread.

    A thread does its own task, then any that no other has begun, so one that the system has
    paused holds the others up only if it is in the middle of a task.
    """

    def kernel(args: int, thread: int) -> None:
        steps, phases, tasks, bounds = _four(args)
        counters, call_bytes, offer_core, _ = _four(args + 32)
        for turn in range(steps * phases):
            step, phase = turn // phases, turn % phases
            for n in range(tasks):
                task = (thread + n) % tasks
                begun = counters + 256 * task  # Each has a cache line of its own.
                if v.peek(begun) == turn and v.claim(begun, turn):
                    place = bounds + 8 * (phase * tasks + task)
                    call, end = load_word(place), load_word(place + 8)
                    while call < end:
                        v.call(load_word(call), call + 8, step)
                        call += call_bytes
                    v.publish(begun + 128, turn + 1)
            for task in range(tasks):
                spins = 0
                while v.peek(counters + 256 * task + 128) <= turn:
                    if (spins := spins + 1) > _SPINS:
                        v.call(offer_core, 0, 0)

    return kernel
