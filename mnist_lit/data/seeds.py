"""Random streams that depend only on the run's seed and a place in the run.

Nothing carries over from one epoch to the next, so a resumed run needs no saved random state.
"""

import numpy as np
import torch

SHUFFLE, AUGMENT, DROPOUT = range(3)


def reseed(generator: torch.Generator, seed: int, stream: int, *place: int) -> torch.Generator:
    mixed = np.random.SeedSequence([seed, stream, *place]).generate_state(1, np.uint64)
    return generator.manual_seed(int(mixed[0]))
