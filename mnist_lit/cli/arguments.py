"""Argument parsing for the commands that need no Trainer."""

import argparse
import re
from typing import NoReturn

from mnist_lit.cli.main import COMMANDS
from mnist_lit.errors import UserError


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
        raise UserError(f"{message}. See `{self.prog} --help`.")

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
