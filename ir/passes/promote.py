"""Promotes local variables to values. One that a region writes becomes a result of its op, or a loop's state.

Whether an index is a constant often shows only once other variables are promoted. So every variable is promoted on
trust. If a pointer into one is still needed afterwards, the copy is thrown away and made again with that one in memory.
Up to the first op that needs such a pointer the copy is right, so that op cannot have been folded away.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ir.builder import Operands
from ir.core import Attributes, Const, Op, Region, Value
from ir.dialects import branch, general, memory
from ir.dialects.classes import is_value
from ir.passes.base import Choice, Choose, Loop, Pass, Repeat
from ir.passes.places import Cell, Chosen, Items, PromotedPointer, initial_values
from ir.passes.rewriter import Rewriter
from ir.types import Array, Matrix, Pointer, Type, Vector, item_of, lanes_of, members_of

_MOST_ITEMS = 256
_MOST_CHOSEN_LANES = 8
"""With more, the selects of each access would cost more than local memory does. A pinned array has no such choice."""
_MOST_EXITS, _MOST_CARRIED = 16, 4096


@dataclass(slots=True)
class _Writes:
    """What a loop may change, in terms of the kernel that is read."""

    places: dict[tuple[Value, int | None], None] = field(default_factory=dict)
    """Each a variable, with the item if a constant names it. A set would make the output depend on addresses."""
    untraced: set[Type] = field(default_factory=set)
    """The elements behind pointers that came through a variable or a region."""


class Promote(Pass):
    def __init__(self, b: Rewriter) -> None:
        super().__init__(b)
        self.is_idle = not b.options.optimize
        self._storage = b.input.storage
        self._variables: list[PromotedPointer] = []
        self._depth = 0
        self._changed: dict[Cell, Value] = {}
        """What each cell held when the arm in hand began."""
        self._carried: Sequence[Cell] = ()
        self._loop_writes: dict[Op, _Writes] = {}
        self.shortcuts = {
            memory.DECLARE_VARIABLE: self._declare,
            memory.INDEX: self._index,
            memory.LOAD: self._load,
            memory.STORE: self._store,
            branch.BREAK: self._break,
        }

    def _declare(self, _: Operands, attrs: Attributes) -> Sequence[Value] | None:
        b, ty = self.b, attrs["value_ty"]
        if attrs["addr_space"] != "Local" or b.origin in self._storage.in_memory or b.origin in self._storage.pinned:
            return None
        if not is_value(ty) or (isinstance(ty, Array) and not 0 < (ty.length or 0) <= _MOST_ITEMS):
            return None
        if isinstance(ty, Matrix) and attrs["initializer"]:
            return None  # Its expansion declares it again, and fills it.
        initial = initial_values(b, attrs)
        variable: PromotedPointer
        if isinstance(ty, Array):
            variable = Items(ty, initial, b.origin, self._depth)
        else:
            variable = Cell(initial[0], b.origin, self._depth)
        variable.name = b.source.results[0].name
        self._variables.append(variable)
        return (variable,)

    def _index(self, operands: Operands, _: Attributes) -> Sequence[Value] | None:
        base, index = operands
        if not isinstance(base, PromotedPointer):
            return None
        return (base.member(index.value),) if isinstance(index, Const) else self._member_at_run_time(base, index)

    def _member_at_run_time(self, whole: PromotedPointer, index: Value) -> Sequence[Value] | None:
        """None leaves the variable in memory, or to NVRTC."""
        members = members_of(whole.pointer.pointee)
        if self.b.options.backend != "ptx" or not members:
            return None
        member, count = members
        if count * lanes_of(member) > _MOST_CHOSEN_LANES and whole.variable not in self._storage.pinned:
            return None
        self.b.output.is_for_ptx_only = True
        return (Chosen(whole, count, index),)

    def _load(self, operands: Operands, _: Attributes) -> Sequence[Value] | None:
        return (operands[0].read(self.b),) if isinstance(operands[0], PromotedPointer) else None

    def _store(self, operands: Operands, _: Attributes) -> Sequence[Value] | None:
        place, value = operands
        if not isinstance(place, PromotedPointer):
            return None
        place.write(self.b, value, self._note)
        return ()

    def _break(self, operands: Operands, _: Attributes) -> Sequence[Value]:
        state = (*operands, *[cell.contents for cell in self._carried])
        self.b.insert(Op(branch.BREAK, state, origin=self.b.origin), ())
        return ()

    def _note(self, cell: Cell) -> None:
        self._changed.setdefault(cell, cell.contents)

    def _assume(self, cells: Sequence[Cell], values: Sequence[Value]) -> None:
        for cell, value in zip(cells, values, strict=True):
            cell.write(self.b, value, self._note)
            if value.name is None:
                value.name = self.b.kernel.sources[cell.variable][0].result.name

    def _affordable(self, cells: list[Cell], exits: int) -> list[Cell]:
        if exits > _MOST_EXITS and exits * len(cells) > _MOST_CARRIED:
            self._storage.too_costly.update(cell.variable for cell in cells)
            return []
        return cells

    def choose(self, proceed: Choose, choice: Choice) -> Sequence[Value]:
        """It builds the op itself, since the results are known only once the arms are."""
        arms, types = choice.arms, choice.types
        outer = self._changed
        regions: list[Region] = []
        outcomes: list[tuple[Op, dict[Cell, Value]]] = []
        self._depth += 1
        for arm in arms:
            self._changed = {}
            regions.append(self.b.region(arm))
            if (last := regions[-1].ops[-1]).definition is branch.YIELD:
                outcomes.append((last, {cell: cell.contents for cell in self._changed if cell.depth < self._depth}))
            for cell, before in self._changed.items():
                cell.contents = before
        self._depth -= 1
        self._changed = outer
        cells = self._affordable(list({cell: None for _, left in outcomes for cell in left}), len(arms))
        for last, left in outcomes:
            last.operands = (*last.operands, *[left.get(cell, cell.contents) for cell in cells])
        results = self.b.join_arms(choice, regions, [*types, *[cell.contents.type for cell in cells]])
        self._assume(cells, results[len(types) :])
        return results[: len(types)]

    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        body, initial, source = loop.body, loop.initial, loop.source
        if source is None:
            return proceed(loop)
        cells = self._written_by(source) if self._variables else []
        if len(cells) > _MOST_EXITS:
            cells = self._affordable(cells, sum(1 for region in source.regions for _ in branch.breaks_in(region)))

        def carrying(*args: Value) -> Sequence[Value] | None:
            own = len(args) - len(cells)
            self._assume(cells, args[own:])
            yielded = body(*args[:own])
            return None if self.b.ended else [*(yielded or ()), *[cell.contents for cell in cells]]

        outer, self._carried = self._carried, cells
        results = proceed(loop._replace(body=carrying, initial=[*initial, *[cell.contents for cell in cells]]))
        self._carried = outer
        self._assume(cells, results[len(initial) :])
        return results[: len(initial)]

    def _written_by(self, loop: Op) -> list[Cell]:
        writes, places = self._survey(loop), []
        for variable, item in writes.places:
            if isinstance(place := self.b.values[variable], PromotedPointer):
                places.append(place if item is None else place.member(item))
        if writes.untraced:
            places += [place for place in self._variables if _element(place.type) in writes.untraced]
        return list({cell: None for place in places for cell in place.cells()})

    def _survey(self, loop: Op) -> _Writes:
        if loop not in self._loop_writes:
            writes, declared = _Writes(), set[Value]()
            for region in loop.regions:
                self._survey_region(region, writes, declared)
            writes.places = {place: None for place in writes.places if place[0] not in declared}
            self._loop_writes[loop] = writes
        return self._loop_writes[loop]

    def _survey_region(self, region: Region, writes: _Writes, declared: set[Value]) -> None:
        for op in region.ops:
            if op.definition.pure:
                continue
            if op.definition in branch.LOOPS:
                inner = self._survey(op)
                writes.places |= inner.places
                writes.untraced |= inner.untraced
            elif op.regions:
                for arm in op.regions:
                    self._survey_region(arm, writes, declared)
            elif op.definition is memory.DECLARE_VARIABLE:
                declared.add(op.results[0])
            elif (effects := op.effects).writes:
                for pointer in op.groups(effects.writes):
                    _note_write(pointer, effects.exact, writes)


def _note_write(pointer: Value, is_exact: bool, writes: _Writes) -> None:
    if not isinstance(pointer.type, Pointer) or pointer.type.space != "Local":
        return
    item = None
    while (op := pointer.op) and op.definition in (memory.INDEX, general.COPY):
        pointer, *index = op.operands
        if index:
            item = index[0].value if is_exact and isinstance(index[0], Const) else None
    if pointer.made_by(memory.DECLARE_VARIABLE):
        writes.places[pointer, item] = None
    else:
        writes.untraced.add(_element(pointer.type))


def _element(pointer: Type) -> Type:
    assert isinstance(pointer, Pointer)
    item = item_of(pointer.pointee)
    return item.scalar if isinstance(item, Vector) else item
