"""The one place that decides which loops are unrolled whole. All copies of a kernel draw on one budget.

A loop is "needed" if it keeps a local array out of registers: once it is unrolled, only constants index the array.
Any other is unrolled only to save its overhead.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from ir.compilation import Compilation, Growth
from ir.core import Const, Kernel, Op, Region, Value
from ir.dialects import branch, math, memory, text
from ir.passes.base import Loop, Pass, Repeat
from ir.passes.rewriter import Rewriter

_REGISTER_FILE_BYTES = 4 * 255
_MOST_OPS_BEHIND_AN_INDEX = 256

# In ops as they stand before unrolling, times their copies. Most of a needed loop's are indices, which fold away.
_SHORT_LOOP = 400
_SHORT_WALK = 256
_OPTIONAL_NEST = 1024
_NEEDED_NEST = 8192
_ALL_NEEDED_NESTS = 16 * _NEEDED_NEST

_BUDGET = Growth(needed=16_384, optional=4096)
"""In the ops that are left after folding, which the assembler's time depends on. Its two parts are kept apart, so that
short loops early in a kernel cannot starve the needed ones after them."""


def unroll_single_trips(b: Rewriter) -> Pass:
    """Every copy does this much. For CUDA the rest is left to NVRTC."""
    return _Unroll(b, lambda _: False)


def unroll_short_and_needed(b: Rewriter) -> Pass:
    if not _is_ours_to_unroll(b.input):
        return unroll_single_trips(b)
    return _Unroll(b, lambda _: True, _SHORT_LOOP, loops_to_unroll(b.kernel))


def unroll_shared_walks(b: Rewriter) -> Pass:
    """A short walk over shared memory can have wide accesses, which the assembler would not make."""
    return _Unroll(b, _walks_shared_memory, _SHORT_WALK)


def has_loops_to_unroll(compilation: Compilation) -> bool:
    return _is_ours_to_unroll(compilation) and bool(loops_to_unroll(compilation.kernel))


def _is_ours_to_unroll(compilation: Compilation) -> bool:
    return compilation.options.optimize and compilation.options.backend == "ptx"


def _walks_shared_memory(body: Region) -> bool:
    accesses = [op for op in body.ops if op.definition in (memory.LOAD, memory.STORE)]
    has_variables = any(op.definition is memory.DECLARE_VARIABLE for op in body.walk())
    return not has_variables and any(op.operands[0].pointer.space == "Shared" for op in accesses)


class _Unroll(Pass):
    def __init__(
        self, b: Rewriter, gains: Callable[[Region], bool], most_ops: int = 0, needed: Collection[Op] = ()
    ) -> None:
        """`gains` judges a loop's body. `most_ops` bounds an optional loop, with those inside it left as they are."""
        super().__init__(b)
        self.is_idle = not b.options.optimize
        self._gains = gains
        self._most_ops = most_ops
        self._needed = needed
        self._copies = 1
        """How often the loops that are being unrolled repeat the code in hand."""

    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        source = loop.source
        if source is None or not loop.bounds or (trips := self.b.ranges.trip_count(loop.bounds)) is None:
            return proceed(loop)
        if trips == 0:
            return loop.initial
        body = source.regions[0]
        pays = trips == 1 or (self._is_affordable(source, trips) and self._gains(body))
        if not pays or any(branch.breaks_in(body)):
            return proceed(loop)
        return self._unrolled(loop, trips)

    def _is_affordable(self, loop: Op, trips: int) -> bool:
        body, spent = loop.regions[0], self.b.output.unrolled
        if loop in self._needed:
            # A pinned array cannot stay in memory, so its loops are unrolled even when the budget is spent.
            return (bool(self.b.input.storage.pinned) or spent.needed < _BUDGET.needed) and _can_copy(body)
        if not has_budget(self.b) or not _is_short(body, trips, self._most_ops):
            return False
        return self._copies * trips * self._size(body) <= _OPTIONAL_NEST

    def _size(self, region: Region) -> int:
        """How many ops it has once the loops inside it are unrolled."""
        size = len(region.ops)
        for op in region.ops:
            inside = sum(map(self._size, op.regions))
            trips = trips_of(op)
            is_unrolled = trips and (op in self._needed or _is_short(op.regions[0], trips, self._most_ops))
            size += inside * trips if trips and is_unrolled else inside
        return size

    def _unrolled(self, loop: Loop, trips: int) -> Sequence[Value]:
        b, state, (start, _, step) = self.b, loop.initial, loop.bounds
        assert isinstance(step, Const)
        first_op = len(b.ops)
        self._copies *= trips
        for offset in range(0, trips * step.value, step.value):
            if isinstance(start, Const):
                counter: Value = Const(start.type, start.value + offset)
            else:
                counter = b(math.I_ADD, start, offset)
            state = loop.body(counter, *state) or ()
            if b.ended:
                break
        self._copies //= trips
        if self._copies == 1 and trips > 1:  # A nest is paid for at its end, so that all its copies are alike.
            pay_for(b, b.ops[first_op:], loop.source in self._needed)
        return state


def has_budget(b: Rewriter) -> bool:
    """For loops that are not needed."""
    return b.output.unrolled.optional < _BUDGET.optional


def pay_for(b: Rewriter, ops: list[Op], is_needed: bool = False) -> None:
    output, made = b.output, sum(1 for _ in Region((), ops).walk())
    needed, optional = output.unrolled
    output.unrolled = Growth(needed + made, optional) if is_needed else Growth(needed, optional + made)
    output.is_for_ptx_only = True


def loops_to_unroll(kernel: Kernel) -> set[Op]:
    """The needed loops, from the kernel's start up to the limit. In the CUDA they get `#pragma unroll`."""
    survey = _LoopSurvey()
    survey.region(kernel.body)
    needed: set[Op] = set()
    for indices in survey.indices.values():
        behind = [survey.loops_behind(index) for index in indices]
        if None not in behind:
            needed.update(*filter(None, behind))
    chosen: set[Op] = set()
    total = 0
    for nest in _outermost(kernel.body, needed) if needed else ():
        total += survey.sizes[nest]
        if total <= _ALL_NEEDED_NESTS:
            chosen |= needed.intersection([nest, *nest.regions[0].walk()])
    return chosen


def _outermost(region: Region, loops: Collection[Op]) -> Iterator[Op]:
    for op in region.ops:
        if op in loops:
            yield op
        else:
            for inner in op.regions:
                yield from _outermost(inner, loops)


def _can_copy(region: Region) -> bool:
    return not any(map(_is_unique, region.walk()))


def _is_short(body: Region, trips: int, most_ops: int) -> bool:
    """It looks no further into a long body than it must."""
    return all(size * trips <= most_ops and not _is_unique(op) for size, op in enumerate(body.walk(), 1))


def trips_of(op: Op) -> int | None:
    return branch.trip_count(op.operands[:3]) if op.definition is branch.RANGE_LOOP else None


def _is_unique(op: Op) -> bool:
    """The labels and registers of inline assembly may have no scope of their own."""
    if op.definition is memory.DECLARE_VARIABLE:
        return bool(op.attrs["addr_space"] != "Local")
    return op.definition is text.ASM


class _LoopSurvey:
    def __init__(self) -> None:
        self.indices: defaultdict[Value, list[Value]] = defaultdict(list)
        """For each small local variable, those that are no constants."""
        self.counters: dict[Value, Op] = {}
        """Those of the loops that we can afford to unroll."""
        self.sizes: dict[Op, int] = {}
        """The ops that each of those loops would come to."""

    def region(self, region: Region) -> int:
        """Returns how many ops it would have with all its affordable loops unrolled."""
        size = len(region.ops)
        for op in region.ops:
            if op.regions:
                size += self.control(op)
            elif op.definition is memory.INDEX and type(op.operands[1]) is not Const:
                self.index(*op.operands)
        return size

    def index(self, base: Value, index: Value) -> None:
        if base.pointer.space == "Local" and base.pointer.pointee.size <= _REGISTER_FILE_BYTES:
            while inner := base.made_by(memory.INDEX):
                base = inner.operands[0]
            self.indices[base].append(index)

    def control(self, op: Op) -> int:
        trips = trips_of(op)
        size = sum(map(self.region, op.regions))
        if trips is None or trips * size > _NEEDED_NEST:
            return size
        self.counters[op.regions[0].args[0]] = op
        self.sizes[op] = trips * size
        return trips * size

    def loops_behind(self, index: Value) -> set[Op] | None:
        """The loops whose counters settle the index, or None if anything else has a say."""
        loops, seen, pending = set(), {index}, [index]
        while pending:
            value = pending.pop()
            if value in self.counters:
                loops.add(self.counters[value])
            elif value.op and value.op.definition.pure and value.op.operands:
                pending += [operand for operand in value.op.operands if operand not in seen]
                seen.update(value.op.operands)
            elif not isinstance(value, Const):
                return None
            if len(seen) > _MOST_OPS_BEHIND_AN_INDEX:
                return None
        return loops
