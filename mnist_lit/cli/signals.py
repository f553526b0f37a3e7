"""Stop at once on SIGINT or SIGTERM. That is safe, because every file is written whole."""

import signal
import threading
from types import FrameType

_received: list[int] = []
_installed = False


def install() -> None:
    global _installed
    _installed = True
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)


def reassert() -> None:
    """Take SIGTERM back from Lightning, whose handler exits with 0 and can hang under DDP."""
    if _received:  # Python drops an exception that lands in a finalizer.
        raise KeyboardInterrupt
    if _installed and threading.current_thread() is threading.main_thread():
        install()


def received() -> int | None:
    return _received[0] if _received else None


def _stop(number: int, _: FrameType | None) -> None:
    _received.append(number)
    raise KeyboardInterrupt  # Lightning answers this by stopping its other processes too.
