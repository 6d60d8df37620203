"""One object for each type and constant, so that the passes compare and hash them by identity, at C's speed."""

from collections.abc import Hashable
from threading import Lock
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

# What is here cannot change, and leaves with the last kernel that uses it. So no kernel can affect another.
_instances: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_adding = Lock()

find = _instances.get


def intern(key: Hashable, candidate: T) -> T:
    """The instance under this key, which is the candidate if there was none."""
    with _adding:
        instance: T = _instances.setdefault(key, candidate)
    return instance


class Interned(type):
    """For a frozen dataclass: equal fields give the same instance."""

    def __call__(cls, *arguments: Hashable) -> Any:
        if (instance := find((cls, arguments))) is None:
            made = super().__call__(*arguments)
            with_defaults = tuple(getattr(made, field) for field in made.__match_args__)
            instance = intern((cls, arguments), intern((cls, with_defaults), made))
        return instance
