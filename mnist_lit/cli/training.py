"""What the commands that train share."""

from typing import Any

from lightning.pytorch import Callback

from mnist_lit.cli import process, signals
from mnist_lit.core.text import printable
from mnist_lit.report import terminal
from mnist_lit.runs.run import Run
from mnist_lit.training.process import is_first_process


class ProcessSetup(Callback):
    def on_train_start(self, *_: Any, **__: Any) -> None:
        process.keep_freed_memory()  # Not sooner, or the reader's buffers would stay too.

    def on_train_epoch_start(self, *_: Any, **__: Any) -> None:
        signals.reassert()

    on_validation_start = on_test_start = on_train_epoch_start


def cli_callbacks() -> dict[str, Any]:
    return {"trainer": {"callbacks": [ProcessSetup()]}}


def show(run: Run) -> None:
    if is_first_process():
        print(terminal.render(run.report))
        print(f"Run folder: {printable(str(run.folder))}", flush=True)
