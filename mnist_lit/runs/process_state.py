"""Lightning changes much that belongs to the whole process. From Python, it is all put back."""

import logging
import os
import random
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException

from mnist_lit.core.errors import UserError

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


@contextmanager
def borrowed_process() -> Iterator[None]:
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
            _put_back_flags,
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
            torch.backends.cudnn.benchmark,
        )
        for name in _VARIABLES:
            stack.callback(_put_back_variable, name, os.environ.get(name))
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


def _put_back_flags(is_deterministic: bool, warns_only: bool, benchmarks: bool) -> None:
    torch.backends.cudnn.benchmark = benchmarks
    if torch.are_deterministic_algorithms_enabled() != is_deterministic:
        torch.use_deterministic_algorithms(is_deterministic, warn_only=warns_only)


def _put_back_variable(name: str, value: str | None) -> None:
    os.environ.pop(name, None)
    if value is not None:
        os.environ[name] = value
