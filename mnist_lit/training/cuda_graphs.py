"""Replay a run of updates as one CUDA graph: launching a small kernel takes longer than it runs."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mnist_lit.training.optimizers import Rate

# From batches (steps, N, 1, H, W), labels (steps, N) and rates, to logits (steps, N, classes).
Updates = Callable[[Tensor, Tensor, Sequence[Rate]], Tensor]


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    logits: Tensor
    updates: Updates  # Keeps alive the tensors that the graph reads.


class Graphs:
    """An ordinary step has always run first, so the optimizer's state and the kernels exist."""

    def __init__(self, generator: torch.Generator | None) -> None:
        self.generator = generator
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.recordings: dict[Hashable, _Recording] = {}

    def replaying(self, updates: Updates, options: Hashable) -> Updates:
        """`updates`, through one graph for each number of steps and set of `options`."""

        def replay(images: Tensor, labels: Tensor, rates: Sequence[Rate]) -> Tensor:
            inputs = [images, labels, torch.tensor(rates, dtype=torch.float32, pin_memory=True)]
            if (key := (images.shape, options)) not in self.recordings:
                copies = [tensor.to(images.device, copy=True) for tensor in inputs]
                self.recordings[key] = self._record(updates, copies)
            recording = self.recordings[key]
            for slot, tensor in zip(recording.inputs, inputs, strict=True):
                slot.copy_(tensor, non_blocking=True)
            recording.graph.replay()
            return recording.logits.clone()

        return replay

    def _record(self, updates: Updates, inputs: list[Tensor]) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        if self.generator is not None:
            graph.register_generator_state(self.generator)
        with torch.cuda.graph(graph, self.pool, self.stream):
            logits = updates(inputs[0], inputs[1], inputs[2].unbind())
        return _Recording(graph, inputs, logits, updates)
