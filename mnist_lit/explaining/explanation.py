"""The sections of `explain`'s page. Each is left out, with a word, where it does not apply."""

import copy
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mnist_lit.data.splits import Split
from mnist_lit.explaining.attribution import attribution
from mnist_lit.explaining.backprop import trace
from mnist_lit.explaining.features import embedding, run_through
from mnist_lit.explaining.layer_health import VANISHES, layer_health, shrinkage
from mnist_lit.models.classifier import Classifier
from mnist_lit.models.familiarity import layers_with_weights
from mnist_lit.pictures.thumbnails import data_url
from mnist_lit.report import plots

MOST_CASES = 24
_WEIGHTS, _POINTS, _MISTAKES, _SIMILAR = 64, 800, 8, 5
# The most images that are judged, searched for similar ones, and backpropagated; and their pixels.
_JUDGED, _SEARCHED, _TRACED = (10_000, 2**24), (20_000, 2**25), (256, 2**19)


@dataclass(frozen=True)
class Case:
    """An image whose answer is explained."""

    image: Tensor  # (C, H, W), as the model takes it
    name: str
    label: str | None = None


@dataclass
class Sections:
    model: Classifier
    train: Split | None
    judged: Split | None  # The test split, or else held-out images.
    left_out: list[str] = field(default_factory=list)

    def all(self, cases: list[Case] | None) -> dict[str, Any]:
        """Without `cases`, the worst mistakes are explained."""
        sections: dict[str, Any] = {"weights": self._weights(), "map": None, "health": None}
        if own := self.train or self.judged:
            sections["health"] = self._health(self._some(own, _TRACED))
        else:
            self.left_out.append("Activations and gradients need the run's data.")
        if self.judged is not None and len(self.judged) > 2:
            judged = self._some(self.judged, _JUDGED)
            logits, features = run_through(self.model, judged)
            labels = judged.labels[judged.indices]
            wrong = (logits.argmax(1) != labels).nonzero()[:, 0]
            wrong = wrong[logits.log_softmax(1).amax(1)[wrong].argsort(descending=True)]
            sections["map"] = self._map(judged, logits.argmax(1), features, wrong)
            unsure = logits.log_softmax(1).amax(1).argsort()
            sections["has_mistakes"] = bool(len(wrong))
            shown = judged.indices[(wrong if len(wrong) else unsure)[:_MISTAKES]]
            cases = self._cases_of(judged, shown) if cases is None else cases
        else:
            self.left_out.append(
                "The map and the mistakes need labelled test or validation images."
            )
        return {**sections, "cases": self._explained(cases or []), "left_out": self.left_out}

    def _weights(self) -> dict[str, Any] | None:
        model = self.model
        layers = layers_with_weights(getattr(model, "backbone", model.network))
        shape, names = model.image_format.shape, model.image_format.class_names
        # The layer that takes the image, wherever it was defined.
        sizes = 1, 3, torch.Size(shape).numel()
        first = next(
            (m for m in layers if getattr(m, "in_channels", getattr(m, "in_features", 0)) in sizes),
            None,
        )
        if isinstance(first, nn.Conv2d) and first.in_channels in (1, 3):
            kind, weights = "filters", first.weight
        elif isinstance(first, nn.Linear) and first.in_features == torch.Size(shape).numel():
            is_last = len(layers) == 1 and first.out_features == len(names)
            kind, weights = "templates" if is_last else "units", first.weight.view(-1, *shape)
        else:
            self.left_out.append("The first layer's weights do not have the shape of a picture.")
            return None
        shown = weights.detach().float()[:_WEIGHTS]
        return {
            "kind": kind,
            "count": len(weights),
            "is_colour": shown.shape[1] == 3,
            "pictures": [
                (plots.signed_picture(own.numpy()), names[n] if kind == "templates" else "")
                for n, own in enumerate(shown)
            ],
        }

    def _health(self, split: Split) -> dict[str, Any]:
        images, labels = self.model.inputs_of(split).gather()
        images, activation = images.to(self.model.dtype), self.model.hparams.get("activation")
        models = {"after training": self.model}
        if "backbone" not in self.model.hparams:  # A pretrained network does not start at random.
            untrained = copy.deepcopy(self.model)
            untrained._modules["network"] = untrained.build_network(untrained.image_format)
            models["before training"] = untrained.to(self.model.dtype)
        found = {
            when: layer_health(trace(model, images, labels), activation)
            for when, model in models.items()
        }
        if self.model.encoder is not None:
            self.left_out.append(
                "The filters are the frozen backbone's. Only the head has gradients."
            )
        layers = found["after training"]
        factors = {when: shrinkage(own) for when, own in found.items()}
        return {
            "layers": layers,
            "images": len(images),
            "has_sigmoid": any("sigmoid" in layer.name for layer in layers),
            "factors": factors,
            "vanishes": [when for when, factor in factors.items() if factor > VANISHES],
            "activations": plots.spreads([layer.quantiles for layer in layers], "output"),
            "gradients": plots.spreads(
                [layer.gradient_quantiles for layer in layers], "size of the gradient", True
            ),
            "lengths": plots.by_layer({k: [h.gradient for h in own] for k, own in found.items()}),
        }

    def _map(
        self, split: Split, answers: Tensor, features: Tensor, wrong: Tensor
    ) -> dict[str, Any]:
        # The images are in random order. Mistakes are few, so more of them are taken.
        taken = torch.cat([wrong[: _POINTS // 8], torch.arange(min(_POINTS, len(split)))]).unique()
        (images, labels), names = split.only(split.indices[taken]).gather(), self._names
        points = embedding(features[taken])
        dots = [
            {
                "x": 3 + 94 * x,
                "y": 3 + 94 * y,
                "colour": plots.colour(label),
                "label": names[label],
                "answer": names[answer],
                "picture": data_url(image.numpy(), 40),
            }
            for (x, y), image, label, answer in zip(
                points.tolist(), images, labels.tolist(), answers[taken].tolist(), strict=True
            )
        ]
        commonest = labels.bincount().argsort(descending=True)[: min(24, len(labels.unique()))]
        legend = [(names[n], plots.colour(n)) for n in sorted(commonest.tolist())]
        return {
            "dots": dots,
            "legend": legend,
            "judged": len(split),
            "wrong": len(wrong),
            "source": split.source.path.name,
        }

    def _cases_of(self, split: Split, indices: Tensor) -> list[Case]:
        images = self.model.images_of(split, indices)
        return [
            Case(image, split.source.short_place(n), self._names[split.labels[n]])
            for image, n in zip(images, indices.tolist(), strict=True)
        ]

    def _explained(self, cases: list[Case]) -> list[dict[str, Any]]:
        if not cases:
            return []
        model, images = self.model, torch.stack([case.image for case in cases])
        logits, features = run_through(model, images)
        baseline = torch.full_like(images[0], model.image_format.mean)
        similar: list[list[tuple[str, str, str]]] = [[] for _ in cases]
        if self.train is None:
            self.left_out.append("Similar images need the training data, which is not at hand.")
        else:
            train = self._some(self.train, _SEARCHED)
            if len(train) < len(self.train):
                self.left_out.append(f"Only {len(train):,} training images were searched.")
            mean = train.only(train.indices[:1000]).gather()[0].mean(0, keepdim=True)
            baseline = F.interpolate(mean, images.shape[2:], mode="bilinear")[0]
            similar = self._similar(train, features)
        explained = []
        for case, probabilities, own in zip(cases, logits.softmax(1), similar, strict=True):
            image, answer = case.image.to(model.dtype), int(probabilities.argmax())
            parts = attribution(model, image, answer, baseline.to(image)).float().numpy()
            explained.append(
                {
                    **vars(case),
                    "picture": data_url(case.image.numpy()),
                    "attribution": plots.signed_picture(parts[None], case.image.numpy()),
                    "parts": parts,
                    "answer": self._names[answer],
                    "confidence": float(probabilities[answer]),
                    "similar": own,
                }
            )
        return explained

    def _similar(self, train: Split, features: Tensor) -> list[list[tuple[str, str, str]]]:
        """For each row of features, the nearest training images: picture, label and place."""
        parts = train.indices.split(2000)  # Features can be as large as the images.
        distances = [
            torch.cdist(features, run_through(self.model, train.only(p))[1]) for p in parts
        ]
        nearest = torch.cat(distances, 1).topk(min(_SIMILAR, len(train)), largest=False).indices
        return [
            [
                (data_url(case.image.numpy()), case.label or "", case.name)
                for case in self._cases_of(train, train.indices[row])
            ]
            for row in nearest
        ]

    @property
    def _names(self) -> tuple[str, ...]:
        return self.model.image_format.class_names

    def _some(self, split: Split, most: tuple[int, int]) -> Split:
        """In random order. A frozen backbone's features are cached, so large images cost little."""
        model = self.model
        shape = (model.image_format if model.encoder else model.input_format).shape
        count = max(4, min(most[0], most[1] // torch.Size(shape).numel()))
        return split.only(split.indices[torch.randperm(len(split))[:count]])
