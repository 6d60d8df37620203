"""What a step finds in place of its group while it is traced.

These have only what the native engine knows. A step that asks for more raises an error, and so is never run natively.
"""

from collections.abc import Callable, Sequence
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from app.simulator.instructions import atomics, matrix, sync, warp
from app.simulator.machine.cube_barriers import Site
from app.simulator.machine.layout import LOCAL, PARAMETERS, REGION_SHIFT, SHARED, Window
from app.simulator.machine.regions import MemoryScope, Request, Use
from app.simulator.machine.registers import RegisterTypes
from app.simulator.machine.threads import WARP
from app.simulator.native import shadow, sums
from app.simulator.native.accesses import LOADS, SPACES, Access, Kind, routine_for
from app.simulator.native.operations import ForEachPlane
from app.simulator.native.state import UNWRITTEN, Region, Status
from app.simulator.native.tracing.functions import Variable, any_of, lowest_bit, to_flags, to_mask
from app.simulator.native.tracing.listing import BOOL, WORD, Traced, UntraceableError
from app.simulator.native.tracing.values import Value, lift
from app.simulator.numerics.arrays import Array

_LANES = np.arange(WARP)
_KNOWN_FIELDS = ("space", "size", "line", "use", "scope", "is_read_only", "is_volatile", "reaches_cluster")
"""Any other of a request must have its default."""
_KINDS = MappingProxyType(
    {
        Use.READ: Kind.LOAD,
        Use.WRITE: Kind.STORE,
        Use.ATOMIC_READ: Kind.ATOMIC_LOAD,
        Use.ATOMIC_WRITE: Kind.ATOMIC_STORE,
    }
)


class TracedGroup(dict[int, Any]):
    """One plane's threads."""

    partners = None

    def __init__(self, registers: RegisterTypes) -> None:
        self.code = code = ForEachPlane()
        self.lanes = _LANES
        self.accesses: dict[object, object] = {}
        self.memory = _Memory(code)
        self.batch = SimpleNamespace(
            memory=self.memory,
            events=_Events(code),
            threads=_Threads(code),
            barriers=SimpleNamespace(arrive=_arrive),
            run=SimpleNamespace(has_exact_sums=True, exact_sums=sums.traced),
        )
        self._dtypes = registers.dtypes
        self._results: dict[int, Any] = {}

    def __missing__(self, register: int) -> Traced:
        values = self.code.read(register, self._dtypes[register])
        super().__setitem__(register, values)
        return values

    def __setitem__(self, register: int, values: Any) -> None:
        dtype = self._dtypes[register]
        if values.itemsize != dtype.itemsize or (values.dtype == BOOL) != (dtype == BOOL):
            raise UntraceableError("a result of another size than its register")
        self._results[register] = values
        super().__setitem__(register, values)

    @property
    def present(self) -> Traced:
        self.code.needs_planes = True
        return lift(self.code, self.code.present, np.dtype(np.uint32), (WARP,))

    def twin_of(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _TWINS[function]

    def save(self) -> None:
        self.memory.check_unused()
        for values in self._results.values():
            self.code.require_no_open_nan(values)
        self.code.write({register: self.code.by_lane(values) for register, values in self._results.items()})


class _Threads:
    def __init__(self, code: ForEachPlane) -> None:
        self._code = code

    @property
    def lane(self) -> Array:
        self._code.needs_planes = True
        return _LANES

    def pick(self, table: Array, lanes: Array) -> Array:
        return table[lanes]


class _Events:
    def __init__(self, code: ForEachPlane) -> None:
        self._code = code

    def fenced(self, lanes: Array, scope: MemoryScope, releases: bool, acquires: bool) -> None:
        """A fence only adds order, so without it the check can only suspect more."""

    def shuffled_from_nobody(self, is_absent: Traced) -> None:
        self._code.give_up_if(is_absent, Status.UNDEFINED)

    def planes_synced(self, lanes: Array) -> None:
        if lanes is not _LANES or not self._code.is_whole:
            raise UntraceableError("a sync of some lanes")
        self._code.plane.floor = shadow.tick(self._code.machine)


def _arrive(lanes: Array, names: Array, site: Site, votes: Array | None) -> None:
    """The gate that follows does the work."""
    if not isinstance(names, np.ndarray) or names.any() or votes is not None or site.mode != "sync":
        raise UntraceableError("a barrier other than the plain one")


class _Accesses(NamedTuple):
    """In place of a `Touch`, though nothing is checked until it is used."""

    request: Request
    addresses: Any
    lanes: Array

    def moved(self, distance: int, request: Request) -> None:
        return None


_Pieces = list[tuple[None, _Accesses]]


class _Memory:
    def __init__(self, code: ForEachPlane) -> None:
        self._code = code
        self._unused: dict[int, _Accesses] = {}

    def resolve(self, request: Request, addresses: Any, lanes: Array) -> _Pieces:
        known = Request(**{name: getattr(request, name) for name in _KNOWN_FIELDS})
        if request != known or request.space not in (*SPACES, "const") or request.use not in _KINDS:
            raise UntraceableError("this kind of access")
        accesses = _Accesses(request, addresses, lanes)
        self._unused[id(accesses)] = accesses
        return [(None, accesses)]

    def check_unused(self) -> None:
        for accesses in list(self._unused.values()):
            self._access(accesses, Kind.PROBE, None)

    def require_aligned(self, request: Request, addresses: Any, lanes: Array, alignment: int, what: str) -> None:
        self._code.give_up_if(addresses & (alignment - 1) != 0, Status.OUTSIDE)

    def load(self, pieces: _Pieces, dtype: np.dtype) -> Traced:
        ((_, accesses),) = pieces
        request = accesses.request
        shape = (len(accesses.lanes), request.size // dtype.itemsize)
        if request.space == "param" and not isinstance(accesses.addresses, Value):
            return lift(self._code, self._parameter(accesses, dtype), dtype, shape)
        kind = Kind.READ_ONLY_LOAD if request.is_read_only else _KINDS[request.use]
        rows, places = self._access(accesses, kind, None)
        word = _word_of(request)
        loaded = self._code.load(rows, word, (_rounded_up(places), request.size // word.itemsize))
        return loaded[places].view(dtype)

    def _parameter(self, accesses: _Accesses, dtype: np.dtype) -> Traced:
        code, size = self._code, accesses.request.size
        del self._unused[id(accesses)]
        (address,) = accesses.addresses.tolist()
        if address < 0 or address % size or accesses.request.use is not Use.READ:
            raise UntraceableError("this parameter")
        region = Region(code.machine.regions + PARAMETERS * Region.size)
        offset = code.given(address)
        code.leave_if(offset > region.length - size, Status.OUTSIDE)
        return code.load(region.data + offset, dtype, (1, size // dtype.itemsize))

    def store(self, pieces: _Pieces, rows: Any) -> None:
        ((_, accesses),) = pieces
        rows = lift(self._code, rows, rows.dtype, (len(accesses.lanes), rows.shape[1]))
        self._access(accesses, _KINDS[accesses.request.use], rows.view(_word_of(accesses.request)))

    def pointers(self, request: Request, addresses: Any, kind: Kind) -> Traced:
        """The address of an array with each lane's."""
        ((_, accesses),) = self.resolve(request, addresses, _LANES)
        return self._access(accesses, kind, None)[0]

    def _access(self, accesses: _Accesses, kind: Kind, given: Traced | None) -> tuple[Traced, Array]:
        """A lane may make several, and each round has one for each. Gives the rows' address, and each access's row."""
        code = self._code
        request, addresses, lanes = self._unused.pop(id(accesses))
        if lanes is not _LANES:
            code.mix_lanes()
        places = _rounds_of(lanes) * WARP + lanes
        sources = np.zeros(_rounded_up(places), np.intp)
        sources[places] = np.arange(len(places))
        access = Access("global" if request.space == "const" else request.space, kind, request.size)
        code.accesses.add(access)
        addresses = lift(code, addresses, WORD, lanes.shape)
        row_bytes = request.size if given is not None or kind in LOADS else WORD.itemsize
        rows = code.scratch(len(sources) * row_bytes) if given is None else code.spill(given[sources])
        for start in range(0, len(sources), WARP):
            these = addresses[sources[start : start + WARP]]
            low = code.spill(these.astype(np.uint32))
            high = low if access.space in ("shared", "local") else code.spill((these >> 32).astype(np.uint32))
            mask = sum(1 << place - start for place in places.tolist() if start <= place < start + WARP)
            arguments = code.machine.address, code.plane.address, code.present & mask, low, high
            code.call(routine_for(access), *arguments, rows + start * row_bytes)
        return rows, places


def _word_of(request: Request) -> np.dtype:
    return np.dtype(f"u{min(request.size, 4)}")


def _rounds_of(lanes: Array) -> Array:
    """For each access, how many its lane has made before."""
    earlier: Array = np.tril(lanes[:, None] == lanes, -1).sum(axis=1)
    return earlier


def _rounded_up(places: Array) -> int:
    return (int(places.max()) // WARP + 1) * WARP


def declare(group: TracedGroup, window: Window) -> None:
    """A local array starts anew."""
    code = group.code
    region = Region(code.machine.local_regions + Region.size)
    start = region.marks + code.given(window.offset)
    with code.each_bit(code.present) as lane:
        code.fill(
            start + (code.plane.first_lane + lane) * code.machine.local_stride, UNWRITTEN, code.given(window.size)
        )


def _update_memory(
    group: TracedGroup, request: Request, addresses: Any, update: atomics.Update, operands: Sequence[Any]
) -> Traced:
    """The lanes take their turns in rising order."""
    code = group.code
    pointers = group.memory.pointers(request, addresses, Kind.EXCHANGE if update.name == "exch" else Kind.UPDATE)
    dtype, row = operands[0].dtype, (1, operands[0].shape[1])
    given = [code.spill(code.by_lane(rows)) for rows in operands]
    seen = code.scratch(WARP * request.size)
    is_global = lift(code, np.bool_(request.space == "global"), BOOL, ())
    if request.space == "generic":
        number = lift(code, addresses, WORD, (WARP,)).element(lowest_bit(code.present)) >> REGION_SHIFT
        is_global = (number != SHARED) & (number != LOCAL)
    with code.each_bit(code.present) as lane:
        place = code.load(pointers + lane * WORD.itemsize)
        old = code.load(place, dtype, row)
        rows = [code.load(each + lane * request.size, dtype, row) for each in given]
        new: Traced = np.where(is_global, update.in_global.update(old, *rows), update.elsewhere.update(old, *rows))
        if new.dtype != dtype or new.shape != row:
            raise UntraceableError("an update that changes its type")
        code.require_no_open_nan(new)
        code.store(place, new)
        code.store(seen + lane * request.size, old)
        with code.when(any_of(new.view(np.uint8) != old.view(np.uint8))):
            code.machine.idle_rounds = 0
    return code.load(seen, dtype, (WARP, row[1]))


def _from_lanes(group: TracedGroup, values: Any, sources: Any) -> Traced:
    code = group.code
    code.needs_planes = True
    values = code.by_lane(values)
    table = code.spill(np.where(to_flags(code.present, WARP), values, values.dtype.type(0)))
    positions = code.spill(code.by_lane(sources).astype(np.uint8) & (WARP - 1))
    result = code.scratch(values.nbytes)
    with code.count(0, WARP) as lane:
        source = code.load(positions + lane, np.uint8).astype(WORD)
        code.store(result + lane * values.itemsize, code.load(table + source * values.itemsize, values.dtype))
    return code.load(result, values.dtype, (WARP,))


def _ballot_of(group: TracedGroup, votes: Any) -> Traced:
    return group.present & to_mask(group.code.by_lane(votes)).astype(np.uint32)


def _differs_in_its_plane(group: TracedGroup, values: Any) -> Traced:
    values = group.code.by_lane(values)
    return _ballot_of(group, values != values.element(lowest_bit(group.code.present))) != 0


def _reduce_among(group: TracedGroup, members: Callable[[Any], Any], function: np.ufunc, own: Any) -> Traced:
    code = group.code
    code.assume_none(members(group) & group.present != group.present)
    own = code.by_lane(own)
    total = Variable(code, own.element(lowest_bit(code.present)))
    with code.each_bit(code.present & (code.present - 1)) as lane:
        total.value = function(total.value, own.element(lane))
    return lift(code, total.value, own.dtype, (WARP,))


def _sync_members(group: TracedGroup, met: Traced) -> None:
    """A barrier of only some lanes is left out, as a fence is."""
    code = group.code
    with code.when(to_mask(met != code.plane.alive.astype(np.uint32)) & code.present == 0):
        code.plane.floor = shadow.tick(code.machine)


_TWINS: MappingProxyType[Callable[..., Any], Callable[..., Any]] = MappingProxyType(
    {
        atomics.update_memory: _update_memory,
        matrix.require_whole_warps: lambda group, line: group.code.mix_lanes(),
        sync.sync_members: _sync_members,
        warp.ballot_of: _ballot_of,
        warp.differs_in_its_plane: _differs_in_its_plane,
        warp.from_lanes: _from_lanes,
        warp.reduce_among: _reduce_among,
    }
)
