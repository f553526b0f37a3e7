"""The text of `fit --help`. LightningCLI's own leaves out the options of the model and the data."""

import inspect
import textwrap

from docstring_parser import parse
from lightning.pytorch import Trainer

import mnist_lit
from mnist_lit.config.parser import DEFAULT_EPOCHS
from mnist_lit.data.base import ImageDataModule
from mnist_lit.presets import PRESETS, describe

_GENERAL = {
    "DATA": "Your own data file or folder. Without a preset, a recipe is chosen for it.",
    "--preset NAME": "A named recipe, from the list below.",
    "--config FILE": "Settings in YAML, as --print_config shows them.",
    "--print_config": "Print the settings and stop.",
    "--ckpt_path RUN": "Resume a run in its own folder.",
    "--seed_everything=0": "The seed of the weights, the shuffling, dropout and augmentation.",
    "--seeds N": "Train N seeds, and report their mean, spread and ensemble.",
    "--folds K": "Cross-validate: report out-of-fold figures over every training image.",
    "--blend BACKBONE": "With --seeds: every other model is an MLP on this pretrained backbone.",
    "--init_from RUN": "Start from another run's weights.",
    "--model=MLP": "Or ManualMLP, ConvNet, ManualConvNet, Pretrained, LineReader or my_file.Mine.",
    "--data=MNISTDataModule": "Or FashionMNISTDataModule, one of those below, or my_file.Mine.",
    "--optimizer=Adam": "A torch optimizer in place of the model's own, as in LightningCLI.",
    "--lr_scheduler=StepLR": "A torch scheduler for it. Each takes options: --optimizer.lr=0.01.",
}


def fit_help() -> str:
    sections = {
        "Options": _GENERAL,
        "Presets": {name: describe(name) for name in PRESETS},
        "MLP and ManualMLP": _options("model", mnist_lit.MLP),
        "ConvNet and ManualConvNet": _options("model", mnist_lit.ConvNet),
        "Pretrained": _options("model", mnist_lit.Pretrained),
        "Every model": _options("model", mnist_lit.Classifier),
        "Every data module": _options("data", ImageDataModule),
        "DATA, FilesDataModule and CSVDataModule": _options("data", mnist_lit.FilesDataModule),
        "MNISTDataModule": _options("data", mnist_lit.MNISTDataModule),
        "IDXDataModule": _options("data", mnist_lit.IDXDataModule),
        "FashionMNISTDataModule": _options("data", mnist_lit.FashionMNISTDataModule),
    }
    lines = [
        "usage: mnist-lit fit [DATA] [--preset NAME] [--config FILE] [OVERRIDES]\n",
        "Train, then report accuracy on the test split.",
        "A later source wins: defaults, the preset or the chosen recipe, config file, flags.",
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
    for documented in parse(str(cls.__init__.__doc__)).params:  # type: ignore[misc]
        default = parameters[documented.arg_name].default
        if cls is mnist_lit.Classifier and documented.arg_name == "optimizer":
            continue  # Each model gives it a default of its own.
        shown = "" if default in (None, inspect.Parameter.empty) else f"={_as_typed(default)}"
        entries[f"--{group}.{documented.arg_name}{shown}"] = " ".join(
            (documented.description or "").split()
        )
    return entries


def _as_typed(value: object) -> str:
    return (
        f"[{','.join(map(_as_typed, value))}]" if isinstance(value, tuple) else str(value).lower()
    )
