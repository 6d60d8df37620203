"""The address operand of a load or store.

Unrolled code makes many accesses at fixed distances from one register. Only the first has all its lanes checked: the
others need only fit in the room that it leaves on either side.
"""

from app.simulator.checks.shadow import Piece, Use
from app.simulator.instructions.decoding import Decoder
from app.simulator.machine.memory import Request
from app.simulator.machine.registers import Group
from app.simulator.machine.threads import spread
from app.simulator.ptx.syntax import AddressOperand, Operand

_MAX_REMEMBERED = 16


class TrackedPointer:
    def __init__(self, ins: Decoder, operand: Operand, space: str, size: int, use: Use, line: int) -> None:
        self.space, self._read = ins.address(operand, space)
        assert isinstance(operand, AddressOperand)
        self._request = Request(self.space, size, line, use)
        self._register, self._offset = ins.register(operand.base), operand.offset
        self._key = (self._register, self.space, size, use, operand.offset % size)

    def resolve(self, group: Group) -> list[Piece]:
        memory, request = group.batch.memory, self._request
        if self._register is None:
            return memory.resolve(request, self._read(group), group.lanes)
        base = group[self._register]
        known = group.accesses.get(self._key)
        if known and known[0] is base and (moved := known[2].moved(self._offset - known[1], request.line)):
            return [(None, moved)]
        pieces = memory.resolve(request, self._read(group), group.lanes)
        if len(pieces) == 1:
            if len(group.accesses) == _MAX_REMEMBERED:
                del group.accesses[next(iter(group.accesses))]
            group.accesses[self._key] = base, self._offset, pieces[0][1]
        return pieces

    def require_aligned(self, group: Group) -> None:
        request, addresses = self._request, spread(self._read(group), len(group.lanes))
        group.batch.memory.require_aligned(request, addresses, group.lanes, request.size, "a merged access")


class Parts:
    """The accesses that one instruction stands for. Each is checked by itself, so a finding names its own op."""

    def __init__(self, ins: Decoder, operand: Operand, count: int, size: int, use: Use) -> None:
        space, element = ins.space(), size // count
        self.whole = TrackedPointer(ins, operand, space, size, use, ins.line)
        self.pointers = [(slice(count), self.whole)]
        """Each with the elements that it moves."""
        if ins.element_sites:
            assert isinstance(operand, AddressOperand)
            self.pointers, start = [], 0
            for site, length in _runs(ins.element_sites):
                moved = operand._replace(offset=operand.offset + start * element)
                self.pointers.append(
                    (slice(start, start + length), TrackedPointer(ins, moved, space, length * element, use, site))
                )
                start += length

    def resolve(self, group: Group) -> list[tuple[slice, list[Piece]]]:
        resolved = [(elements, pointer.resolve(group)) for elements, pointer in self.pointers]
        if len(resolved) > 1:
            self.whole.require_aligned(group)
        return resolved


def _runs(sites: tuple[int, ...]) -> list[tuple[int, int]]:
    """Each site with how many elements in a row are its own. A pair counts as one only where it is aligned."""
    if len(set(sites)) == 1:
        return [(sites[0], len(sites))]
    middle = len(sites) // 2
    return _runs(sites[:middle]) + _runs(sites[middle:])
