"""The operations at the two ends of a block: its gate, and its branch."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from app.simulator.machine.threads import WARP
from app.simulator.native.operations import ForEachPlane, Operands, Operation
from app.simulator.native.scheduler import park, send
from app.simulator.native.shadow import tick
from app.simulator.native.state import ALL_LANES, Cube, Plane, Status
from app.simulator.native.tracing.functions import to_mask
from app.simulator.native.tracing.listing import BOOL, Traced

_LANE_BITS = np.uint32(1) << np.arange(WARP, dtype=np.uint32)


@cache
def give_up() -> Operation:
    code = ForEachPlane()
    code.leave(Status.OFF_THE_TRACE)
    return code.operation()


@cache
def retire() -> Operation:
    code = ForEachPlane()
    code.plane.alive = code.plane.alive & ~code.present
    code.machine.idle_rounds = 0
    return code.operation()


def branch(code: ForEachPlane, choice: Traced | None, successors: Sequence[int], ending: set[int]) -> Operation:
    """The blocks that are `ending` lead to the exit and do nothing."""
    if choice is None:
        shares = [code.present]
    elif choice.dtype == BOOL:
        taken = to_mask(code.by_lane(choice))
        shares = [code.present & ~taken, code.present & taken]
    else:
        indices = np.minimum(code.by_lane(choice), len(successors) - 1)
        shares = [code.present & to_mask(indices == index) for index in range(len(successors))]
    for lanes, rank in zip(shares, successors, strict=True):
        send(code.machine, code.plane, lanes, code.given(rank))
        code.plane.leaving = code.plane.leaving | (lanes & code.given(ALL_LANES if rank in ending else 0))
    return code.operation()


def poll_again(header: int) -> Operation:
    """At the end of a round of a loop that polls. The rest of the plane waits too, wherever it is."""
    code = ForEachPlane()
    machine, plane = code.machine, code.plane
    park(machine, plane, code.present, code.given(header))
    with code.count(0, machine.block_count) as rank:
        queue = plane.queue(rank)
        park(machine, plane, queue.ready, rank)
        queue.ready = 0
    code.needs_planes = True
    return code.operation()


def _require_the_rest_to_be_leaving(plane: Plane) -> None:
    """Only then is waiting sure to end in the next round, with nothing to report."""
    plane.function.leave_if(plane.alive & ~plane.present & ~plane.leaving != 0, Status.DIVERGENT)


def gather(code: ForEachPlane, members: Traced, rank: int) -> Operation:
    """The gate of a plane op."""
    plane, present = code.plane, code.present
    members = code.by_lane(members)
    code.give_up_if(members & _LANE_BITS == 0, Status.DIVERGENT)
    waiting = to_mask(members & (plane.alive & ~present).astype(np.uint32) != 0) & present
    with code.when(waiting != 0):
        code.leave_if(waiting != present, Status.DIVERGENT)
        _require_the_rest_to_be_leaving(plane)
        park(code.machine, plane, present, code.given(rank))
        plane.present = 0
    code.needs_planes = True
    return code.operation()


def cube_barrier(rank: int) -> Operation:
    code = Operands()
    machine = code.machine
    now = tick(machine)
    with machine.each_plane() as plane:
        Cube(plane.cube).is_arriving = 0
        Cube(plane.cube).is_whole = 1
    with machine.each_plane() as plane:
        cube = Cube(plane.cube)
        cube.is_arriving = cube.is_arriving | plane.present
        cube.is_whole = cube.is_whole & (plane.present == plane.alive)
    with machine.each_plane() as plane, code.when(Cube(plane.cube).is_arriving != 0):
        cube = Cube(plane.cube)
        with code.when(cube.is_whole != 0):
            cube.floor = now
            machine.idle_rounds = 0
        with code.when(cube.is_whole == 0):
            _require_the_rest_to_be_leaving(plane)
            park(machine, plane, plane.present, code.given(rank))
            plane.present = 0
    code.needs_planes = True
    return code.operation()
