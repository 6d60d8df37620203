"""What becomes of the loops that stay: some do several turns at a time, and the assembler must leave the largest alone.

It would unroll a short body itself, but with a dozen instructions of set-up that an inner loop of few turns pays each
time. A nest with constant counts it unrolls whole, which can take it half a minute.
"""

from collections.abc import Sequence

from ir.core import Const, Op, Region, Value, constant
from ir.cuda.legalise.legal import LIBRARY
from ir.cuda.machine.loops import if_it_runs
from ir.dialects import bitwise, branch, cmp, general, math, memory, vector
from ir.passes import markers
from ir.passes.base import Loop, Pass, Repeat
from ir.passes.rewriter import Rewriter
from ir.passes.unrolling import has_budget, pay_for, trips_of
from ir.types import Kind

_TURNS_BY_COST = ((8, 3), (4, 12), (2, 48))
"""How many turns are done at a time, up to which cost of one."""
_FEW_TRIPS = 4
"""No unrolling could pay for its set-up."""
_MOST_TRIPS_LEFT_ALONE = 32
"""The assembler may do without such a loop altogether."""
_LARGEST_NEST = 4096
"""In ops, once unrolled."""
_LONGEST_STEP = 2**16
_MARKERS = (markers.OVERRUN, markers.CAUGHT)
_BRANCH = 3
_FREE = frozenset({branch.YIELD, general.REINTERPRET_CAST, vector.EXTRACT, vector.CONSTRUCT, vector.BROADCAST})
_DIVISIONS = frozenset({math.U_DIV, math.U_REM, math.S_DIV, math.S_REM, math.S_MOD_FLOOR, math.F_DIV})


class UnrollPartly(Pass):
    def __init__(self, b: Rewriter) -> None:
        super().__init__(b)
        self.is_idle = not b.options.optimize
        self._sizes: dict[Region, int] = {}

    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        if not loop.bounds:
            return proceed(loop)
        trips, most_trips = self.b.ranges.trip_count(loop.bounds), self.b.ranges.most_trips(loop.bounds)
        if trips is None and most_trips is not None and most_trips <= _FEW_TRIPS:
            has_breaks = loop.source is not None and any(branch.breaks_in(loop.source.regions[0]))
            if most_trips > 1 or has_breaks:
                return proceed(loop._replace(stays_rolled=True))
            return self._at_most_once(loop)
        if loop.source is None:
            return proceed(loop)
        body = loop.source.regions[0]
        may_pay = _has_loads(body) if trips is None else trips > _MOST_TRIPS_LEFT_ALONE
        if may_pay and (turns := self._turns(loop, body)) > 1:
            return self._in_two_loops(loop, turns)
        is_too_large = trips is not None and trips * self._size(body) > _LARGEST_NEST
        return proceed(loop._replace(stays_rolled=is_too_large))

    def _at_most_once(self, loop: Loop) -> Sequence[Value]:
        start = loop.bounds[0]
        return if_it_runs(self.b, loop, lambda: loop.body(start, *loop.initial))

    def _size(self, region: Region) -> int:
        """How many ops it has with each constant count unrolled."""
        if region not in self._sizes:
            self._sizes[region] = len(region.ops) + sum(
                (trips_of(op) or 1) * self._size(inner) for op in region.ops for inner in op.regions
            )
        return self._sizes[region]

    def _turns(self, loop: Loop, body: Region) -> int:
        start, _, step = loop.bounds
        if step.scalar.bits < 32 or not isinstance(step, Const) or not has_budget(self.b):
            return 1
        if not 0 < step.value <= _LONGEST_STEP or step.value.bit_count() != 1:
            return 1
        if step.value > 1 and not isinstance(start, Const):  # The units share the turns, so each has few.
            return 1
        cost = 0
        for op in body.walk():
            cost += _cost(op)
            if cost > _TURNS_BY_COST[-1][1] or not _can_overlap(op):
                return 1
        return next(turns for turns, most in _TURNS_BY_COST if cost <= most)

    def _in_two_loops(self, loop: Loop, turns: int) -> Sequence[Value]:
        """The first runs while whole groups of turns fit before the end, so its counter cannot wrap."""
        b, (start, end, step) = self.b, loop.bounds
        assert isinstance(step, Const)
        stride, first_op = turns * step.value, len(b.ops)
        distance = b(math.I_SUB, b(cmp.S_MAX if step.scalar.kind is Kind.SIGNED else cmp.U_MAX, end, start), start)
        middle = b(math.I_ADD, start, b(bitwise.AND, distance, constant(step.type, -stride)))

        def group(counter: Value, *initial: Value) -> Sequence[Value]:
            state: Sequence[Value] = initial
            for offset in range(0, stride, step.value):
                state = loop.body(b(math.I_ADD, counter, offset), *state) or ()
            return state

        state = b.repeat(Loop(group, loop.initial, (start, middle, Const(step.type, stride)), stays_rolled=True))
        rest = Loop(loop.body, state, (middle, end, step), stays_rolled=True)
        state = self._at_most_once(rest) if stride == 2 else b.repeat(rest)
        pay_for(b, b.ops[first_op:])
        return state


def _has_loads(body: Region) -> bool:
    return any(op.definition is memory.LOAD for op in body.walk())


def _can_overlap(op: Op) -> bool:
    """Whether the next turn's loads may start before it is done. Only that makes the copies worth their size."""
    if op.definition in LIBRARY or (op.definition in _DIVISIONS and not isinstance(op.operands[1], Const)):
        return False  # Beside such a routine, the loop's own instructions are nothing.
    if op.definition.pure or op.definition in (memory.STORE, branch.IF, branch.YIELD):
        return True
    return op.definition is memory.LOAD or op.effects.remark or op.definition in _MARKERS


def _cost(op: Op) -> int:
    """Roughly, in instructions."""
    if op.definition in _FREE:
        return 0
    if op.definition is branch.IF:
        return _BRANCH
    return op.result.lanes if op.definition.lanewise else 1
