"""Turns a loop that only tests its state at the top into a range loop, in place. Only those are rotated or unrolled."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ir.compilation import Compilation
from ir.core import Const, Op, Region, Value
from ir.dialects import branch, cmp, general, launch, math
from ir.options import Options
from ir.passes.constants import evaluate
from ir.types import U32

_MOST_TRIPS_TRIED = 32
_MOST_OPS_TRIED = 16
_READ_METADATA = (launch.SHAPE, launch.STRIDE)


class _Test(NamedTuple):
    branch: Op
    condition: Value
    goes_on_if: bool


def count_loops(compilation: Compilation) -> None:
    regions = [compilation.kernel.body]
    for region in regions:
        for op in [op for op in region.ops if op.regions]:
            regions += op.regions
            if op.definition is branch.LOOP and (test := _test_of(op)):
                is_counted = _by_its_counter(op, test, region) or _by_trial(op, test, compilation.options)
                compilation.is_for_ptx_only |= is_counted


def _test_of(loop: Op) -> _Test | None:
    """The loop's one break, if it comes before any effect and leaves the state as it is."""
    body = loop.regions[0]
    first = next(op for op in body.ops if not op.definition.pure)
    if first.definition is not branch.IF or first.results or body.ops[-1].definition is not branch.YIELD:
        return None
    then, otherwise = (arm.ops[0] for arm in first.regions)
    goes_on_if = then.definition is branch.YIELD
    stays, leaves = (then, otherwise) if goes_on_if else (otherwise, then)
    if stays.definition is not branch.YIELD or list(branch.breaks_in(body)) != [leaves]:
        return None
    if list(leaves.operands) != list(body.args):
        return None
    condition = first.operands[0]
    if negation := condition.made_by(general.BOOL_NOT):
        return _Test(first, negation.operands[0], not goes_on_if)
    return _Test(first, condition, goes_on_if)


def _by_its_counter(loop: Op, test: _Test, outside: Region) -> bool:
    """`while i < end { ...; i += step }`"""
    body, comparison = loop.regions[0], test.condition.op
    ordering = comparison and cmp.ORDERINGS.get(comparison.definition)
    if not comparison or not ordering or ordering.is_negated == test.goes_on_if:
        return False
    index, end = ordering.sides(comparison)
    if index not in body.args:
        return False
    slot = body.args.index(index)
    advance = body.ops[-1].operands[slot].made_by(math.I_ADD)
    if not advance or index not in advance.operands:
        return False
    step = advance.operands[1 - advance.operands.index(index)]
    invariants = _ops_behind([end, step], body)
    if invariants is None or any(value in body.args for value in (end, step, *_operands_of(invariants))):
        return False
    after_the_test = body.ops[body.ops.index(test.branch) :]
    if any(op.definition in _READ_METADATA and op in after_the_test for op in invariants):
        return False  # A loop that makes no turn must not read it.
    position = outside.ops.index(loop)
    outside.ops[position:position] = invariants
    body.ops = [op for op in body.ops if op not in invariants]
    # The slot stays, for what follows the loop. Nothing in the body reads it any more.
    body.args = [Value(arg.type) if arg is index else arg for arg in body.args]
    _make_range_loop(loop, test, index, (loop.operands[slot], end, step))
    return True


def _by_trial(loop: Op, test: _Test, options: Options) -> bool:
    """The test rests on state that starts as constants, such as a stride that halves. So the turns can be counted."""
    body = loop.regions[0]
    following = dict(zip(body.args, body.ops[-1].operands, strict=True))
    ops = _ops_behind([test.condition], body)
    if ops is None:
        return False
    tested = [arg for arg in body.args if arg in _operands_of(ops)]
    ops = _ops_behind([test.condition, *(following[arg] for arg in tested)], body)
    if ops is None or len(ops) > _MOST_OPS_TRIED:
        return False
    state = {arg: initial for arg, initial in zip(body.args, loop.operands, strict=True) if arg in tested}
    for trips in range(_MOST_TRIPS_TRIED + 1):
        values = _evaluated(ops, state, options)
        if not isinstance(holds := values.get(test.condition), Const):
            return False
        if holds.value != test.goes_on_if:
            _make_range_loop(loop, test, Value(U32), [Const(U32, bound) for bound in (0, trips, 1)])
            return True
        state = {arg: values.get(following[arg], following[arg]) for arg in tested}
    return False


def _evaluated(ops: Sequence[Op], state: dict[Value, Value], options: Options) -> dict[Value, Value]:
    """The state, and each result that is a constant with it."""
    values = dict(state)
    for op in ops:
        trial = Op(op.definition, [values.get(value, value) for value in op.operands], op.attrs)
        trial.results = op.results
        if trial.operands and isinstance(trial.operands[0], Const) and (number := evaluate(trial, options)):
            values[op.result] = number
    return values


def _ops_behind(values: Sequence[Value], body: Region) -> list[Op] | None:
    """Those of the body that the values rest on, in its order. None if one has an effect."""
    needed, found = set(values), []
    for op in reversed(body.ops):
        if not needed.isdisjoint(op.results):
            if not op.definition.pure:
                return None
            found.append(op)
            needed.update(op.operands)
    return found[::-1]


def _operands_of(ops: Collection[Op]) -> set[Value]:
    return {value for op in ops for value in op.operands}


def _make_range_loop(loop: Op, test: _Test, counter: Value, bounds: Sequence[Value]) -> None:
    body = loop.regions[0]
    body.ops.remove(test.branch)
    body.args = [counter, *body.args]
    loop.definition = branch.RANGE_LOOP
    loop.operands = (*bounds, *loop.operands)
