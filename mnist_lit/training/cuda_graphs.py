"""Replay a run of updates as one CUDA graph: launching a small kernel takes longer than it runs."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Updates = Callable[[Tensor, Tensor, Sequence[Tensor]], Tensor]


class Graphed:
    """Call `updates(images, labels, rates)` through one graph for each number of steps.

    An ordinary step has always run first, so the optimizer's state and the kernels exist.
    """

    def __init__(self, updates: Updates, generator: torch.Generator | None) -> None:
        self.updates, self.generator = updates, generator
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def __call__(self, images: Tensor, labels: Tensor, rates: list[float]) -> Tensor:
        inputs = [images, labels, torch.tensor(rates, pin_memory=True)]
        if len(rates) not in self.graphs:
            self.graphs[len(rates)] = self._capture(
                [t.to(images.device, copy=True) for t in inputs]
            )
        graph, slots, logits = self.graphs[len(rates)]
        for slot, tensor in zip(slots, inputs, strict=True):
            slot.copy_(tensor, non_blocking=True)
        graph.replay()
        return logits.clone()

    def _capture(self, slots: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        graph = torch.cuda.CUDAGraph()
        if self.generator is not None:
            graph.register_generator_state(self.generator)
        with torch.cuda.graph(graph, self.pool, self.stream):
            logits = self.updates(slots[0], slots[1], slots[2].unbind())
        return graph, slots, logits
