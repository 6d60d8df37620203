"""Common subexpressions: finds an earlier op, in this region or one around it, that gave the same results."""

from collections.abc import Container, Hashable, Sequence

from ir.core import Op, Value
from ir.declare import Effects
from ir.options import Options
from ir.types import Pointer, TensorMapHandle


class ValueTable:
    """A read's key holds the version of its memory, which every write or synchronisation since then has raised."""

    def __init__(self, options: Options) -> None:
        self.known: dict[Hashable, Sequence[Value]] = {}
        self.scope: list[Hashable] = []
        """The keys that end with the region in hand."""
        self.unchanging: Container[Hashable] = ()
        """The buffers that nothing writes while the kernel runs."""
        self._buffers_overlap = options.overlapping_buffers
        self._versions: dict[Hashable, int] = {}
        self._epoch = 0

    def enter(self) -> list[Hashable]:
        outer, self.scope = self.scope, []
        return outer

    def leave(self, outer: list[Hashable]) -> None:
        for key in self.scope:
            self.known.pop(key, None)
        self.scope = outer

    def key(self, op: Op, effects: Effects) -> Hashable:
        key = op.definition, op.operands, op.results[0].type, *op.attrs.items()
        if not effects.reads:
            return key
        memories = [memory for memory in self._memories(op, effects.reads) if memory not in self.unchanging]
        return (key, self._epoch, *map(self._versions.get, memories)) if memories else key

    def note(self, op: Op, effects: Effects) -> None:
        """Account for an op that is kept."""
        if effects.orders:
            self.forget_memory()
        elif effects.writes:
            for memory in self._memories(op, effects.writes):
                self._versions[memory] = self._versions.get(memory, 0) + 1

    def forget_memory(self) -> None:
        self._epoch += 1

    def _memories(self, op: Op, operands: Sequence[str]) -> list[Hashable]:
        """Two accesses can meet only in the same one of these."""
        memories: list[Hashable] = []
        for value in op.groups(operands):
            ty = value.type
            if isinstance(ty, Pointer) and ty.binding is None:
                memories.append(ty.space)
            elif isinstance(ty, Pointer | TensorMapHandle):
                memories.append("Global" if self._buffers_overlap else ty.binding)
        return memories
