"""The address operand of a load or store.

Unrolled code makes many accesses at fixed distances from one register. Only the first has all its lanes checked: the
others need only fit in the room that it leaves on either side.
"""

from dataclasses import replace

from app.simulator.instructions.decoding import Decoder
from app.simulator.machine.group import Group
from app.simulator.machine.regions import Piece, Request
from app.simulator.numerics.arrays import spread
from app.simulator.ptx.operands import Address, Operand

_MAX_REMEMBERED = 16
_PADDING = -1
"""The site of an element that is loaded only to make the access wider. Nothing uses it, so it is left out."""


class TrackedPointer:
    def __init__(self, ins: Decoder, operand: Operand, request: Request) -> None:
        space, self.read = ins.address(operand, request.space)
        assert isinstance(operand, Address)
        self.request = request if space == request.space else request._replace(space=space)
        self._register = ins.register(operand.base)
        self._offset = operand.offset
        self._key = (
            self._register,
            space,
            request.size,
            request.use,
            request.reaches_cluster,
            operand.offset % request.size,
        )

    def resolve(self, group: Group) -> list[Piece]:
        memory, request = group.batch.memory, self.request
        if self._register is None:
            return memory.resolve(request, self.read(group), group.lanes)
        base = group[self._register]
        known = group.accesses.get(self._key)
        if known and known[0] is base and (moved := known[2].moved(self._offset - known[1], request)):
            return [(None, moved)]
        pieces = memory.resolve(request, self.read(group), group.lanes)
        if len(pieces) == 1:
            if len(group.accesses) == _MAX_REMEMBERED:
                del group.accesses[next(iter(group.accesses))]
            group.accesses[self._key] = base, self._offset, pieces[0][1]
        return pieces

    def require_aligned(self, group: Group) -> None:
        request, addresses = self.request, spread(self.read(group), len(group.lanes))
        group.batch.memory.require_aligned(request, addresses, group.lanes, request.size, "a merged access")


class Parts:
    """The accesses that one instruction stands for. Each is checked by itself, so a finding names its own op."""

    def __init__(self, ins: Decoder, operand: Operand, count: int, request: Request) -> None:
        element = request.size // count
        self.whole = TrackedPointer(ins, operand, request)
        ins.note_access(self.whole.request, operand, self.whole.read)
        self.pointers = [(slice(count), self.whole)]
        """Each with the elements that it moves."""
        if sites := ins.element_sites or _sites_without_padding(ins, count, element):
            assert isinstance(operand, Address)
            self.pointers = []
            start = 0
            for site, length in _runs(sites):
                moved = replace(operand, offset=operand.offset + start * element)
                pointer = TrackedPointer(ins, moved, request._replace(size=length * element, line=site))
                if site != _PADDING:
                    self.pointers.append((slice(start, start + length), pointer))
                start += length

    def resolve(self, group: Group) -> list[tuple[slice, list[Piece]]]:
        resolved = [(elements, pointer.resolve(group)) for elements, pointer in self.pointers]
        if self.pointers[0][1].request.size < self.whole.request.size:
            self.whole.require_aligned(group)
        return resolved


def _sites_without_padding(ins: Decoder, count: int, element: int) -> tuple[int, ...]:
    if not ins.used_bytes:
        return ()
    first_element = (1 << element) - 1
    return tuple(ins.line if ins.used_bytes & (first_element << nth * element) else _PADDING for nth in range(count))


def _runs(sites: tuple[int, ...]) -> list[tuple[int, int]]:
    """Each site with how many elements in a row are its own. A pair counts as one only where it is aligned."""
    if len(set(sites)) == 1:
        return [(sites[0], len(sites))]
    middle = len(sites) // 2
    return _runs(sites[:middle]) + _runs(sites[middle:])
