"""Replaces each slot of a loop's state that never changes by its first value. The slot is then dead code."""

from collections.abc import Sequence

from ir.core import Op, Value
from ir.dialects import branch
from ir.passes.base import Loop, Pass, Repeat


class ForwardState(Pass):
    def repeat(self, proceed: Repeat, loop: Loop) -> Sequence[Value]:
        unchanging = _unchanging_slots(loop.source) if loop.source and self.b.options.optimize else []
        if not unchanging:
            return proceed(loop)

        def forwarded(values: Sequence[Value]) -> list[Value]:
            """The values end with the state. A counter may come before it."""
            replaced = list(values)
            first_slot = len(values) - len(loop.initial)
            for slot in unchanging:
                replaced[first_slot + slot] = loop.initial[slot]
            return replaced

        results = proceed(loop._replace(body=lambda *args: loop.body(*forwarded(args))))
        return results if self.b.ended else forwarded(results)


def _unchanging_slots(loop: Op) -> list[int]:
    if not loop.results:
        return []
    body = loop.regions[0]
    exits = [op.operands for op in branch.breaks_in(body)]
    if body.ops[-1].definition is branch.YIELD:
        exits.append(body.ops[-1].operands)
    slots = zip(body.args[branch.state_of(loop)], loop.group("initial"), *exits, strict=True)
    return [number for number, (arg, initial, *later) in enumerate(slots) if {arg, initial}.issuperset(later)]
