"""Write the source of one loop for a whole expression of pointwise operations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

# PyTorch's names, and how each is written on the vectors of lanes.py.
EXPRESSIONS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "rsub": "{1} - {0}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "{0} * -1.0",
    "reciprocal": "spread(1.0) / {0}",
    "abs": "magnitude({0})",
    "sign": "({0} > 0.0) - ({0} < 0.0)",
    "relu": "where({0} < 0.0, spread(0.0), {0})",
    "where": "where({0}, {1}, {2})",
    **{name: f"{name}({{0}})" for name in ("sqrt", "exp", "log", "erf")},
    **{
        n: f"{{0}} {sign} {{1}}"
        for n, sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "=="))
    },
}


@dataclass(frozen=True, eq=False)
class Node:
    """A value of the step."""

    op: str
    operands: tuple["Node", ...] = ()
    width: int = 1  # Numbers in a row. A single one stands for a whole row of them.
    by_row: bool = False  # It has a row for each row of the batch.
    key: Any = None  # A constant's value, or which input or parameter it is.
    example: Tensor | None = None  # Its value when it was traced.


def fused(results: Sequence[Node], is_stored: Callable[[Node], bool]) -> tuple[str, list[Node]]:
    """A kernel that computes `results`, and the nodes that it reads from memory.

    Its arguments are the rows, the width, and a matrix for each result and each node read.
    """
    names: dict[Node, str] = {}
    read: list[Node] = []
    lines: list[str] = []

    def name_of(node: Node) -> str:
        if node not in names:
            if node.op in EXPRESSIONS and not is_stored(node):
                expression = EXPRESSIONS[node.op].format(*map(name_of, node.operands))
            else:
                n = len(results) + len(read)
                expression = f"load(row{n} + j)" if node.width > 1 else f"one{n}"
                read.append(node)
            names[node] = f"v{len(names)}"
            lines.append(f"{names[node]} = {expression}")
        return names[node]

    stores = [f"store(row{n} + j, {name_of(node)})" for n, node in enumerate(results)]
    count = len(results) + len(read)
    singles = [n for n, node in enumerate(read, len(results)) if node.width == 1]
    source = [
        "def kernel(args, step):",
        "  rows, width = load_word(args), load_word(args + 8)",
        *(
            f"  at{n}, by{n} = load_word(args + {16 * n + 16}), load_word(args + {16 * n + 24})"
            for n in range(count)
        ),
        "  for i in range(rows):",
        *(f"    row{n} = at{n} + i * by{n}" for n in range(count)),
        *(f"    one{n} = spread(load_one(row{n}))" for n in singles),
        "    for j in range(0, 4 * width, 4 * LANES):",
        *(f"      {line}" for line in lines + stores),
    ]
    return "\n".join(source), read
