"""Loss and accuracy over samples, with torchmetrics updated once for many batches."""

import torch
from torch import Tensor
from torchmetrics import Metric

from mnist_lit.core.errors import UserError
from mnist_lit.formats.labels import is_uneven

_MOST_WAITING_LOGITS = 2**20


class _Counts(Metric):
    """The summed loss, and for each class its samples and its right answers."""

    loss: Tensor
    counts: Tensor  # (2, classes)

    def __init__(self) -> None:
        super().__init__()
        self.add_state("loss", torch.zeros(()), "sum")
        self.add_state("counts", torch.zeros((), dtype=torch.int64), "sum")

    def update(self, logits: Tensor, labels: Tensor) -> None:
        # The CPU reduces several times faster along the long axis.
        classes = logits.shape[1]
        by_class = logits.T.contiguous() if classes < len(logits) else logits.T
        self.loss = self.loss + (by_class.logsumexp(0) - by_class.gather(0, labels[None])).sum()
        tallies = torch.stack([torch.ones_like(labels), logits.argmax(1) == labels])
        self.counts = self.counts + tallies.new_zeros(2, classes).index_add_(1, labels, tallies)

    def compute(self) -> tuple[Tensor, Tensor]:
        return self.loss, self.counts


class Tally:
    def __init__(self) -> None:
        self.sums = _Counts()
        self.reset(self.sums.device)

    def reset(self, device: torch.device) -> None:
        self.sums.to(device).reset()
        self._waiting: list[tuple[Tensor, Tensor]] = []
        self._waiting_logits = 0

    def add(self, logits: Tensor, labels: Tensor) -> None:
        """Count logits (N, classes) against labels (N,)."""
        self._waiting.append((logits, labels))
        self._waiting_logits += logits.numel()
        if self._waiting_logits > _MOST_WAITING_LOGITS:
            self._update()

    def result(self) -> dict[str, float]:
        """Over all processes: loss, accuracy and, for uneven classes, balanced accuracy."""
        self._update()
        if not self.sums.update_called:
            return {}
        loss, counts = self.sums.compute()
        totals, right = counts.cpu()
        total = max(1, int(totals.sum()))
        figures = {"loss": float(loss) / total, "accuracy": int(right.sum()) / total}
        if totals.any() and is_uneven(totals.tolist()):
            figures["balanced_accuracy"] = float((right / totals).nanmean())
        return figures

    def _update(self) -> None:
        if self._waiting:
            logits = torch.cat([logits.float() for logits, _ in self._waiting])
            labels = torch.cat([labels for _, labels in self._waiting])
            if (
                labels.is_cpu
                and labels.numel()
                and (highest := int(labels.max())) >= logits.shape[1]
            ):
                raise UserError(
                    f"there is a label {highest}, so give the model num_classes={highest + 1}."
                )
            self.sums.update(logits, labels)
        self._waiting, self._waiting_logits = [], 0
