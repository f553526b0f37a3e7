"""Loss and accuracy over rows, with torchmetrics updated once for many batches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchmetrics import MeanMetric
from torchmetrics.classification import MulticlassAccuracy

_MOST_WAITING_LOGITS = 2**20


class Tally(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.loss = MeanMetric(nan_strategy="disable")  # A NaN must show, not be dropped.
        self.accuracy = MulticlassAccuracy(average="micro", validate_args=False)
        self.reset()

    def reset(self) -> None:
        self.loss.reset()
        self.accuracy.reset()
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
        return float(self.loss.compute()), float(self.accuracy.compute())

    def _update(self) -> None:
        if self._waiting_logits:
            logits = torch.cat([logits.float() for logits, _ in self._waiting])
            labels = torch.cat([labels for _, labels in self._waiting])
            # Classes first: the CPU's softmax is several times faster along the long axis.
            by_class = logits.t().contiguous()[None]  # (1, classes, N)
            self.loss.update(F.cross_entropy(by_class, labels[None], reduction="none")[0])
            self.accuracy.update(logits.argmax(1), labels)
        self._waiting, self._waiting_logits = [], 0
