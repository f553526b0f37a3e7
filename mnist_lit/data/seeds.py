"""Random streams that depend only on the run's seed and a place in the run.

Nothing carries over from one step to the next, so a resumed run needs no saved random state.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mnist_lit.layers.dropout import Dropout

SHUFFLE, AUGMENT, DROPOUT, GLOBAL, COMPOSE = range(5)


def mixed(seed: int, stream: int, *place: int) -> int:
    return int(np.random.SeedSequence([seed, stream, *place]).generate_state(1, np.uint64)[0])


def dropout_layers(model: Any) -> list[Dropout]:
    return [layer for layer in model.network.children() if isinstance(layer, Dropout)]


def dropout_noise(model: Any, steps: int, size: int) -> list[Tensor]:
    """For a module's next steps, each dropout layer's noise (steps, size, width)."""
    if not (widths := [layer.width for layer in dropout_layers(model)]):
        return []
    # Drawn for the global batch, so that a sample's noise is the same whichever process has it.
    processes = model._trainer.world_size if model._trainer else 1
    noise = _noise(model.seed or 0, model.global_step, steps, size * processes, sum(widths))
    mine = noise[:, model.global_rank :: processes]
    # On Apple's GPUs, an asynchronous copy can outlive the memory that it reads.
    return list(mine.to(model.device, non_blocking=model.device.type == "cuda").split(widths, 2))


def set_dropout_noise(model: Any, noise: Sequence[Tensor]) -> None:
    """With no noise, the layers draw their own."""
    for n, layer in enumerate(dropout_layers(model)):
        layer.noise = noise[n] if noise else None


def _noise(seed: int, first_step: int, steps: int, rows: int, units: int) -> Tensor:
    """(steps, rows, units) int16. A row's noise does not depend on how many are drawn."""
    source, draws = np.random.PCG64([seed, DROPOUT]), -(-units // 4)  # One draw serves four units.
    source.advance(first_step << 48)
    noise = np.empty((steps, rows * draws), np.uint64)
    for step in range(steps):
        noise[step] = source.random_raw(rows * draws)
        source.advance((1 << 48) - rows * draws)
    return torch.from_numpy(noise.view(np.int16).reshape(steps, rows, 4 * draws))[..., :units]
