"""The one exception that the command line shows without a traceback."""


class UserError(ValueError):
    """A fault in a file or a setting. The message names the cause and the cure."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)
