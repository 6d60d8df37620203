"""Control flow. A region's results and a loop's state are registers, which its terminators fill."""

from collections import Counter
from collections.abc import Sequence

from ir.core import Const, Op, Region, Value
from ir.cuda.assembler_faults import must_not_unroll
from ir.cuda.ptx.writer import PREDICATES, OpenLoop, Print, PtxWriter, Register
from ir.declare import OpDef
from ir.dialects import branch
from ir.passes import markers
from ir.passes.base import STAYS_ROLLED


def _fill(w: PtxWriter, targets: Sequence[Register], values: Sequence[Value], since: int) -> None:
    """Give all targets their values at once.

    A register that was first written after line `since`, and after the target was last needed, becomes the target.
    """
    sources = list(map(w.source, values))
    for source in sources:
        source.touched = len(w.lines)
    moves = []
    for target, source in zip(targets, sources, strict=True):
        if source.born >= since and source.born >= target.touched and source is not target:
            source.born = -1
            w.merged.append((source, target))
        elif source is not target:
            moves.append((target, source))
    _move_in_parallel(w, moves)
    for target in targets:
        target.touched = len(w.lines)


def _move_in_parallel(w: PtxWriter, moves: list[tuple[Register, Register]]) -> None:
    """A register is written only once every move has read it. A copy breaks each cycle."""
    sources = dict(moves)
    readers = Counter(sources.values())
    ready = [target for target in reversed(sources) if not readers[target]]
    while sources:
        if not ready:
            reader, blocked = next(iter(sources.items()))
            sources[reader] = w.copied(blocked)
            ready.append(blocked)
        target = ready.pop()
        source = sources.pop(target)
        w.move(target, source)
        readers[source] -= 1
        if not readers[source] and source in sources:
            ready.append(source)


def _arm(w: PtxWriter, region: Region, results: Sequence[Register]) -> bool:
    """Says whether control comes out at its end."""
    since, last = len(w.lines), region.ops[-1]
    w.region(region)
    if last.definition is branch.YIELD:
        _fill(w, results, last.operands, since)
    return last.definition is branch.YIELD


def _only_yields(region: Region) -> bool:
    return region.ops[0].definition is branch.YIELD


def _jump(w: PtxWriter, label: str, condition: Register | None = None, when: bool = True) -> None:
    if condition is None:
        w.line(f"\tbra {label};")
    else:
        w.line(f"\t@{'' if when else '!'}%s bra {label};", condition)


def _if(w: PtxWriter, op: Op) -> None:
    _print_arms(w, op)
    if any(region.ops[-1].definition is not branch.YIELD for region in op.regions):
        _mark_loop(w)  # If the assembler folds an exit away, the mark before that goes with it.


def _print_arms(w: PtxWriter, op: Op) -> None:
    condition, (first, second), when = w.operand(op.operands[0]), op.regions, True
    if _only_yields(first):
        first, second, when = second, first, False
    end = w.label()
    if _only_yields(second):
        results = _started_as(w, op.results, second.ops[0].operands)
        if first.ops[-1].definition is branch.YIELD:
            _offer_to_loops(w, results, first.ops[-1].operands, second.ops[0].operands)
        if not _leaves_at_once(w, first, condition, when):
            _jump(w, end, condition, not when)
            _arm(w, first, results)
            w.line(f"{end}:")
        return
    results, otherwise = list(map(w.define, op.results)), w.label()
    _jump(w, otherwise, condition, not when)
    if _arm(w, first, results):
        _jump(w, end)
    w.line(f"{otherwise}:")
    _arm(w, second, results)
    w.line(f"{end}:")


def _started_as(w: PtxWriter, values: Sequence[Value], starts: Sequence[Value]) -> list[Register]:
    for value, start in zip(values, starts, strict=True):
        if value not in w.registers:
            w.move(w.define(value), w.source(start))
    return [w.registers[value] for value in values]


def _offer_to_loops(
    w: PtxWriter, results: Sequence[Register], yielded: Sequence[Value], defaults: Sequence[Value]
) -> None:
    """A loop that may be skipped can keep its state in the results, which already hold its first values."""
    for result, value, default in zip(results, yielded, defaults, strict=True):
        if (loop := value.op) and loop.definition in branch.LOOPS and value not in w.registers:
            slot = loop.results.index(value)
            if loop.group("initial")[slot] is default:
                w.registers.setdefault(loop.regions[0].args[branch.state_of(loop)][slot], result)


def _leaves_at_once(w: PtxWriter, region: Region, condition: Register, when: bool) -> bool:
    """A region that is just a jump needs no jump around it."""
    op = region.ops[0]
    if op.definition is branch.RETURN:
        w.line(f"\t@{'' if when else '!'}%s ret;", condition)
        return True
    if op.definition is not branch.BREAK:
        return False
    state, end, _ = w.loops[-1]
    if list(map(w.source, op.operands)) != list(state):
        return False
    _fill(w, state, op.operands, len(w.lines))
    _jump(w, end, condition, when)
    return True


def _switch(w: PtxWriter, op: Op) -> None:
    (value,), (default, *cases) = op.operands, op.regions
    results, end = list(map(w.define, op.results)), w.label()
    labels = [w.label() for _ in cases]
    for case, label in zip(op.attrs["cases"], labels, strict=True):
        matches = w.fresh(PREDICATES)
        test = w.mnemonic("\tsetp.eq.{type} %s, %s, %s;", value.type)
        w.line(test, matches, w.operand(value), w.operand(Const(value.type, case)))
        _jump(w, label, matches)
    for region, following in zip((default, *cases), (*labels, end), strict=True):
        if _arm(w, region, results) and following != end:
            _jump(w, end)
        w.line(f"{following}:")


def _loop(w: PtxWriter, op: Op) -> None:
    """A range loop is known to run at least once."""
    body, top, end = op.regions[0], w.label(), w.label()
    is_range = op.definition is branch.RANGE_LOOP
    starts = [op.operands[0], *op.group("initial")] if is_range else op.operands
    state = _started_as(w, body.args, starts)[branch.state_of(op)]
    w.registers.update(zip(op.results, state, strict=True))
    w.line(f"{top}:")
    w.loops.append(OpenLoop(state, end, STAYS_ROLLED in op.attrs or must_not_unroll(op)))
    _mark_loop(w)
    if _arm(w, body, state):
        _jump(w, top, _advance(w, body.args[0], *op.operands[1:3]) if is_range else None)
    w.loops.pop()
    w.line(f"{end}:")


def _mark_loop(w: PtxWriter) -> None:
    if w.loops and w.loops[-1].must_not_unroll:
        w.line('\t.pragma "nounroll";')


def _advance(w: PtxWriter, counter: Value, end: Value, step: Value) -> Register:
    """Returns whether the loop goes on."""
    register, ty, goes_on = w.operand(counter), counter.scalar, w.fresh(PREDICATES)
    w.line(w.mnemonic("\tadd.{signed} %s, %s, %s;", ty), register, register, w.operand(step))
    if ty.bits < 32:
        wide = w.mnemonic("{type}", ty)
        w.line(f"\tcvt.{wide}.{wide[0]}{ty.bits} %s, %s;", register, register)
    w.line(w.mnemonic("\tsetp.lt.{type} %s, %s, %s;", ty), goes_on, register, w.operand(end))
    return goes_on


def _branched(w: PtxWriter, op: Op) -> None:
    """Jumps that lead nowhere, which the assembler drops."""
    conditions, end = list(map(w.operand, op.operands)), w.label()
    for condition, goes_on_if in zip(conditions, (*op.attrs["only_if"], True), strict=True):
        _jump(w, end, condition, not goes_on_if)
    w.line(f"{end}:")


def _break(w: PtxWriter, op: Op) -> None:
    state, end, _ = w.loops[-1]
    _fill(w, state, op.operands, len(w.lines))
    _jump(w, end)


TABLE: dict[OpDef, Print] = {
    branch.IF: _if,
    branch.SWITCH: _switch,
    branch.RANGE_LOOP: _loop,
    branch.LOOP: _loop,
    branch.YIELD: lambda _, __: None,
    branch.BREAK: _break,
    markers.BRANCHED: _branched,
    branch.RETURN: lambda w, _: w.line("\tret;"),
    branch.UNREACHABLE: lambda w, _: w.line("\ttrap;"),
}
