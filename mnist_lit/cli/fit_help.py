"""The text of `fit --help`. LightningCLI's own leaves out the options of the model and the data."""

import inspect
import textwrap

from docstring_parser import parse
from lightning.pytorch import Trainer

import mnist_lit
from mnist_lit.cli.settings import DEFAULT_EPOCHS
from mnist_lit.data.base import ImageDataModule
from mnist_lit.models.classifier import Classifier
from mnist_lit.presets import PRESETS, describe

_GENERAL = {
    "--preset NAME": "A named recipe, from the list below.",
    "--config FILE": "Settings in YAML, as --print_config shows them.",
    "--print_config": "Print the settings and stop.",
    "--ckpt_path RUN": "Resume a run in its own folder.",
    "--seed_everything=0": "The seed of the weights, the shuffling, dropout and distortions.",
    "--seeds N": "Train N seeds, and report their mean, spread and ensemble.",
    "--model=MLP": "MLP, ManualMLP or ConvNet. It goes before its options.",
    "--data=MNISTDataModule": "Or FashionMNISTDataModule, CSVDataModule or IDXDataModule.",
}


def fit_help() -> str:
    sections = {
        "Options": _GENERAL,
        "Presets": {name: describe(name) for name in PRESETS},
        "MLP and ManualMLP": _options("model", mnist_lit.MLP),
        "ConvNet": _options("model", mnist_lit.ConvNet),
        "Every model": _options("model", Classifier),
        "Every data module": _options("data", ImageDataModule),
        "CSVDataModule": _options("data", mnist_lit.CSVDataModule),
        "IDXDataModule": _options("data", mnist_lit.IDXDataModule),
        "FashionMNISTDataModule": _options("data", mnist_lit.FashionMNISTDataModule),
    }
    lines = [
        "usage: mnist-lit fit [--preset NAME] [--config FILE] [OVERRIDES]\n",
        "Train, then report accuracy on the test split.",
        "A later source wins: defaults, preset, config file, flags.",
    ]
    for title, entries in sections.items():
        lines.append(f"\n{title}:")
        lines += [
            textwrap.fill(text, 100, initial_indent=f"  {name:<32} ", subsequent_indent=" " * 35)
            for name, text in entries.items()
        ]
    flags = " ".join(f"--trainer.{name}" for name in inspect.signature(Trainer).parameters)
    lines.append(f"\nLightning's Trainer (by default {DEFAULT_EPOCHS} epochs on one device):")
    lines.append(textwrap.indent(textwrap.fill(flags, 98, break_on_hyphens=False), "  "))
    return "\n".join(lines)


def _options(group: str, cls: type) -> dict[str, str]:
    parameters = inspect.signature(cls).parameters
    entries = {}
    for documented in parse(cls.__init__.__doc__).params:  # type: ignore[misc]
        default = parameters[documented.arg_name].default
        if default is inspect.Parameter.empty and cls is Classifier:
            continue  # Each model gives these a default of its own.
        shown = "" if default in (None, inspect.Parameter.empty) else f"={_as_typed(default)}"
        entries[f"--{group}.{documented.arg_name}{shown}"] = " ".join(
            (documented.description or "").split()
        )
    return entries


def _as_typed(value: object) -> str:
    return (
        f"[{','.join(map(_as_typed, value))}]" if isinstance(value, tuple) else str(value).lower()
    )
