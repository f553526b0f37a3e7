"""The options that commands share. LightningCLI parses the rest."""

import argparse
import difflib
import re
from typing import Any, NoReturn

from mnist_lit.cli.main import COMMANDS
from mnist_lit.core.errors import UserError


class _Joined(argparse.Action):
    """A run may need two classes."""

    def __call__(self, _: object, namespace: Any, value: Any, *args: object) -> None:
        namespace.model = ",".join(filter(None, [namespace.model, value]))


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, epilog: str | None = None, add_help: bool = True) -> None:
        super().__init__(
            f"mnist-lit {command}",
            description=f"{COMMANDS[command]}.",
            epilog=epilog,
            add_help=add_help,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        typed = re.search(r"unrecognized arguments: (--[^ =]+)", message)
        close = typed and difflib.get_close_matches(typed[1], self._option_string_actions, 1)
        raise UserError(
            f"{message}. "
            + (f"Did you mean {close[0]}?" if close else f"See `{self.prog} --help`.")
        )

    def add_model_option(self) -> None:
        self.add_argument(
            "--model",
            "--model.activation",
            action=_Joined,
            metavar="CLASS",
            help="the class of a network or an activation of your own, such as my_file.Mine",
        )

    def add_source_options(self) -> None:
        self.add_argument("--preset", metavar="NAME", help="a named recipe")
        self.add_argument(
            "-c", "--config", action="append", default=[], metavar="FILE", help="a YAML file"
        )

    def parse_with_overrides(self, argv: list[str]) -> tuple[dict[str, Any], list[str]]:
        """This parser's options, and the rest: DATA first, then LightningCLI's flags."""
        args, rest = self.parse_known_args(argv)
        is_value = [
            n > 0 and re.fullmatch(r"-[^=]+", rest[n - 1]) and rest[n - 1] != "--print_config"
            for n in range(len(rest))
        ]
        bare = [n for n, word in enumerate(rest) if not (word.startswith("-") or is_value[n])]
        if len(bare) > 1:
            self.error(
                f"name one DATA, not {len(bare)}. Other splits go in --data.val and --data.test"
            )
        return vars(args), [
            *(rest[n] for n in bare),
            *(word for n, word in enumerate(rest) if n not in bare),
        ]

    def add_reading_options(self) -> None:
        """The data modules' options for how a file is read, under the same names."""
        self.add_argument(
            "--data.label_column",
            dest="label_column",
            metavar="COLUMN",
            help="the label's column: a name, a number from 0, first, last or none",
        )
        self.add_argument(
            "--data.pixel_range",
            dest="pixel_range",
            type=pair,
            metavar="[LOW,HIGH]",
            help="the scale of the file's pixels",
        )
        self.add_argument(
            "--data.transpose",
            dest="transpose",
            type=truth,
            nargs="?",
            const=True,
            metavar="true|false",
            help="the file holds each image column by column",
        )
        self.add_argument(
            "--data.centre",
            dest="centre",
            type=truth,
            metavar="true|false",
            help="crop and centre the ink of pictures",
        )
        self.add_argument(
            "--data.files",
            dest="files",
            metavar="GLOB",
            help="which files of a folder are the pictures",
        )


def pair(text: str) -> tuple[float, float]:
    first, second = re.split("[,x]", text.strip("[]() "))
    return float(first), float(second)


def shape(text: str) -> tuple[int, int]:
    height, width = pair(text)
    if not (height.is_integer() and width.is_integer() and min(height, width) > 0):
        raise ValueError(text)
    return int(height), int(width)


def truth(text: str) -> bool:
    return ("false", "true").index(text.lower()) == 1
