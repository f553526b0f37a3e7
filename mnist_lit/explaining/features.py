"""What a network's last layer sees, and a map of that in two dimensions."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from mnist_lit.data.splits import Samples
from mnist_lit.models.classifier import Classifier
from mnist_lit.models.familiarity import layers_with_weights

_NEIGHBOURS, _STEPS = 15, 300


@torch.no_grad()
def run_through(model: Classifier, images: Tensor | Samples) -> tuple[Tensor, Tensor]:
    """The logits (N, classes), and the input (N, F) of the last layer that has weights."""
    features, logits = list[Tensor](), list[Tensor]()
    seen: dict[nn.Module, Tensor] = {}  # In the order in which they run, from the first view.
    size = model.image_format.images_at_once()
    if isinstance(images, Samples):
        samples = model.inputs_of(images)
        parts = (samples.only(part).gather()[0] for part in samples.indices.split(size))
    else:
        parts = (part for part in images.split(size))

    def record(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        seen.setdefault(layer, inputs[0])

    with ExitStack() as hooks:
        for layer in layers_with_weights(model.network) or [model.network]:
            hooks.enter_context(layer.register_forward_pre_hook(record))
        for part in parts:
            logits.append(model.evaluate(part.to(model.dtype)).float())
            features.append([part, *seen.values()][-1].reshape(len(part), -1).float())
            seen.clear()
    return torch.cat(logits), torch.cat(features)


def embedding(features: Tensor) -> Tensor:
    """(N, 2) in 0..1 by t-SNE (van der Maaten and Hinton 2008), from nearest neighbours."""
    count, centred = len(features), features - features.mean(0)
    distances = torch.cdist(centred, centred).fill_diagonal_(torch.inf)
    nearest = distances.topk(min(_NEIGHBOURS, 1 + count // 6), largest=False).indices
    wanted = torch.zeros(count, count).scatter_(1, nearest, 1)
    wanted = (wanted + wanted.T) / (2 * wanted.sum())
    points = centred @ torch.pca_lowrank(centred, min(2, centred.shape[1]))[2]
    points = 1e-3 * (points / (points.std() + 1e-12) + 0.01 * torch.randn(count, 2))
    velocity = torch.zeros_like(points)
    for step in range(_STEPS):
        near = torch.cdist(points, points).square_().add_(1).reciprocal_().fill_diagonal_(0)
        # A stronger pull at first lets clusters form before they spread out.
        pull = ((4 if step < _STEPS / 4 else 1) * wanted).sub_(near, alpha=1 / float(near.sum()))
        gradient = pull.mul_(near).sum(1, keepdim=True) * points - pull @ points
        points += velocity.mul_(0.8).sub_(gradient, alpha=count / 5)
    points -= points.amin(0)
    return points / points.amax(0).clamp(min=1e-12)
