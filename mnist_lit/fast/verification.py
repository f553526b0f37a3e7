"""Hold an engine's step to the eager step, before the engine trains anything."""

import torch
from torch import Tensor

from mnist_lit.fast.engine import Eager, Steps

# Of each tensor's change. Rounding gives a millionth, and a thousandth where AdamW magnifies it.
_TOLERANCE = 0.02


def verify(engine: Eager, eager: Eager, step: Steps) -> None:
    """Raise if they differ. The weights and the optimizer's state are left as they were."""
    model, optimizer = eager.model, eager.optimizer
    optimizer.updater(list(model.parameters()))  # This creates its state.
    state = [value for own in optimizer.state.values() for value in own.values()]
    tensors = [tensor.detach() for tensor in (*model.parameters(), *model.buffers(), *state)]
    before = [tensor.clone() for tensor in tensors]

    def changes(candidate: Eager) -> list[Tensor]:
        try:
            with candidate.running():
                logits = candidate.run(step)
            return [logits, *(now - old for now, old in zip(tensors, before, strict=True))]
        finally:
            torch._foreach_copy_(tensors, before)

    engine.prepare(step.batches)
    expected = changes(eager)
    for wanted, found, old in zip(expected, changes(engine), [expected[0], *before], strict=True):
        error, change, size = (float(t.float().norm()) for t in (found - wanted, wanted, old))
        # A step that diverges is the run's fault, and is reported as that.
        if not error <= _TOLERANCE * change + 1e-6 * size + 1e-9 and change < float("inf"):
            raise ArithmeticError("its first step differs from the eager one")
