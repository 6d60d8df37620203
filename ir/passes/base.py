"""What a pass is. Several share one copy of the kernel, and each sees what those before it have left."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from ir.builder import Emit, Fill, Operands, Types
from ir.core import Attributes, Op, Value
from ir.declare import OpDef
from ir.types import Type

if TYPE_CHECKING:
    from ir.passes.rewriter import Rewriter


STAYS_ROLLED = "stays_rolled"
"""An attribute that only lowering gives a loop. `Loop` explains it."""


class Choice(NamedTuple):
    """An `if` or a `switch` that is about to be built."""

    definition: OpDef
    selector: Value
    attrs: Attributes
    arms: Sequence[Fill | None]
    types: Sequence[Type]


class Loop(NamedTuple):
    """A loop that is about to be built, as `Builder.loop` takes it."""

    body: Fill
    initial: Sequence[Value]
    bounds: Sequence[Value]
    source: Op | None = None
    """The op that it copies. None if a rule has asked for it."""
    stays_rolled: bool = False
    """Whether the assembler must leave it as it is."""


Scope = list[Hashable]
"""The keys of the table of values that end with one region."""

Shortcut = Callable[[Operands, Attributes], Sequence[Value] | None]
Fold = Callable[["Rewriter", Op], Value | None]
Expansion = Callable[["Rewriter", Op], Value | Sequence[Value] | None]
Expansions = dict[OpDef, Expansion]

Keep = Callable[[Op], Scope]
Choose = Callable[[Choice], Sequence[Value]]
Repeat = Callable[[Loop], Sequence[Value]]


class Pass:
    """Tables of rules, and hooks. A pass defines only those that it needs.

    A rule returns what stands for an op's results, or None to leave the op to the later passes. A hook is given
    `proceed`, which is the same hook of the later passes, and in the end the rewriter's own work.
    """

    shortcuts: Mapping[OpDef, Shortcut] = MappingProxyType({})
    """Asked before the op is made, or merged with a twin."""
    folds: ClassVar[Mapping[OpDef, Fold]] = MappingProxyType({})
    """For pure ops, when optimising: a simpler value that the result equals."""
    expansions: ClassVar[Mapping[OpDef, Expansion]] = MappingProxyType({})
    """Other ops in the op's place, if nothing has folded it."""
    is_idle = False
    """It has nothing to do in this kernel, so the copy need not pay for its hooks."""

    def __init__(self, b: Rewriter) -> None:
        self.b = b

    def begin(self) -> None:
        """Add what comes before the kernel's first op."""

    def emit(
        self, proceed: Emit, definition: OpDef, operands: Operands, attrs: Attributes, types: Types
    ) -> Sequence[Value]:
        """An op with no regions is asked for."""
        return proceed(definition, operands, attrs, types)

    def keep(self, proceed: Keep, op: Op) -> Scope:
        """An op that no rule has replaced goes into its region."""
        return proceed(op)

    def choose(self, proceed: Choose, choice: Choice) -> Sequence[Value]:
        return proceed(choice)

    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        return proceed(loop)


MakePass = Callable[["Rewriter"], Pass]


def folding(rules: Mapping[OpDef, Fold]) -> MakePass:
    """A pass that is nothing but a table."""
    return type("Folding", (Pass,), {"folds": rules})


def expanding(rules: Mapping[OpDef, Expansion]) -> MakePass:
    return type("Expanding", (Pass,), {"expansions": rules})
