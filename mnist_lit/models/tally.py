"""Loss and accuracy over rows, with torchmetrics updated once for many batches."""

import torch
from torch import Tensor, nn
from torchmetrics import Metric

from mnist_lit.formats.labels import is_uneven

_MOST_WAITING_LOGITS = 2**20


class _Counts(Metric):
    """The summed loss, and for each class its rows and its right answers."""

    loss: Tensor
    counts: Tensor  # (2, classes)

    def __init__(self) -> None:
        super().__init__()
        self.add_state("loss", torch.zeros(()), "sum")
        self.add_state("counts", torch.zeros((), dtype=torch.int64), "sum")

    def update(self, logits: Tensor, labels: Tensor) -> None:
        # Classes first: the CPU reduces several times faster along the long axis.
        by_class, classes = logits.T.contiguous(), logits.shape[1]
        self.loss = self.loss - by_class.log_softmax(0).gather(0, labels[None]).sum()
        tallies = torch.stack([torch.ones_like(labels), logits.argmax(1) == labels])
        self.counts = self.counts + tallies.new_zeros(2, classes).index_add_(1, labels, tallies)

    def compute(self) -> tuple[Tensor, Tensor]:
        return self.loss, self.counts


class Tally(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.sums = _Counts()
        self.reset()

    def reset(self) -> None:
        self.sums.reset()
        self._waiting: list[tuple[Tensor, Tensor]] = []
        self._waiting_logits = 0

    def add(self, logits: Tensor, labels: Tensor) -> None:
        """Count logits (N, classes) against labels (N,)."""
        self._waiting.append((logits, labels))
        self._waiting_logits += logits.numel()
        if self._waiting_logits > _MOST_WAITING_LOGITS:
            self._update()

    def result(self) -> tuple[float, float]:
        """Mean cross-entropy and accuracy over the rows of all processes."""
        self._update()
        loss, counts = self.sums.compute()
        rows, right = counts.sum(1).tolist() if counts.ndim else (0, 0)
        return float(loss) / max(rows, 1), right / max(rows, 1)

    def balanced_accuracy(self) -> float | None:
        """The mean of the classes' recalls, if the classes are uneven."""
        rows, right = self.sums.compute()[1].cpu()
        return float((right / rows).nanmean()) if is_uneven(rows.tolist()) else None

    def _update(self) -> None:
        if self._waiting:
            logits = torch.cat([logits.float() for logits, _ in self._waiting])
            self.sums.update(logits, torch.cat([labels for _, labels in self._waiting]))
        self._waiting, self._waiting_logits = [], 0
