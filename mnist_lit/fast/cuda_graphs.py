"""Replay a run of steps as one CUDA graph: launching a small kernel takes longer than it runs."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mnist_lit.fast.engine import Eager, Steps
from mnist_lit.optim._optimizers import FusedOptimizer


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    logits: Tensor


class Graphs(Eager):
    """An eager step has always run first, so the optimizer's state and the kernels exist."""

    name = "CUDA graph"

    def __init__(self, model: Any, optimizer: FusedOptimizer) -> None:
        super().__init__(model, optimizer)
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.recordings: dict[Hashable, _Recording] = {}

    def how_many(self, most: int) -> int:
        return 1 << min(most, 32).bit_length() - 1  # Powers of two need only six graphs.

    def run(self, steps: Steps) -> Tensor:
        images, labels = self.batches(steps)
        rates = torch.tensor(steps.rates, dtype=torch.float32, pin_memory=True)
        inputs = [images, labels, rates, *steps.noise]
        if images.shape not in self.recordings:
            copies = [tensor.to(images.device, copy=True) for tensor in inputs]
            self.recordings[images.shape] = self._record(copies)
        recording = self.recordings[images.shape]
        for slot, tensor in zip(recording.inputs, inputs, strict=True):
            slot.copy_(tensor, non_blocking=True)
        recording.graph.replay()
        return recording.logits.clone()

    def _record(self, inputs: list[Tensor]) -> _Recording:
        graph, (images, labels, rates, *noise) = torch.cuda.CUDAGraph(), inputs
        with torch.cuda.graph(graph, self.pool, self.stream):
            logits = self.updates(images, labels, rates.unbind(), *noise)
        return _Recording(graph, inputs, logits)
