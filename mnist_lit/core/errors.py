"""The one exception that the command line shows without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """A fault in a file or a setting. The message names the cause and the cure."""


class Diverged(UserError):
    """Training has left the finite numbers."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional part."""
    try:
        yield
    except ImportError as error:
        raise UserError(
            f'this needs {error.name}. In the checkout, run: pip install ".[{extra}]"'
        ) from error
