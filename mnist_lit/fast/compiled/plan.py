"""Turn a traced step into calls of kernels, shared out over threads.

A step has four phases. Threads share the first and the third by rows of the batch, and the other
two by panels of weights. Every sum has one owner, so the bits do not depend on the threads.

1. Fetch and scale the images.    2. The first layer's product.
3. The rest of the forward pass, and the backward pass.    4. Each weight's gradient and update.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnist_lit.fast.compiled import machine
from mnist_lit.fast.compiled.panels import PANEL, Panels, Tile, pieces, shares
from mnist_lit.fast.compiled.pointwise import EXPRESSIONS, Node, fused
from mnist_lit.fast.compiled.program import LANES, Matrix, Program, in_whole_vectors
from mnist_lit.formats.image_set import Array

_DEPTH = 256  # Terms of a sum in one call, so that the strip that they read stays in the cache.
_MARKED_WORDS = 4  # The same for a sparse product, in words of marks. It reads them in pairs.
_UPDATED_ROWS = 96  # Of a panel at a time, so that their gradient never leaves the cache.
_PICKED = ("pixels", "labels")  # Inputs that hold the whole split.


@dataclass(frozen=True)
class _Operand:
    """The left side of a product."""

    address: int
    row: int  # Bytes to the next row,
    column: int  # and to the next term of a sum.
    depth: int
    marks: tuple[int, int, int, int] | None = None  # Address, row bytes, word bytes, bits a word.


class Plan:
    def __init__(
        self, rows: int, tasks: int, weights: Sequence[Sequence[Panels]], is_sparse: bool
    ) -> None:
        """`weights` holds each parameter's panels, and those of the optimizer's memory."""
        self.program = Program(tasks)
        self.rows = rows
        self.weights = weights
        self.is_sparse = is_sparse
        self.slots: dict[str, Array] = {}  # Each tensor's address, step bytes, row bytes and steps.
        self._stored: dict[Node, Matrix] = {}
        self._images: Node | None = None
        self._marks: tuple[tuple[int, int, int, int], ...] = ()  # By row, and by column.
        # Each task has whole chunks of the batch, and the marks of a chunk fit in 32 bits.
        chunks = -(-rows // (32 * tasks))
        self._chunk = -(-rows // (tasks * chunks))
        self._bands = pieces(rows, self._chunk * chunks)
        longest = max(_UPDATED_ROWS, *(in_whole_vectors(panels[0].outputs) for panels in weights))
        self._scratch = [self.program.matrix(longest, PANEL) for _ in range(tasks)]

    def lay_out(
        self,
        logits: Node,
        gradients: Sequence[tuple[Node, Node]],
        rule: Sequence[Node],
        step_values: int,
    ) -> None:
        """A gradient is dZᵀ A, given as dZ and A. `rule` takes `step_values` numbers."""
        program = self.program
        step_facts = program.matrix(1, step_values)
        program.call(
            0,
            _fetch("float32", 4),
            *step_facts.at(0),
            self._slot("step_values"),
            0,
            0,
            1,
            step_values,
        )
        z = self._store(logits)
        for task, (row, rows) in enumerate(self._bands):
            program.call(
                task,
                "kernel = kernels.deliver()",
                *z.at(row),
                self._slot("logits"),
                row,
                rows,
                logits.width,
            )
        for pair in reversed(gradients):
            for node in pair:
                self._store(node)

        program.next_phase()
        source, read = fused(rule, lambda _: False)
        constants = {node: program.constant(node.key) for node in read if node.op == "constant"}
        for (dz, a), kept in zip(gradients, self.weights, strict=True):
            x = self._stored[a]
            marks = self._marks[1] if a is self._images and self._marks else None
            a_transposed = _Operand(x.address, 4 * a.by_row, x.row, self.rows, marks)
            for task, share in shares(kept[0].inputs, kept[0].outputs, program.tasks):
                for start, rows in pieces(share.rows, _UPDATED_ROWS):
                    tile = Tile(share.row + start, rows, share.column, share.columns)
                    dw = self._scratch[task]
                    self._multiply(
                        task, dw, a_transposed, Matrix(*self._stored[dz].at(0, tile.column)), tile
                    )
                    places = {
                        ("kept", n): panels.panel(tile.column).at(tile.row)
                        for n, panels in enumerate(kept)
                    }
                    results = [word for place in places.values() for word in place]
                    places["gradient", 0] = dw.at(0)
                    places |= {
                        ("step value", n): (step_facts.address + 4 * n, 0)
                        for n in range(step_values)
                    }
                    operands = [
                        w
                        for node in read
                        for w in (constants[node].at(0) if node in constants else places[node.key])
                    ]
                    program.call(task, source, rows, tile.columns, *results, *operands)
        self._stored, self._images = {}, None  # The nodes hold the tensors of the trace.

    def _store(self, node: Node) -> Matrix:
        """Have a value computed, after all that it depends on, and return where it then is."""
        if node not in self._stored:
            if node.op == "constant":
                self._stored[node] = self.program.constant(node.key)
            elif node.op == "parameter" and self.weights[node.key][0].inputs == 1:
                self._stored[node] = Matrix(self.weights[node.key][0].panel(0).address, 0)
            else:
                steps = {"input": self._fetch, "forward": self._forward, "backward": self._backward}
                steps |= dict.fromkeys(("sum", "amax"), self._reduce) | dict.fromkeys(
                    EXPRESSIONS, self._pointwise
                )
                if node.op not in steps:
                    raise NotImplementedError(node.op)
                steps[node.op](node, result := self.program.matrix(self.rows, node.width))
                self._stored[node] = result
        return self._stored[node]

    def _slot(self, name: str) -> int:
        return self.slots.setdefault(name, np.zeros(4, np.int64)).ctypes.data

    def _fetch(self, node: Node, result: Matrix) -> None:
        assert node.example is not None
        kernel = _fetch(str(node.example.dtype).removeprefix("torch."), node.example.element_size())
        picks = self._slot("picks") if node.key in _PICKED else 0
        for task, (row, rows) in enumerate(self._bands):
            self.program.call(
                task, kernel, *result.at(row), self._slot(node.key), picks, row, rows, node.width
            )

    def _pointwise(self, node: Node, result: Matrix) -> None:
        source, read = fused([node], self._stored.__contains__)
        matrices = [result, *map(self._store, read)]
        for task, (row, rows) in enumerate(self._bands):
            self.program.call(
                task, source, rows, node.width, *(w for m in matrices for w in m.at(row))
            )

    def _reduce(self, node: Node, result: Matrix) -> None:
        x, kernel = self._store(node.operands[0]), f"kernel = kernels.reduce({node.op == 'amax'})"
        for task, (row, rows) in enumerate(self._bands):
            self.program.call(
                task, kernel, *result.at(row), *x.at(row), rows, node.operands[0].width
            )

    def _forward(self, node: Node, result: Matrix) -> None:
        """Z = A Wᵀ."""
        a, weights = node.operands[0], self.weights[node.operands[1].key][0]
        x = self._store(a)
        tiles = [
            (task, Tile(*band, *panel))
            for task, band in enumerate(self._bands)
            for panel in pieces(node.width, PANEL)
        ]
        if is_first := self._images is None:
            self._images, tiles = a, list(shares(self.rows, node.width, self.program.tasks))
            # With few outputs, passing over a pixel saves nothing.
            if self.is_sparse and node.width > 2 * LANES:
                self._mark(a, x)
            self.program.next_phase()
        operand = _Operand(
            x.address, x.row, 4, a.width, self._marks[0] if is_first and self._marks else None
        )
        for task, tile in tiles:
            self._multiply(
                task,
                Matrix(*result.at(tile.row, tile.column)),
                operand,
                weights.panel(tile.column),
                tile,
            )
        if is_first:
            self.program.next_phase()

    def _backward(self, node: Node, result: Matrix) -> None:
        """dA = dZ W. Each task turns the panels round for itself, a strip of inputs at a time."""
        dz, weights = self._store(node.operands[0]), self.weights[node.operands[1].key][0]
        operand = _Operand(dz.address, dz.row, 4, weights.outputs)
        for task, (row, rows) in enumerate(self._bands):
            strip = self._scratch[task]
            for column, columns in pieces(weights.inputs, PANEL):
                for output, outputs in pieces(weights.outputs, PANEL):
                    source = weights.panel(output).at(column)
                    self.program.call(
                        task,
                        "kernel = kernels.transpose()",
                        *strip.at(output),
                        *source,
                        columns,
                        in_whole_vectors(outputs),
                    )
                self._multiply(
                    task,
                    Matrix(*result.at(row, column)),
                    operand,
                    strip,
                    Tile(row, rows, column, columns),
                )

    def _mark(self, images: Node, x: Matrix) -> None:
        """Note where the images differ from their ground. The trace was of blank ones."""
        assert images.example is not None
        program, words = self.program, -(-self.rows // self._chunk)
        self._background = program.constant(float(images.example.flatten()[0])).address
        by_row = program.matrix(self.rows, images.width // 32 + 2)
        by_column = program.matrix(words + 1, images.width)
        self._marks = (*by_row.at(0), 4, 32), (by_column.address, 4, by_column.row, self._chunk)
        for task, (first, count) in enumerate(self._bands):
            for start, rows in pieces(count, self._chunk):
                row = first + start
                marks = *by_row.at(row), by_column.at(row // self._chunk)[0]
                program.call(
                    task,
                    "kernel = kernels.mark()",
                    *x.at(row),
                    rows,
                    images.width,
                    *marks,
                    self._background,
                )

    def _multiply(self, task: int, c: Matrix, a: _Operand, b: Matrix, tile: Tile) -> None:
        """C = A B for one tile. `c` and `b` start at its corner and at its columns."""
        first = a.address + tile.row * a.row
        if a.marks:
            kernel = f"kernel = kernels.sparse_product({in_whole_vectors(tile.columns) // LANES})"
            address, marks_row, word, bits = a.marks
            whole = first, a.row, a.column, tile.rows, a.depth, self._background
            for start, depth in pieces(a.depth, _MARKED_WORDS * bits):
                marks = address + tile.row * marks_row + start // bits * word, marks_row, word, bits
                self.program.call(
                    task, kernel, *c.at(0), *b.at(0), *whole, *marks, start, start + depth
                )
            return
        for start, depth in pieces(a.depth, _DEPTH):
            for column, columns in pieces(
                tile.columns, PANEL if machine.has_wide_registers() else LANES
            ):
                kernel = f"kernel = kernels.product({in_whole_vectors(columns) // LANES})"
                left = first + start * a.column, a.row, a.column
                self.program.call(
                    task,
                    kernel,
                    *c.at(0, column),
                    *b.at(start, column),
                    *left,
                    tile.rows,
                    depth,
                    start,
                )


def _fetch(dtype: str, size: int) -> str:
    return f"kernel = kernels.fetch({dtype!r}, {size})"
