"""Dropout masks that repeat from a seed, on any number of processes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mnist_lit.data import seeds


class Dropout:
    def __init__(self, share: float, widths: Sequence[int]) -> None:
        self.share, self.widths = share, list(widths)
        self.generator: torch.Generator | None = None
        self.rank, self.processes = 0, 1

    def start(self, device: torch.device, rank: int, processes: int) -> None:
        self.generator = torch.Generator(device) if self.share else None
        self.rank, self.processes = rank, processes

    def reseed(self, seed: int, step: int) -> None:
        if self.generator is not None:
            seeds.reseed(self.generator, seed, seeds.DROPOUT, step)

    def masks(self, x: Tensor) -> Sequence[Tensor]:
        """One mask (N, width) a hidden layer: 0 to drop a unit, 1 / (1 - share) to keep it."""
        if not self.share:
            return ()
        # Drawn for the global batch, so that a row's mask is the same whichever process has it.
        # Drawing costs more than the layers' products, so each 64-bit draw decides four units.
        units = sum(self.widths)
        draws = x.new_empty((x.shape[0] * self.processes, -(-units // 4)), dtype=torch.int64)
        noise = draws.random_(-(2**63), None, generator=self.generator).view(torch.int16)
        kept = noise[self.rank :: self.processes, :units] >= int(self.share * 2**16) - 2**15
        return kept.to(x.dtype).div_(1 - self.share).split_with_sizes(self.widths, dim=1)
