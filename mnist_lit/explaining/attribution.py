"""Which pixels decided an answer, by integrated gradients (Sundararajan et al. 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mnist_lit.models.classifier import Classifier

_PIXELS = 2**17  # Along the way to one image, so that large images take fewer steps.
_FINEST = 48  # A map with more cells than this to a side is noise to the eye.


@torch.enable_grad()
def attribution(model: Classifier, image: Tensor, answer: int, baseline: Tensor) -> Tensor:
    """(H, W) each pixel's part in the answer's lead, on the way from `baseline` (C, H, W)."""
    count = min(max(_PIXELS // image[0].numel(), 4), 32)
    shares = ((torch.arange(count) + 0.5) / count).view(-1, 1, 1, 1).to(image)
    way = (baseline + shares * (image - baseline)).requires_grad_()
    logits = model(way)
    others = logits.index_fill(1, torch.tensor(answer), -torch.inf).logsumexp(1)
    (slopes,) = torch.autograd.grad((logits[:, answer] - others).sum(), way)
    parts = (slopes.mean(0) * (image - baseline)).sum(0)
    if (cell := max(parts.shape) // _FINEST) > 1:
        coarse = F.avg_pool2d(parts[None, None], 3 * cell, cell, cell)
        parts = F.interpolate(coarse, parts.shape, mode="bilinear")[0, 0]
    return parts
