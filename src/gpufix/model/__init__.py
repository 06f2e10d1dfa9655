"""The data that every other package exchanges. Standard library of Python 3.8 only: it travels to the target."""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    """Loads a module when it is first named, so that the codec and `get_type_hints` can follow a class's full name."""
    try:
        return import_module(f"{__name__}.{name}")
    except ModuleNotFoundError:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}") from None
