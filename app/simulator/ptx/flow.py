"""Orders blocks so that running the earliest one first makes diverged threads meet again.

NVVM's own order will not do: it puts cold blocks after `ret`. Here a block comes after all that lead to it, and a loop
is contiguous and ends in one latch, so whoever leaves it early waits behind those who go round again.
"""

from collections.abc import Iterator
from typing import NamedTuple

from app.simulator.ptx.linker import BasicBlock


class _Loop(NamedTuple):
    header: BasicBlock
    members: frozenset[BasicBlock]


def order_blocks(entry: BasicBlock) -> list[BasicBlock]:
    """The reachable blocks and the new latches. Only a latch has a successor that is not later than itself."""
    ordered: list[BasicBlock] = []
    work = _components(entry, None)
    while work:
        item = work.pop()
        if isinstance(item, BasicBlock):
            ordered.append(item)
            continue
        latch = BasicBlock(successors=[item.header])
        for block in item.members:
            block.successors = [latch if successor is item.header else successor for successor in block.successors]
        work += [latch, *_components(item.header, item.members)]
    return ordered


def _components(entry: BasicBlock, within: frozenset[BasicBlock] | None) -> list[BasicBlock | _Loop]:
    """Tarjan's strongly connected components, last first, with an explicit stack."""
    found: list[BasicBlock | _Loop] = []
    depth = {entry: 0}
    lowest = {entry: 0}
    open_blocks = [entry]
    closed: set[BasicBlock] = set()
    path: list[tuple[BasicBlock, Iterator[BasicBlock]]] = [(entry, reversed(entry.successors))]
    while path:
        block, successors = path[-1]
        successor = next(successors, None)
        if successor is None:
            path.pop()
            if lowest[block] < depth[block]:
                lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[block])
                continue
            members = frozenset(open_blocks[depth[block] :])
            del open_blocks[depth[block] :]
            closed |= members
            found.append(_Loop(block, members) if len(members) > 1 or block in block.successors else block)
        elif successor in closed or (within is not None and successor not in within):
            continue
        elif successor in depth:
            lowest[block] = min(lowest[block], depth[successor])
        else:
            depth[successor] = lowest[successor] = len(open_blocks)
            open_blocks.append(successor)
            path.append((successor, reversed(successor.successors)))
    return found
