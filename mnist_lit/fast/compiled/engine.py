"""Trace the module's own step once, and run it as compiled code from then on."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from mnist_lit.core.cores import usable_cores
from mnist_lit.data import seeds
from mnist_lit.data.splits import Samples
from mnist_lit.fast.compiled import machine
from mnist_lit.fast.compiled.panels import Panels
from mnist_lit.fast.compiled.plan import Plan
from mnist_lit.fast.compiled.pointwise import Node
from mnist_lit.fast.compiled.program import Program
from mnist_lit.fast.compiled.thread_tuner import ThreadTuner
from mnist_lit.fast.compiled.trace import Trace
from mnist_lit.fast.engine import Eager, Steps
from mnist_lit.formats.image_set import to_unit
from mnist_lit.optim._optimizers import FusedOptimizer

# Work is counted in weights times rows.
_LEAST_WORK_A_THREAD, _MOST_WORK_A_CALL = 150_000, 2**31
_MOST_LOGITS_A_CALL = 2**20
_tracing = threading.Lock()  # PyTorch keeps some of a trace's state for the whole process.


class Compiled(Eager):
    name = "compiled"
    is_exact = False

    @staticmethod
    def suits(model: Any) -> bool:
        """Whether to try a trace, which raises NotImplementedError for what the engine lacks."""
        is_dense = all(p.is_cpu and p.ndim <= 2 and p.is_contiguous() for p in model.parameters())
        is_float32 = model.trainer.precision == "32-true" and model.dtype == torch.float32
        return is_dense and is_float32 and not list(model.network.buffers())

    def __init__(self, model: Any, optimizer: FusedOptimizer, split: Samples) -> None:
        super().__init__(model, optimizer)
        self._parameters: list[Tensor] = list(model.parameters())
        self._weights = [[Panels(tensor) for tensor in tensors] for tensors in self._tensors()]
        self._size = sum(parameter.numel() for parameter in self._parameters)
        self._threads = min(torch.get_num_threads(), usable_cores())
        self._helpers = ThreadPoolExecutor(max(1, self._threads - 1))
        self._tuner = ThreadTuner()
        self._plans: dict[int, Plan] = {}
        self._copies: tuple[list[int], list[Program]] = [], []
        # Passing over a blank pixel pays where few hold ink, and sooner with narrow registers.
        sample = split.sample(values=2**17).gather()[0]
        self._background = int(sample.median() > 0.5)
        ink = float((sample != self._background).float().mean())
        self._is_sparse = ink < (0.3 if machine.has_wide_registers() else 0.6)

    def how_many(self, most: int) -> int:
        rows = max(self._plans)
        longest = min(_MOST_WORK_A_CALL // self._size, _MOST_LOGITS_A_CALL // self._classes) // rows
        steps = max(1, min(most, longest))
        return self._tuner.shortened(steps) if self._plans[rows].program.tasks > 1 else steps

    @contextmanager
    def running(self) -> Iterator[None]:
        """The panels are filled from the tensors, and written back into the tensors' own memory."""
        pairs = [
            pair
            for kept, tensors in zip(self._weights, self._tensors(), strict=True)
            for pair in zip(kept, tensors, strict=True)
        ]
        if (addresses := [tensor.data_ptr() for _, tensor in pairs]) != self._copies[0]:
            self._copies = addresses, [Program(self._tasks(self._size // 2)) for _ in range(2)]
            for panels, tensor in pairs:
                assert tensor.is_contiguous() and tensor.dtype == torch.float32
                assert tensor.numel() == panels.inputs * panels.outputs
                for program, inwards in zip(self._copies[1], (True, False), strict=True):
                    panels.copy(program, tensor, inwards)
        self._copies[1][0].run(1, self._helpers)
        try:
            yield
        finally:
            self._copies[1][1].run(1, self._helpers)

    def close(self) -> None:
        self._helpers.shutdown()

    def prepare(self, batch: Samples) -> None:
        self._plan(batch, len(batch))

    def run(self, steps: Steps) -> Tensor:
        count, batches = len(steps.rates), steps.batches
        plan = self._plan(batches, rows := len(batches) // count)
        step_values = torch.tensor(self.optimizer.advance(steps.rates), dtype=torch.float32)
        tensors = {  # Each is (steps, rows, …).
            "pixels": batches.pixels.contiguous()[None],
            "labels": batches.labels[None],
            "picks": batches.indices.contiguous().view(count, rows),
            "step_values": step_values[:, None],
            "logits": torch.empty(count, rows, self._classes, dtype=torch.float32),
            **{f"noise {n}": noise for n, noise in enumerate(steps.noise)},
        }
        for name, slot in plan.slots.items():
            tensor = tensors[name]
            slot[:] = (
                tensor.data_ptr(),
                *(n * tensor.element_size() for n in tensor.stride()[:2]),
                count,
            )
        start = time.perf_counter()
        plan.program.run(count, self._helpers if self._tuner.has_helpers else None)
        if rows == max(self._plans):  # An epoch's last batch may be shorter.
            self._tuner.took(time.perf_counter() - start, count)
        return tensors["logits"]

    def _tensors(self) -> list[tuple[Tensor, ...]]:
        return list(zip(self._parameters, *self.optimizer.buffers(self._parameters), strict=True))

    def _tasks(self, work: int) -> int:
        return max(1, min(self._threads, work // _LEAST_WORK_A_THREAD))

    def _plan(self, batches: Samples, rows: int) -> Plan:
        if rows not in self._plans:
            with _tracing:
                logits, gradients = self._traced_step(batches, rows)
                rule, step_values = self._traced_rule()
            plan = Plan(rows, self._tasks(rows * self._size), self._weights, self._is_sparse)
            plan.lay_out(logits, gradients, rule, step_values)
            self._plans[rows], self._classes = plan, logits.width
        return self._plans[rows]

    def _traced_step(self, batches: Samples, rows: int) -> tuple[Node, list[tuple[Node, Node]]]:
        trace, blank = Trace(), batches.scale[self._background]
        pixels = trace.given(
            torch.full((rows, *batches.pixels.shape[1:]), blank).to(batches.pixels.dtype),
            "input",
            "pixels",
        )
        labels = trace.given(torch.zeros(rows, dtype=torch.int64), "input", "labels")
        noise = [
            trace.given(part[0].clone(), "input", f"noise {n}")
            for n, part in enumerate(seeds.dropout_noise(self.model, 1, rows))
        ]
        for n, parameter in enumerate(self._parameters):
            trace.given(parameter, "parameter", n)
        with trace:
            logits, gradients = self.gradients(to_unit(pixels, batches.scale), labels, noise)
        factors = []
        for view, parameter in zip(map(trace.view_of, gradients), self._parameters, strict=True):
            if view.node.op != "outer":
                raise NotImplementedError(view.node.op)
            dz, a = view.node.operands[:: -1 if view.is_transposed else 1]
            assert (dz.width, a.width) == (len(parameter), parameter[0].numel())
            factors.append((dz, a))
        return trace.view_of(logits).node, factors

    def _traced_rule(self) -> tuple[list[Node], int]:
        trace, step_values = Trace(), self.optimizer.STEP_VALUES
        w, *memory = (
            trace.given(torch.ones(1, 2), "input", ("kept", n))
            for n in range(len(self._weights[0]))
        )
        dw = trace.given(torch.ones(1, 2), "input", ("gradient", 0))
        step = [
            trace.given(torch.ones(1, 1), "input", ("step value", n)) for n in range(step_values)
        ]
        with trace:
            results = self.optimizer.rule(w, dw, memory, step)
        return [trace.view_of(result).node for result in results], step_values
