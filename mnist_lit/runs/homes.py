"""A run's folder while it trains. Of several processes, only the first writes."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from lightning.pytorch.utilities import rank_zero_only

from mnist_lit.core.text import note
from mnist_lit.runs import folder


@contextmanager
def new_folder(values: dict[str, Any]) -> Iterator[Path]:
    logs = folder.logs_of(values)
    home = folder.claim(logs, "version") if is_first_process() else logs
    with holding(home):
        yield home


def holding(home: Path) -> Any:
    return folder.writing(home) if is_first_process() else nullcontext()


def say_how_to_go_on(command: str, home: Path) -> None:
    if is_first_process():
        words = ["mnist-lit", command, "--ckpt_path", str(home)]
        note(f"Interrupted. Go on with: {shlex.join(words)}")


def is_first_process() -> bool:
    return getattr(rank_zero_only, "rank", 0) == 0 and os.environ.get("NODE_RANK", "0") == "0"
