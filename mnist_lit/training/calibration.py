"""What is fitted after training: true probabilities, and what counts as an unfamiliar image."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.splits import Samples
from mnist_lit.formats.labels import is_uneven
from mnist_lit.models.base import ImageModel
from mnist_lit.models.familiarity import Familiarity
from mnist_lit.report.scores import Evaluation

_IMAGES, _LOGITS = 10_000, 2**22  # The most that the fit looks at.
# A model has memorised its training images unless they are many, and it still gets some wrong.
_FEWEST_TRAINING_IMAGES, _FEWEST_MISTAKES = 10_000, 5
_FAMILIAR_IMAGES = 2000  # The most whose features are taken, for the centres and for the threshold.


def calibrate(model: ImageModel, data: ImageDataModule) -> Tensor | None:
    """Set the temperature and the class offsets. Return the validation logits, if there are any."""
    train, validation = data.split("train"), data.split("val")
    classes, wants_even = len(model.image_format.class_names), model.hparams["priors"] == "even"
    counts = train.labels[train.indices].bincount(minlength=classes).cpu()
    # Bayes' rule: what turns logits for even classes into logits for the data's frequencies.
    shift = (log_counts := counts.clamp(min=1).log()) - log_counts.mean()
    model.temperature, model.offsets = 1.0, None
    way = int(data.balance) - int(wants_even)  # From the frequencies learnt to those wanted.
    split = validation if len(validation) else train
    step = -(-len(split) // min(_IMAGES, _LOGITS // classes))
    everything = model.logits_of(validation) if len(validation) else None
    if everything is not None or len(train) >= _FEWEST_TRAINING_IMAGES:
        sample = split.only(split.indices[::step])
        logits = model.logits_of(sample) if everything is None else everything[::step]
        labels = sample.labels[sample.indices].cpu()
        if everything is not None or (logits.argmax(1) != labels).sum() >= _FEWEST_MISTAKES:
            own = _measured_shift(logits, labels, shift) if data.balance else (shift, None)
            model.temperature = best_temperature(logits, labels, wants_even, way * own[0])
            shift = own[0] * (own[1] or model.temperature) / model.temperature
    offsets = way * shift
    model.offsets = offsets if offsets.any() else None
    model.prior_shift = shift if is_uneven(counts.tolist()) else None
    return None if everything is None else everything / model.temperature + offsets


def _measured_shift(logits: Tensor, labels: Tensor, shift: Tensor) -> tuple[Tensor, float]:
    """The share of `shift` with the least loss, and its temperature.

    A model learns a rare class's few images by heart, so on new images it already leans towards
    the common classes, and the whole shift would be too much.
    """
    shifts = [share * shift for share in np.linspace(1, 0, 11).tolist()]
    fits = [(own, best_temperature(logits, labels, False, own)) for own in shifts]
    return min(fits, key=lambda fit: float(F.cross_entropy(logits / fit[1] + fit[0], labels)))


def ensemble_temperature(validation: Evaluation) -> float:
    """The mean of calibrated models is right more often than it claims."""
    logits, labels = (
        torch.from_numpy(validation.log_probabilities),
        torch.from_numpy(validation.labels),
    )
    return best_temperature(
        logits, labels, validation.priors == "even", torch.zeros(logits.shape[1])
    )


def best_temperature(logits: Tensor, labels: Tensor, is_even: bool, offsets: Tensor) -> float:
    """The least cross-entropy. It is convex in 1 / T, so bisection finds where its slope is 0."""
    weights = 1 / labels.bincount()[labels] if is_even else torch.ones(len(labels))
    # As if one more image had been seen, of any class: a few without a mistake prove little.
    doubt = 1 / (len(labels) + 1)
    wanted = (1 - doubt) * logits.gather(1, labels[:, None])[:, 0] + doubt * logits.mean(1)
    by_class, low, high = logits.T.contiguous(), math.log(0.05), math.log(20)
    for _ in range(14):
        middle = (low + high) / 2
        expected = ((by_class / math.exp(middle) + offsets[:, None]).softmax(0) * by_class).sum(0)
        low, high = (middle, high) if weights @ (expected - wanted) > 0 else (low, middle)
    return round(math.exp((low + high) / 2), 4)


def fit_familiarity(model: ImageModel, data: ImageDataModule) -> None:
    """Without validation images, training images that the centres leave out set the threshold."""
    train, validation = data.split("train"), data.split("val")
    rng = np.random.default_rng(0)

    def features(samples: Samples, count: int) -> Tensor:
        chosen = torch.from_numpy(rng.permutation(len(samples))[:count]).to(samples.indices.device)
        return model.features_of(samples.only(samples.indices[chosen]))

    if len(validation):
        own, held_out = features(train, _FAMILIAR_IMAGES), features(validation, _FAMILIAR_IMAGES)
    else:
        own, held_out = features(train, 2 * _FAMILIAR_IMAGES).tensor_split(2)
    is_usable = len(held_out) and own.shape[1] and bool(own.isfinite().all())
    model.familiarity = Familiarity.of(own, held_out) if is_usable else None
