"""Choose the command, and turn a user's mistake into a line or two and an exit status."""

import os
import sys
from importlib import import_module
from typing import NoReturn

from mnist_lit import __version__
from mnist_lit.cli import process, signals
from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import note, table

COMMANDS = {
    "fit": "Train, then report accuracy on the test split",
    "tune": "Search for better settings on validation data, and test the winner once",
    "audit": "List images whose label is probably wrong, and copies",
    "test": "Report on a run again, or on other data",
    "predict": "Classify data files, pictures or a folder",
    "explain": "Write a page on what a network has learnt, and why it answers so",
    "serve": "Serve a drawing pad and POST /predict",
    "inspect": "Show how data is read",
    "gradcheck": "Check the hand-derived gradients against autograd and finite differences",
    "compare": "Rank the runs of a folder, or set runs against each other",
    "export": "Write a model as ONNX, to run without PyTorch",
}
_WITHOUT_TORCH = ("inspect", "compare")


def main(argv: list[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        if not argv or argv[0] in ("-h", "--help"):
            commands = table([[f"  {name}", job] for name, job in COMMANDS.items()], left=2)
            print(f"usage: mnist-lit COMMAND [ARGS]\n\n{commands}\n\nEach command has --help.")
            return 0
        if argv[0] == "--version" or argv == ["fit", "--version"]:
            print(f"mnist-lit {__version__}")
            return 0
        require(
            argv[0] in COMMANDS,
            f"there is no command {argv[0]!r}. Choose from: {', '.join(COMMANDS)}.",
        )
        return import_module(f"mnist_lit.cli.{argv[0]}").main(argv[1:]) or 0
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        if os.environ.get("LOCAL_RANK", "0") == "0":  # Every process meets the same mistake.
            note(f"error: {error}")
        return 2


def run(argv: list[str] | None = None) -> NoReturn:
    """The entry point of a process: `main`, with the settings that affect the whole process."""
    argv = sys.argv[1:] if argv is None else argv
    signals.install()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        is_exported = argv[:1] in (["predict"], ["serve"]) and any(
            word.lower().endswith(".onnx") for word in argv
        )
        if (
            argv
            and argv[0] in COMMANDS
            and argv[0] not in _WITHOUT_TORCH
            and not is_exported
            and "--version" not in argv
        ):
            process.prepare_for_torch()
        status = main(argv)
    except BaseException:
        if signals.received() is None:
            raise
    if (received := signals.received()) is not None:
        status = 128 + received
    sys.exit(status)
