"""Gives each variable its alignment, and each shared one its place in the cube's block."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, replace
from math import inf

from ir.core import Kernel, Op, Region, Value
from ir.dialects import branch, general, memory
from ir.types import Barrier, Pointer, Scalar, Vector, item_of

_LEAST_SHARED_ALIGNMENT = 16
_PLAIN_ACCESSES = (memory.LOAD, memory.STORE)


@dataclass(slots=True, eq=False)
class Placement:
    declaration: Op
    region: Region
    alignment: int
    offset: int = 0
    first_use: int | None = None
    last_use: int = 0
    """Uses are counted in ops, in program order."""
    freed_at: int | None = None
    asynchronous: bool = False
    escapes: bool = False

    @property
    def size(self) -> int:
        size: int = self.declaration.attrs["value_ty"].size
        return size

    @property
    def is_shared(self) -> bool:
        return bool(self.declaration.attrs["addr_space"] == "Shared")


@dataclass(frozen=True, slots=True)
class Layout:
    variables: dict[int, Placement]
    """By the number of the submitted op that declares it, which holds in every copy of the kernel."""
    shared_bytes: int

    @property
    def shared(self) -> list[Placement]:
        return [variable for variable in self.variables.values() if variable.is_shared]

    @property
    def shared_alignment(self) -> int:
        return max([_LEAST_SHARED_ALIGNMENT, *(variable.alignment for variable in self.shared)])

    def with_offsets_of(self, other: "Layout") -> "Layout":
        """For another copy of the same kernel. A variable that only this one has is never really used."""
        variables = {
            number: other.variables[number] if each.is_shared and number in other.variables else replace(each, offset=0)
            for number, each in self.variables.items()
        }
        return Layout(variables, other.shared_bytes)


def lay_out(kernel: Kernel) -> Layout:
    survey = _Survey()
    survey.region(kernel.body, in_loop=False)
    for variable in survey.variables.values():
        if variable.escapes:
            variable.alignment = max(variable.alignment, survey.untraced_alignment)
    shared = [variable for variable in survey.variables.values() if variable.is_shared]
    return Layout(survey.variables, _place(shared, survey.syncs))


class _Survey:
    def __init__(self) -> None:
        self.variables: dict[int, Placement] = {}
        self.roots: dict[Value, Placement] = {}
        self.syncs: defaultdict[Region, list[int]] = defaultdict(list)
        self.untraced_alignment = 1
        """The most that is needed of a pointer whose variable is unknown."""
        self.clock = 0

    def region(self, region: Region, in_loop: bool) -> None:
        for op in region.ops:
            if op.definition.pure and type(op.results[0].type) is not Pointer:
                continue
            self.clock += 1
            if op.definition in _PLAIN_ACCESSES and _moves_local_data(op):
                continue
            if op.definition is memory.DECLARE_VARIABLE:
                alignment = max(op.attrs["alignment"] or 1, op.attrs["value_ty"].alignment)
                placement = Placement(op, region, alignment)
                self.roots[op.result] = self.variables.setdefault(op.origin, placement)
            elif self.variables and any(type(v.type) is Pointer and v.type.binding is None for v in op.operands):
                self.uses(op)
            if not in_loop and op.effects.joins_cube:
                self.syncs[region].append(self.clock)
            for inner in op.regions:
                self.region(inner, in_loop or op.definition in branch.LOOPS)

    def uses(self, op: Op) -> None:
        effects, derives = op.effects, op.definition in (memory.INDEX, general.REINTERPRET_CAST)
        for operand, _, value in op.definition.pair(op.operands, op.attrs):
            if not isinstance(value.type, Pointer) or value.type.binding is not None:
                continue
            needed = operand.alignment(op) if callable(operand.alignment) else operand.alignment
            needed = op.result.pointer.pointee.alignment if derives else needed
            if (variable := self.roots.get(value)) is None:
                self.untraced_alignment = max(self.untraced_alignment, needed)
                continue
            variable.alignment = max(variable.alignment, needed)
            if derives:
                self.roots[op.result] = variable
            elif op.definition is memory.FREE:
                variable.freed_at = self.clock
            else:
                variable.first_use, variable.last_use = variable.first_use or self.clock, self.clock
                variable.asynchronous |= effects.asynchronous
                variable.escapes |= effects.opaque or operand.name not in effects.reads + effects.writes


def _moves_local_data(access: Op) -> bool:
    """Most of a submitted kernel's ops do, and that says nothing of where a variable must lie."""
    pointer = access.operands[0].pointer
    return pointer.space == "Local" and type(pointer.pointee) in (Scalar, Vector)


def _reusable_after(variable: Placement, syncs: list[int]) -> int | None:
    """The first sync after which no unit can still touch the variable."""
    if variable.freed_at is None or variable.escapes or _holds_barriers(variable):
        return None
    # A copy outlives the op that started it, but the kernel must have waited for it before the free.
    busy_until = max(variable.last_use, variable.freed_at) if variable.asynchronous else variable.last_use
    following = bisect_right(syncs, busy_until)
    return syncs[following] if following < len(syncs) else None


def _holds_barriers(variable: Placement) -> bool:
    return isinstance(item_of(variable.declaration.attrs["value_ty"]), Barrier)


def _place(shared: list[Placement], syncs: dict[Region, list[int]]) -> int:
    """Returns the bytes in all. Only variables of one region share space: all their users pass that region's syncs."""
    by_region: defaultdict[Region, list[Placement]] = defaultdict(list)
    for variable in shared:
        by_region[variable.region].append(variable)
    total = 0
    for region, variables in by_region.items():
        done = {variable: _reusable_after(variable, syncs.get(region, [])) for variable in variables}
        earliest = min(filter(None, done.values()), default=None)
        heirs = [variable for variable in variables if _can_inherit(variable, earliest)]
        # A stack, with what is freed last at the bottom. Otherwise the most aligned go first, to spare padding.
        firsts = sorted(
            set(variables).difference(heirs), key=lambda v: (-(done[v] or inf), -v.alignment, v.declaration.origin)
        )
        floor, stack = total, list[Placement]()
        for variable in (*firsts, *sorted(heirs, key=lambda v: v.first_use or 0)):
            while stack and _can_inherit(variable, done[stack[-1]]):
                stack.pop()
            top = stack[-1].offset + stack[-1].size if stack else floor
            variable.offset = -(-top // variable.alignment) * variable.alignment
            stack.append(variable)
            total = max(total, variable.offset + variable.size)
    return total


def _can_inherit(variable: Placement, sync: int | None) -> bool:
    """Whether it may take space that is free after this sync. A copy engine would need a proxy fence as well."""
    if variable.asynchronous or variable.escapes or _holds_barriers(variable):
        return False
    return sync is not None and variable.first_use is not None and sync < variable.first_use
