"""The process around a run: its global state, its rank, and its right to write the run folder."""

import logging
import os
import random
import shlex
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities import rank_zero_only

from mnist_lit.core.errors import UserError
from mnist_lit.core.text import note
from mnist_lit.fast.sharing import sharing_cores
from mnist_lit.runs import folder
from mnist_lit.runs.settings import Settings

# Lightning's warnings about things that this package takes care of.
_NEEDLESS_WARNINGS = (
    r".*isinstance\(treespec, LeafSpec\)",
    r"Total length of `list` across ranks is zero",
    r"The number of training batches \(\d+\) is smaller than the logging interval",
    r"You're resuming from a checkpoint that ended before the epoch ended",
    r"Using `DistributedSampler` with the dataloaders",
    r"GPU available but not used",
    r"The ``compute`` method of metric",
    r"Checkpoint directory .* exists and is not empty",
    r"Using ModelCheckpoint with manual optimization",
    r"`trainer.ckpt_path = None` was called",
    r"(?s).*Changing class_path from",  # A preset's options do carry over to another class.
    r"(?s).*only one JsonargparseDeprecationWarning",
)
_LOG_LEVELS = {
    **dict.fromkeys(
        ("lightning", "lightning.pytorch", "lightning.fabric", "optuna"), logging.WARNING
    ),
    # These speak only when the user asks them to.
    **dict.fromkeys(("lightning.pytorch.callbacks", "lightning.pytorch.profilers"), logging.INFO),
    "torch.onnx": logging.ERROR,
}
_VARIABLES = ("PL_GLOBAL_SEED", "PL_SEED_WORKERS", "CUBLAS_WORKSPACE_CONFIG")


def is_first_process() -> bool:
    """Of several processes, only the first writes."""
    return getattr(rank_zero_only, "rank", 0) == 0 and os.environ.get("NODE_RANK", "0") == "0"


@contextmanager
def new_run_dir(settings: Settings) -> Iterator[Path]:
    logs = folder.logs_of(settings)
    run_dir = folder.claim(logs, "version") if is_first_process() else logs
    with lock_run_dir(run_dir):
        yield run_dir


def lock_run_dir(run_dir: Path) -> AbstractContextManager[None]:
    return folder.writing(run_dir) if is_first_process() else nullcontext()


def say_how_to_resume(command: str, run_dir: Path) -> None:
    if is_first_process():
        words = ["mnist-lit", command, "--ckpt_path", str(run_dir)]
        note(f"Interrupted. Go on with: {shlex.join(words)}")


@contextmanager
def restoring_global_state() -> Iterator[None]:
    """Lightning changes seeds, signal handlers, logging and more. A caller's are put back."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        for message in _NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        for name, level in _LOG_LEVELS.items():
            stack.callback((logger := logging.getLogger(name)).setLevel, logger.level)
            logger.setLevel(level)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(
            _restore_flags,
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
            torch.backends.cudnn.benchmark,
        )
        stack.enter_context(sharing_cores())
        for name in _VARIABLES:
            stack.callback(_restore_variable, name, os.environ.get(name))
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if (handler := signal.getsignal(number)) is not None:
                    stack.callback(signal.signal, number, handler)
        yield


@contextmanager
def lightning_refusals() -> Iterator[None]:
    """Lightning refuses some settings only once it has seen the data, and exits on Ctrl-C."""
    try:
        yield
    except SystemExit as error:
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    except (MisconfigurationException, ValueError, RuntimeError) as error:
        refusals = (
            "`val_check_interval`",
            "Early stopping conditioned on",
            "SyncBatchNorm",
            "more than one stateful",
        )
        if isinstance(error, MisconfigurationException) or any(
            text in str(error) for text in refusals
        ):
            raise UserError(" ".join(str(error).split())) from error
        raise


def _restore_flags(is_deterministic: bool, warns_only: bool, benchmarks: bool) -> None:
    torch.backends.cudnn.benchmark = benchmarks
    if torch.are_deterministic_algorithms_enabled() != is_deterministic:
        torch.use_deterministic_algorithms(is_deterministic, warn_only=warns_only)


def _restore_variable(name: str, value: str | None) -> None:
    os.environ.pop(name, None)
    if value is not None:
        os.environ[name] = value
