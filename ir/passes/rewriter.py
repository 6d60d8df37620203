"""The engine of the passes. It copies a kernel op by op, and puts each op to all of its passes.

When optimising it also evaluates constants, merges twins and drops the branches that cannot run. What a rule makes
takes the same way, so one copy does the work of many. The kernel that it reads is left as it was.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

from ir.analyses.known_bits import KnownBits
from ir.analyses.ranges import Ranges
from ir.builder import Builder, Fill, Operands, Types
from ir.compilation import Compilation, Storage
from ir.core import NO_ATTRIBUTES, Attributes, Const, Op, Region, Value
from ir.declare import OpDef
from ir.dialects import branch, general, tile
from ir.passes.base import STAYS_ROLLED, Choice, Choose, Expansion, Keep, Loop, MakePass, Pass, Repeat, Scope
from ir.passes.constants import evaluate
from ir.passes.cse import ValueTable
from ir.types import Type

T = TypeVar("T")
_Rules = Mapping[OpDef, Sequence[Expansion]]


def rewrite(compilation: Compilation, *passes: MakePass) -> Compilation:
    return Rewriter(compilation, passes).run()


class Rewriter(Builder):
    def __init__(self, compilation: Compilation, passes: Sequence[MakePass]) -> None:
        super().__init__(compilation.kernel)
        self.sm = compilation.target.sm
        self.options = compilation.options
        self.input = compilation
        self.output = replace(compilation, storage=Storage(), bits=KnownBits())
        """It gets the copy as its kernel in the end."""
        self.bits = self.output.bits
        self.ranges = Ranges(self.bits)
        self.depths: dict[Value, int] = {}
        """How many loops stand around a value's op, where any do, if a pass keeps count."""
        self.values: dict[Value, Value] = {}
        """What stands for each value of the kernel that is read."""
        self.source = self.kernel.body.ops[0]
        """The op that is being copied."""
        self.table = ValueTable(self.options)
        self.decided: dict[Value, bool] = {}
        """The conditions that the branches around this point have settled."""

        made = [make(self) for make in passes]
        self._passes = [each for each in made if not each.is_idle]
        self._shortcuts = _merged(each.shortcuts for each in self._passes)
        self._folds_and_expansions, self._expansions = _rules_of(*map(type, self._passes))
        self.emit = self._hook("emit", self._emit)
        self.keep: Keep = self._hook("keep", self._keep)
        self.choose: Choose = self._hook("choose", self._choose)
        self.repeat: Repeat = self._hook("repeat", self._repeat)

    def _hook(self, name: str, proceed: Callable[..., T]) -> Callable[..., T]:
        """The first pass is asked first. One that does not define the hook costs no call."""
        for each in reversed(self._passes):
            if getattr(type(each), name) is not getattr(Pass, name):
                proceed = partial(getattr(each, name), proceed)
        return proceed

    def run(self) -> Compilation:
        def copy_body() -> None:
            for each in self._passes:
                each.begin()
            self._inline(self.kernel.body)

        self.output.kernel = replace(self.kernel, body=self.region(copy_body))
        return self.output

    def _inline(self, region: Region, *args: Value) -> Sequence[Value] | None:
        """Copy a region's ops into the one in hand. Returns what it yields, or None if it leaves another way."""
        values, emit = self.values, self.emit
        lookup = values.get
        self._adopt(region.args, args)
        for op in region.ops:
            definition = op.definition
            self.source = op
            self.origin = op.origin
            operands = tuple(map(lookup, op.operands, op.operands))
            if op.regions:
                results = self._control(op, operands)
                if self.ended:
                    break
                self._adopt(op.results, results)
            elif len(op.results) == 1:  # Nearly all are, so they are spared a call.
                before = op.results[0]
                after = values[before] = emit(definition, operands, op.attrs, (before.type,))[0]
                if after.name is None:
                    after.name = before.name
            elif definition is branch.YIELD or definition is branch.CONDITION:
                return operands
            else:
                types = tuple([result.type for result in op.results])
                self._adopt(op.results, emit(definition, operands, op.attrs, types))
        return None

    def _adopt(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for before, after in zip(old, new, strict=False):
            self.values[before] = after
            if after.name is None:
                after.name = before.name

    def insert(self, op: Op, types: Sequence[Type] | None) -> Sequence[Value]:
        """Keep an op as it is: no rule is asked, and it is merged with no twin."""
        self.give_results(op, types)
        self.keep(op)
        return op.results

    def _emit(self, definition: OpDef, operands: Operands, attrs: Attributes, types: Types) -> Sequence[Value]:
        """Add an op with no regions, or whatever is better than it."""
        if definition in self._shortcuts:
            for shortcut in self._shortcuts[definition]:
                if (results := shortcut(operands, attrs)) is not None:
                    return results
        if not (definition.pure and self.options.optimize):
            return self._emit_with_effects(Op(definition, operands, attrs, (), self.origin), types)
        key: Hashable
        if definition.commutative:
            key = definition, frozenset(operands)
            if type(operands[0]) is Const:
                operands = operands[::-1]
        elif attrs or definition.states_type:
            key = definition, operands, definition.states_type and types, *attrs.items()
        else:
            key = definition, operands
        if (results := self.table.known.get(key)) is not None:
            return results
        op = Op(definition, operands, attrs, (), self.origin)
        if types and len(types) == 1:  # As `give_results`, without the call.
            op.results = (Value(types[0], self.name, op),)
        else:
            self.give_results(op, types)
        if operands and type(operands[0]) is Const and (number := evaluate(op, self.options)):
            return (number,)
        return self._settle(op, key, self._folds_and_expansions.get(definition, ()))

    def _emit_with_effects(self, op: Op, types: Types) -> Sequence[Value]:
        self.give_results(op, types)
        effects, rules = op.effects, self._expansions.get(op.definition, ())
        if self.options.optimize and effects.mergeable and op.results:
            key = self.table.key(op, effects)
            return self.table.known.get(key) or self._settle(op, key, rules)
        results = self._settle(op, None, rules)
        self.table.note(op, effects)
        return results

    def _settle(self, op: Op, key: Hashable, rules: Sequence[Expansion]) -> Sequence[Value]:
        """The first rule that applies replaces the op. A later twin will find the results under the key."""
        for rule in rules:
            if (replacement := rule(self, op)) is not None:
                results = (replacement,) if isinstance(replacement, Value) else replacement
                scope = self.table.scope
                break
        else:
            results = op.results
            scope = self.keep(op)
        if key:
            self.table.known[key] = results
            scope.append(key)
        return results

    def _keep(self, op: Op) -> Scope:
        self.ops.append(op)
        return self.table.scope

    def region(self, fill: Fill | None, args: Sequence[Value] = ()) -> Region:
        outer = self.table.enter()
        region = super().region(fill, args)
        self.table.leave(outer)
        return region

    def _control(self, op: Op, operands: Operands) -> Sequence[Value]:
        """Copy an op with regions. A `branch.while` becomes a `branch.loop`, so later passes meet one kind less."""
        definition = op.definition
        fills = [partial(self._inline, region) for region in op.regions]
        types = [result.type for result in op.results]
        if definition is branch.IF:
            return self.if_(operands[0], fills[0], fills[1], types)
        if definition is branch.SWITCH:
            return self._switch(operands[0], op.attrs["cases"], fills, types)
        if definition is tile.LEVEL:
            return fills[0]() or ()
        if definition is branch.WHILE:
            return self.repeat(Loop(partial(self._while, *fills), (), (), op))
        bounds = operands[:3] if definition is branch.RANGE_LOOP else ()
        return self.repeat(Loop(fills[0], operands[len(bounds) :], bounds, op))

    def _while(self, before: Fill, after: Fill) -> None:
        if decided := before():
            self.break_unless(decided[0])
            if not self.ended:
                after()

    def loop(self, body: Fill, initial: Sequence[Value] = (), bounds: Sequence[Value] = ()) -> Sequence[Value]:
        return self.repeat(Loop(body, initial, bounds))

    def _repeat(self, loop: Loop) -> Sequence[Value]:
        self.table.forget_memory()  # The body may run after its own writes.
        results = super().loop(loop.body, loop.initial, loop.bounds)
        if loop.stays_rolled:
            self.ops[-1].attrs = {STAYS_ROLLED: True}
        return results

    def if_(
        self, condition: Value, then: Fill, otherwise: Fill | None = None, types: Sequence[Type] = ()
    ) -> Sequence[Value]:
        if not self.options.optimize:
            return self.choose(Choice(branch.IF, condition, NO_ATTRIBUTES, (then, otherwise), types))
        holds = condition.value if isinstance(condition, Const) else self.decided.get(condition)
        if holds is not None:
            taken = then if holds else otherwise
            return (taken() if taken else None) or ()
        arms = partial(self._knowing, condition, True, then), partial(self._knowing, condition, False, otherwise)
        return self.choose(Choice(branch.IF, condition, NO_ATTRIBUTES, arms, types))

    def _knowing(self, condition: Value, holds: bool, fill: Fill | None) -> Sequence[Value] | None:
        """A test that is repeated inside its own branch, as a bounds check often is, is already decided."""
        if fill is None:
            return None
        facts = {value: truth for value, truth in _implied(condition, holds) if value not in self.decided}
        self.decided.update(facts)
        yielded = fill()
        for value in facts:
            del self.decided[value]
        return yielded

    def _switch(
        self, value: Value, cases: Sequence[int], fills: Sequence[Fill], types: Sequence[Type]
    ) -> Sequence[Value]:
        if self.options.optimize and isinstance(value, Const):
            default, *by_case = fills
            taken = by_case[cases.index(value.value)] if value.value in cases else default
            return taken() or ()
        return self.choose(Choice(branch.SWITCH, value, {"cases": cases}, fills, types))

    def _choose(self, choice: Choice) -> Sequence[Value]:
        return self.join_arms(choice, [self.region(arm) for arm in choice.arms], choice.types)

    def join_arms(self, choice: Choice, regions: Sequence[Region], types: Sequence[Type]) -> Sequence[Value]:
        """Add the op of a choice whose regions are built."""
        definition, selector, attrs, _, _ = choice
        if not self.options.optimize:
            return self.add(definition, (selector,), attrs, types, regions)
        yielded = [region.ops[-1].operands for region in regions if region.ops[-1].definition is branch.YIELD]
        if definition is branch.IF and len(yielded) == 2 and len(regions[0].ops) == len(regions[1].ops) == 1:
            return [self(general.SELECT, selector, *pair) for pair in zip(*yielded, strict=True)]
        results = self.add(definition, (selector,), attrs, types, regions)
        if len(yielded) < 2:
            return results
        # Where every region yields the same value, that value was there before.
        columns = zip(*yielded, strict=True)
        return [column[0] if len(set(column)) == 1 else result for result, column in zip(results, columns, strict=True)]


def _merged(tables: Iterable[Mapping[OpDef, T]]) -> dict[OpDef, list[T]]:
    """What several tables have for each op, in their order."""
    merged: dict[OpDef, list[T]] = {}
    for table in tables:
        for definition, rule in table.items():
            merged.setdefault(definition, []).append(rule)
    return merged


@cache
def _rules_of(*passes: type[Pass]) -> tuple[_Rules, _Rules]:
    """With the folds, which come first, and without them."""
    folds = [each.folds for each in passes]
    expansions = [each.expansions for each in passes]
    return _merged([*folds, *expansions]), _merged(expansions)


def _implied(condition: Value, holds: bool) -> list[tuple[Value, bool]]:
    facts = [(condition, holds)]
    if negated := condition.made_by(general.BOOL_NOT):
        facts.append((negated.operands[0], not holds))
    elif both := condition.made_by(general.BOOL_AND if holds else general.BOOL_OR):
        facts += [(part, holds) for part in both.operands]
    return facts
