"""Make `**options: Unpack[Names]` show its names to `help` and notebooks, as it does to an IDE."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

F = TypeVar("F", bound=Callable[..., Any])


def spelled_out(parent: Callable[..., Any] | None = None) -> Callable[[F], F]:
    """For a function or a class. The types and defaults are `parent`'s, if it is given."""

    def decorate(target: F) -> F:
        *own, options = (signature := inspect.signature(target)).parameters.values()
        known = inspect.signature(parent).parameters if parent else {}
        named = [
            known.get(
                name, inspect.Parameter(name, options.KEYWORD_ONLY, default=..., annotation=kind)
            ).replace(kind=options.KEYWORD_ONLY)
            for name, kind in get_args(options.annotation)[0].__annotations__.items()
        ]
        shown: Any = signature.replace(parameters=[*own, *named])
        if isinstance(target, type):
            # jsonargparse would take the names from the annotation, and lose their defaults.
            (constructor := vars(target)["__init__"]).__annotations__[options.name] = Any
            shown = _ClassSignature(constructor, shown)
        target.__signature__ = shown  # type: ignore[attr-defined]
        return target

    return decorate


@dataclass
class _ClassSignature:
    """A subclass with a constructor of its own does not inherit it."""

    constructor: Callable[..., None]
    signature: inspect.Signature

    def __get__(self, instance: object, owner: Any) -> inspect.Signature | None:
        return self.signature if instance is None and owner.__init__ is self.constructor else None
