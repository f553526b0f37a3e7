"""Random streams that depend only on the run's seed and a place in the run.

Nothing carries over from one step to the next, so a resumed run needs no saved random state.
"""

import numpy as np
import torch
from torch import Tensor

SHUFFLE, AUGMENT, DROPOUT, GLOBAL = range(4)


def mixed(seed: int, stream: int, *place: int) -> int:
    return int(np.random.SeedSequence([seed, stream, *place]).generate_state(1, np.uint64)[0])


def dropout_noise(seed: int, first_step: int, steps: int, rows: int, units: int) -> Tensor:
    """(steps, rows, units) int16. A row's noise does not depend on how many are drawn."""
    source, draws = np.random.PCG64([seed, DROPOUT]), -(-units // 4)  # One draw serves four units.
    source.advance(first_step << 48)
    noise = np.empty((steps, rows * draws), np.uint64)
    for step in range(steps):
        noise[step] = source.random_raw(rows * draws)
        source.advance((1 << 48) - rows * draws)
    return torch.from_numpy(noise.view(np.int16).reshape(steps, rows, 4 * draws))[..., :units]
