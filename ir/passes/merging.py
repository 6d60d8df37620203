"""Makes one branch of two that follow each other on the same condition, in place. Guards on one index are such."""

from ir.compilation import Compilation
from ir.core import Op
from ir.dialects import branch, general, memory
from ir.passes import markers
from ir.passes.dce import remove_dead_code

_PRIVATE = frozenset({memory.STORE, general.COMMENT, branch.IF, branch.YIELD, markers.CAUGHT, markers.OVERRUN})


def merge_branches(compilation: Compilation) -> None:
    regions, has_merged = [compilation.kernel.body], False
    for region in regions:
        branches = [op for op in region.ops if op.regions]
        if len(branches) > 1:
            before = len(region.ops)
            region.ops = _merged(region.ops)
            has_merged |= len(region.ops) < before
        regions += [inner for op in region.ops for inner in op.regions]
    if has_merged:  # Some results were only for the second branch.
        remove_dead_code(compilation.kernel)
        compilation.is_for_ptx_only = True


def _merged(region: list[Op]) -> list[Op]:
    """The latest branch is held back, and the pure ops that do not need it go before it."""
    done: list[Op] = []
    held: Op | None = None
    between: list[Op] = []
    is_plain = False
    for op in region:
        if held and _can_pass(op, held):
            between.append(op)
            continue
        if held and op.definition is branch.IF and op.operands[0] is held.operands[0]:
            is_plain = (is_plain or _is_plain(held)) and _is_plain(op)
            if is_plain:
                done += between
                between = []
                _append(held, op)
                continue
        if held:
            done += held, *between
        held, between, is_plain = op if op.definition is branch.IF else None, [], False
        if held is None:
            done.append(op)
    return done


def _can_pass(op: Op, choice: Op) -> bool:
    is_free = op.definition.pure or op.definition is general.COMMENT
    return is_free and not any(value.op is choice for value in op.operands)


def _is_plain(choice: Op) -> bool:
    """Whether all its units come out at its end, and it matters to nobody that they meet there."""
    return all(op.definition in _PRIVATE or _only_reads(op) for arm in choice.regions for op in arm.walk())


def _only_reads(op: Op) -> bool:
    return not op.regions and op.effects.mergeable


def _append(first: Op, second: Op) -> None:
    for arm, more in zip(first.regions, second.regions, strict=True):
        end = arm.ops.pop()
        yielded = dict(zip(first.results, end.operands, strict=True))
        for op in more.walk() if yielded else ():
            op.operands = [yielded.get(value, value) for value in op.operands]
        arm.ops += more.ops
        arm.ops[-1].operands = (*end.operands, *arm.ops[-1].operands)
    first.results = [*first.results, *second.results]
    for result in second.results:
        result.op = first
