"""A mapping whose entries last to the end of the region that made them."""

from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Scopes(Generic[K, V]):
    def __init__(self) -> None:
        self.visible: dict[K, V] = {}
        self._hidden: dict[K, V | None] = {}
        self._outer: list[dict[K, V | None]] = []

    def bind(self, key: K, value: V) -> None:
        self._hidden.setdefault(key, self.visible.get(key))
        self.visible[key] = value

    def is_from_outside(self, key: K) -> bool:
        return key in self.visible and key not in self._hidden

    def nested(self) -> "Scopes[K, V]":
        """For a `with` statement. Every region pays for one, and `contextmanager` would cost several times as much."""
        return self

    def __enter__(self) -> None:
        self._outer.append(self._hidden)
        self._hidden = {}

    def __exit__(self, *_: object) -> None:
        for key, value in self._hidden.items():
            if value is None:
                del self.visible[key]
            else:
                self.visible[key] = value
        self._hidden = self._outer.pop()
