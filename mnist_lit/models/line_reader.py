"""A network that reads a whole line, with no segmentation, trained by the CTC loss.

It gives a distribution over the symbols and a blank for each frame, a strip 4 pixels wide. A text's
probability is the sum over all the paths through the frames that spell it once repeats are merged
and blanks dropped (Graves et al. 2006).
"""

from collections.abc import Sequence
from typing import Unpack

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mnist_lit.core.errors import require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.data.batches import Batch
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.models.classifier import Classifier, ModelOptions, OptimizerName
from mnist_lit.pictures import FRAME_WIDTH, LINE_HEIGHT, MARKS


@spelled_out(Classifier)
class LineReader(Classifier):
    def __init__(
        self,
        channels: Sequence[int] = (16, 40, 64, 80, 128),
        optimizer: OptimizerName = "muon",
        **options: Unpack[ModelOptions],
    ) -> None:
        """Read numbers. As a classifier, it takes each image for a line of one character.

        Args:
            channels: Of the five convolutions, which leave one column of features for each frame.
            optimizer: sgd, adamw, or muon, which is AdamW with orthogonal steps for convolutions.
        """
        require(len(channels) == 5 and min(channels) > 0, "model.channels must be five widths.")
        super().__init__(optimizer=optimizer, **options)
        self._finish_init(channels=channels)

    def build_network(self, image_format: ImageFormat) -> nn.Module:
        classes = len(image_format.class_names)
        return _Network(image_format.channels, self.hparams["channels"], classes)

    def frames(self, lines: Tensor) -> Tensor:
        """Log-probabilities (N, frames, classes + marks + blank) for lines (N, C, H, W) in 0..1."""
        if (height := lines.shape[2]) != LINE_HEIGHT:
            size = LINE_HEIGHT, -(-lines.shape[3] * LINE_HEIGHT // height)
            lines = F.interpolate(lines, size, mode="bilinear")
        lines = F.pad(lines, (FRAME_WIDTH, FRAME_WIDTH))  # For a character at the very edge.
        logits: Tensor = self.network(self.standardized(lines))
        return logits.to(lines.dtype).log_softmax(2)

    def on_train_start(self) -> None:
        require(
            type(self).loss is Classifier.loss or not self.image_format.reads_lines,
            "lines train by the CTC loss, and not by `loss`. Override training_step.",
        )

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        lines, symbols = batch  # (N, C, H, W), and (N, longest) filled up with -1
        if symbols.ndim == 1:  # Images of one character, from any other data module.
            return super().training_step(batch, batch_idx)
        frames = self.frames(lines)  # (N, frames, symbols)
        losses = _ctc_losses(frames, symbols)  # (N,) -log p(text)
        self.history.add_losses(losses)
        smoothing = self.hparams["label_smoothing"]  # Towards even odds in every frame.
        return torch.lerp(losses, -frames.mean(2).sum(1), smoothing).mean()

    def forward(self, images: Tensor) -> Tensor:
        """Logits (N, classes): the log-probability that an image spells just that class."""
        frames = self.frames(
            images.reshape(-1, *self.image_format.shape) if images.ndim != 4 else images
        )
        classes, blank = frames[..., : -len(MARKS) - 1], frames[..., -1:]
        # A path is blanks, then the class from frame i to frame j, then blanks again.
        gain = (ratio := classes - blank).cumsum(1)  # (N, frames, classes)
        runs = gain[:, None] - (gain - ratio)[:, :, None]  # (N, i, j, classes)
        is_ordered = torch.ones_like(runs[:1, :, :, 0]).triu()[..., None]
        return (runs + is_ordered.log()).flatten(1, 2).logsumexp(1) + blank.sum(1)


class _Network(nn.Module):
    def __init__(self, inputs: int, channels: Sequence[int], classes: int) -> None:
        super().__init__()
        a, b, c, d, width = channels
        self.columns = nn.Sequential(  # The rows go from 28 to 14, 7, 7, 4 and 1.
            *_block(nn.Conv2d(inputs, a, 5, 2, 2, bias=False)),
            *_block(nn.Conv2d(a, b, 3, 1, 1, bias=False), nn.MaxPool2d(2)),
            *_block(nn.Conv2d(b, c, 3, 1, 1, bias=False)),
            *_block(nn.Conv2d(c, d, 3, (2, 1), 1, bias=False)),
            *_block(nn.Conv2d(d, width, (4, 3), 1, (0, 1), bias=False)),
        )
        self.context = nn.Sequential(
            *_block(nn.Conv2d(width, width, (1, 5), 1, (0, 2), bias=False))
        )
        self.marks, self.classes = nn.Linear(width, len(MARKS) + 1), nn.Linear(width, classes)
        self.to(memory_format=torch.channels_last)

    def forward(self, lines: Tensor) -> Tensor:
        columns = self.columns(lines)  # (N, width, 1, frames)
        features = (columns + self.context(columns)).permute(0, 2, 3, 1)
        return torch.cat([self.classes(features), self.marks(features)], 3)[:, 0]


def _block(convolution: nn.Conv2d, *pooling: nn.Module) -> list[nn.Module]:
    return [convolution, *pooling, nn.BatchNorm2d(convolution.out_channels), nn.ReLU()]


def _ctc_losses(frames: Tensor, symbols: Tensor) -> Tensor:
    """On the CPU, where its gradient is the same on every run, and where every build has it."""
    count, length, blank = len(frames), frames.shape[1], frames.shape[2] - 1
    by_frame, symbols = frames.transpose(0, 1).cpu(), symbols.cpu()
    lengths = torch.full((count,), length), (symbols >= 0).sum(1)
    losses = F.ctc_loss(by_frame, symbols.clamp(min=0), *lengths, blank, "none", True)
    return losses.to(frames.device)
