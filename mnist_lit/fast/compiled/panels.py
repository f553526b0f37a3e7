"""Weights in the order that the products read them, and each thread's share of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from mnist_lit.fast.compiled.program import (
    LANES,
    Matrix,
    Program,
    aligned_zeros,
    in_whole_vectors,
)

PANEL = 4 * LANES


@dataclass(frozen=True)
class Tile:
    """Some rows of one panel of columns."""

    row: int
    rows: int
    column: int
    columns: int


class Panels:
    """A tensor (out, in), or a bias (out,), transposed and cut into panels of 64 outputs.

    A product then reads a panel from end to end, and can pass over the row of a blank pixel.
    """

    def __init__(self, like: Tensor) -> None:
        self.outputs, self.inputs = len(like), like[0].numel()
        self.width = min(PANEL, in_whole_vectors(self.outputs))
        self._memory = aligned_zeros(-(-self.outputs // PANEL) * self.inputs * self.width)

    def panel(self, column: int) -> Matrix:
        """The panel (inputs, width) that holds an output, from that output on."""
        panel, offset = divmod(column, PANEL)
        start = panel * self.inputs * self.width + offset
        return Matrix(self._memory.ctypes.data + 4 * start, 4 * self.width)

    def copy(self, program: Program, tensor: Tensor, inwards: bool) -> None:
        """Have a program fill the panels from the tensor, or the tensor from the panels."""
        theirs = Matrix(tensor.data_ptr(), 4 * self.inputs)
        for task, tile in shares(self.inputs, self.outputs, program.tasks):
            panel = self.panel(tile.column).at(tile.row)
            part = theirs.at(tile.column, tile.row)
            arguments = (
                (*panel, *part, tile.columns, tile.rows)
                if inwards
                else (*part, *panel, tile.rows, tile.columns)
            )
            program.call(task, "kernel = kernels.transpose()", *arguments)


def shares(rows: int, columns: int, tasks: int) -> Iterator[tuple[int, Tile]]:
    """Deal a matrix out evenly, panel by panel, so that a panel stays in one core's cache."""
    total, done = rows * in_whole_vectors(columns), 0
    for column, width in pieces(columns, PANEL):
        padded = in_whole_vectors(width)
        ends = [
            min(rows, max(0, -((done - total * task // tasks) // padded)))
            for task in range(tasks + 1)
        ]
        for task in range(tasks):
            if ends[task + 1] > ends[task]:
                yield task, Tile(ends[task], ends[task + 1] - ends[task], column, width)
        done += rows * padded


def pieces(length: int, longest: int) -> Sequence[tuple[int, int]]:
    """The start and the length of each piece."""
    return [(start, min(longest, length - start)) for start in range(0, length, longest)]
