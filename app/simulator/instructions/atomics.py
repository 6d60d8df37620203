"""`atom` and `red`. The lanes that meet at one address take their turns in rising order."""

from collections.abc import Callable
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from app.simulator.instructions.decoding import Decoder, stack, unstack
from app.simulator.instructions.moves import take_element
from app.simulator.machine.blocks import Step
from app.simulator.machine.group import Group
from app.simulator.machine.regions import Request, Touch, Transfer, Use
from app.simulator.numerics.arrays import Array, replaceable, spread
from app.simulator.numerics.reals import REALS, Real, extremum, with_one_nan
from app.simulator.ptx.syntax import UnsupportedError

_TYPES = ("b16", "b32", "b64", "u32", "u64", "s32", "s64", "f16", "f16x2", "bf16", "bf16x2", "f32", "f64")
_LONG_QUEUE = 32


class _Operation(NamedTuple):
    update: Callable[..., Array]
    """From the old rows and the operands' rows to the new rows."""
    scan: Callable[..., Array | None] | None = None
    """From one old row and a queue of operands to that row and each later one, or None if it cannot."""


class Update(NamedTuple):
    name: str
    in_global: _Operation
    elsewhere: _Operation


def _accumulating(function: np.ufunc) -> _Operation:
    return _Operation(function, lambda old, queue: function.accumulate(np.vstack([old, queue]), 0, queue.dtype))


def _compare_and_swap(old: Array, compared: Array, swapped: Array) -> Array:
    return np.where(old == compared, swapped, old)


def _scan_compare_and_swap(old: Array, compared: Array, swapped: Array) -> Array:
    states, turn = np.empty((len(compared) + 1, 1), old.dtype), 0
    states[:] = old
    while len(winners := np.flatnonzero((compared[turn:] == states[turn]) & (swapped[turn:] != states[turn]))):
        turn += int(winners[0]) + 1
        states[turn:] = swapped[turn - 1]
    return states


def _swap_if_all_equal(old: Array, compared: Array, swapped: Array) -> Array:
    """For 128 bits, which are a row of two words."""
    return np.where(np.all(old == compared, axis=1, keepdims=True), swapped, old)


_WIDE_SWAP = _Operation(_swap_if_all_equal)
_INTEGER_OPERATIONS = MappingProxyType(
    {
        "add": _accumulating(np.add),
        "and": _accumulating(np.bitwise_and),
        "or": _accumulating(np.bitwise_or),
        "xor": _accumulating(np.bitwise_xor),
        "min": _accumulating(np.minimum),
        "max": _accumulating(np.maximum),
        "inc": _Operation(lambda old, limit: np.where(old >= limit, 0, old + 1)),
        "dec": _Operation(lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1)),
        "exch": _Operation(lambda _, new: new, lambda old, queue: np.vstack([old, queue])),
        "cas": _Operation(_compare_and_swap, _scan_compare_and_swap),
    }
)


def _half_operation(name: str, real: Real) -> _Operation:
    def update(old: Array, operand: Array) -> Array:
        a, b = real.unpack(old.ravel()), real.unpack(operand.ravel())
        return real.pack(a + b if name == "add" else extremum(a, b, name == "max")).reshape(old.shape)

    return _Operation(update)


def _flushing_add() -> _Operation:
    """In global memory, an f32 add treats subnormals as zero."""
    flush = REALS["f32"].flush

    def scan(old: Array, queue: Array) -> Array | None:
        sums = np.add.accumulate(np.vstack([old, flush(queue)]), 0)
        return sums if np.array_equal(flush(sums), sums, equal_nan=True) else None

    return _Operation(lambda old, operand: flush(flush(old) + flush(operand)), scan)


def _with_one_nan(operation: _Operation) -> _Operation:
    def scan(old: Array, queue: Array) -> Array | None:
        assert operation.scan
        states = operation.scan(old, queue)
        return None if states is None else np.vstack([old, with_one_nan(states[1:])])

    return _Operation(lambda old, operand: with_one_nan(operation.update(old, operand)), scan)


def _apply(operation: _Operation, touch: Touch, operands: list[Array], group: Group) -> tuple[Array, bool]:
    """Gives what each lane saw, and whether memory changed."""
    memory = touch.view(operands[0].dtype)
    order = np.argsort(touch.slots, kind="stable")
    starts = np.flatnonzero(np.diff(touch.slots[order], prepend=-1))
    cells, lengths = touch.slots[order[starts]], np.diff(starts, append=len(order))
    before, seen = memory[cells].tobytes(), np.empty_like(operands[0])
    for queue in np.flatnonzero(lengths > _LONG_QUEUE) if operation.scan else ():
        assert operation.scan
        turns = order[starts[queue] : starts[queue] + lengths[queue]]
        if (states := operation.scan(memory[cells[queue]], *(rows[turns] for rows in operands))) is not None:
            seen[turns], memory[cells[queue]], lengths[queue] = states[:-1], states[-1], 0
    queues = np.arange(len(cells))
    for turn in range(lengths.max()):
        queues = queues[lengths[queues] > turn]
        turns = order[starts[queues] + turn]
        seen[turns] = memory[cells[queues]]
        memory[cells[queues]] = operation.update(seen[turns], *(rows[turns] for rows in operands))
        group.batch.meter.count(0)
    return seen, memory[cells].tobytes() != before


def _update(group: Group, touch: Touch, update: Update, operands: list[Array]) -> Array:
    group.batch.events.updating(touch, update.name)
    operation = update.in_global if touch.region.storage.owner == "grid" else update.elsewhere
    seen, changed = _apply(operation, touch, operands, group)
    group.batch.memory.changes += changed
    return seen


@replaceable
def update_memory(group: Group, request: Request, addresses: Array, update: Update, operands: list[Array]) -> Array:
    """Gives the row that each lane saw."""
    batch = group.batch
    seen = np.empty_like(operands[0])
    for positions, touch in batch.memory.resolve(request, addresses, group.lanes):
        at = slice(None) if positions is None else positions
        seen[at] = _update(group, touch, update, [rows[at] for rows in operands])
    return seen


def start_update(
    group: Group, request: Request, addresses: Array, lanes: Array, update: Update, rows: Array
) -> list[Transfer]:
    """An asynchronous reduction. Memory changes at once, but for the checks it goes on until a wait covers it."""
    batch = group.batch
    transfers = []
    for positions, touch in batch.memory.resolve(request, addresses, lanes) if len(lanes) else ():
        _update(group, touch, update, [rows if positions is None else rows[positions]])
        transfers.append(batch.copies.start(touch))
    return transfers


def update_of(name: str, type_name: str) -> Update | None:
    """None if the type lacks that operation."""
    if not (real := REALS.get(type_name)):
        operation = _INTEGER_OPERATIONS[name]
    elif real.is_half and name in ("add", "min", "max"):
        operation = _half_operation(name, real)
    elif name == "add":
        operation = _accumulating(np.add)
    else:
        return None
    if type_name == "f32":
        return Update(name, _with_one_nan(_flushing_add()), _with_one_nan(operation))
    return Update(name, operation, operation)


def take_update(ins: Decoder, type_name: str) -> Update:
    if type_name in REALS and REALS[type_name].is_half:
        ins.flag("noftz")
    if not (update := update_of(ins.choice(*_INTEGER_OPERATIONS), type_name)):
        raise UnsupportedError("this form")
    return update


def _atomic(ins: Decoder) -> Step:
    order = ins.option("relaxed", "acquire", "release", "acq_rel") or "relaxed"
    scope = ins.scope()
    is_wide = "b128" in ins.modifiers
    type_name, count, size = take_element(ins, *_TYPES, "b128")
    update = take_update(ins, type_name)
    name = update.name
    if is_wide and name == "cas":
        update = Update(name, _WIDE_SWAP, _WIDE_SWAP)
    has_result = ins.opcode == "atom"
    operands = ins.expect(2 + has_result + (name == "cas") + ins.cache_hints())[has_result:]
    space, address = ins.address(operands[0], ins.space())
    readers = [ins.sources(operand, type_name, count) for operand in operands[1 : 3 if name == "cas" else 2]]
    writers = ins.targets(ins.operands[0], type_name, count) if has_result else None
    request = Request(space, size, ins.line, Use.ATOMIC_WRITE, scope=scope, reaches_cluster=ins.reaches_cluster(space))
    ins.note_access(request, operands[0], address)
    ins.traits.polls = has_result
    ins.traits.is_visible = True

    def step(group: Group) -> None:
        batch = group.batch
        lanes = group.lanes
        if order in ("release", "acq_rel"):
            batch.events.fenced(lanes, scope, True, False)
        values = [spread(stack(reader, group), len(lanes)) for reader in readers]
        seen = update_memory(group, request, address(group), update, values)
        if writers:
            unstack(writers, group, seen)
        if order in ("acquire", "acq_rel"):
            batch.events.fenced(lanes, scope, False, True)

    return step


DECODERS = MappingProxyType({"atom": _atomic, "red": _atomic})
