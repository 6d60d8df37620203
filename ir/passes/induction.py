"""Carries known bits round a loop: what holds of a slot's first value, and no turn can undo, holds in every turn."""

from collections.abc import Sequence

from ir.analyses.known_bits import ALL_ONES
from ir.core import Const, Value
from ir.dialects import bitwise, branch, math
from ir.passes.base import Loop, Pass, Repeat
from ir.types import Kind


class Induction(Pass):
    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        source = loop.source
        if not (source and source.results and self.b.options.optimize):
            return proceed(loop)
        body = source.regions[0]
        if body.ops[-1].definition is not branch.YIELD:
            return proceed(loop)
        state = branch.state_of(source)

        def turn(*args: Value) -> Sequence[Value] | None:
            for slot in zip(args[state], loop.initial, body.args[state], body.ops[-1].operands, strict=True):
                self._learn(*slot)
            return loop.body(*args)

        return proceed(loop._replace(body=turn))

    def _learn(self, arg: Value, initial: Value, before: Value, after: Value) -> None:
        """`before` and `after` are the slot at the two ends of a turn, in the kernel that is read."""
        change, bits = after.op, self.b.bits
        if arg.type not in ALL_ONES or not change or len(change.operands) != 2 or change.operands[0] is not before:
            return
        amount = change.operands[1]
        if change.definition in (math.I_ADD, math.I_SUB) and isinstance(amount, Const):
            bits.learn_multiple(arg, min(bits.alignment(initial), bits.alignment(amount)))
        elif change.definition in (math.I_MUL, bitwise.SHL):
            bits.learn_multiple(arg, bits.alignment(initial))
        elif change.definition in (math.U_DIV, bitwise.SHR) and arg.scalar.kind is Kind.UNSIGNED:
            bits.learn_below(arg, bits[initial].highest + 1)
