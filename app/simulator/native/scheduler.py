"""The native loop over slices, blocks and operations.

It takes the turns that `machine/scheduler.py` takes in the plain order: the earliest block first, with all its threads,
one instruction at a time. So atomics meet in the same order, if a slice is a whole batch. Where that scheduler would do
anything but park threads and let them try again, this one gives up.
"""

from functools import cache

import numpy as np

from app.simulator.native.state import TRACES, Block, Machine, Plane, Status
from app.simulator.native.tracing.functions import Function, Variable, to_mask
from app.simulator.native.tracing.listing import WORD, Routine, Traced

_MIXER = 0x2545_F491_4F6C_DD1D
_MOST_IDLE_ROUNDS = 1
"""After two, the other scheduler starts to look for a deadlock."""


@cache
def main_routine() -> Routine:
    """It takes the machine. After `PAUSED`, another call goes on."""
    function = Function(1)
    machine = Machine(function.arguments[0])
    with function.repeat_while(lambda: machine.fuel > 0):
        with function.when(machine.rank == machine.block_count):
            _end_round(machine)
        rank = machine.rank
        machine.rank = rank + 1
        block = machine.block(rank)
        with function.when(block.has_ready != 0), function.when(_take_ready(machine, block, rank)):
            _run_block(machine, block, rank)
    function.leave(Status.PAUSED)
    return function.finish()


def send(machine: Machine, plane: Plane, lanes: Traced, rank: Traced) -> None:
    with machine.function.when(lanes != 0):
        queue = plane.queue(rank)
        queue.ready = queue.ready | lanes
        machine.block(rank).has_ready = 1


def park(machine: Machine, plane: Plane, lanes: Traced, rank: Traced) -> None:
    with machine.function.when(lanes != 0):
        queue = plane.queue(rank)
        queue.parked = queue.parked | lanes
        machine.block(rank).has_parked = 1
        machine.has_parked = 1


def _take_ready(machine: Machine, block: Block, rank: Traced) -> Traced:
    """Says whether any thread is there."""
    block.has_ready = 0
    planes = Variable(machine.function, machine.function.word(0))
    with machine.each_plane() as plane:
        queue = plane.queue(rank)
        plane.present = lanes = queue.ready
        queue.ready = 0
        planes.value = planes.value + (lanes != 0)
    machine.instructions = machine.instructions + planes.value * block.issued
    return planes.value != 0


def _run_block(machine: Machine, block: Block, rank: Traced) -> None:
    function = machine.function
    steps = block.steps
    machine.steps = machine.steps + steps
    machine.fuel = machine.fuel - steps
    mixed = (machine.trace + rank + 1) * _MIXER
    machine.trace = mixed ^ (mixed >> 29)
    function.leave_if(machine.steps > machine.max_steps, Status.OUT_OF_STEPS)
    operation = Variable(function, block.operations)
    with function.repeat_while(lambda: function.load(operation.value) != 0):
        address = operation.value
        function.call(function.load(address), machine.address, address)
        operation.value = address + function.load(address, offset=WORD.itemsize)
    machine.rank = block.resume_at


def _end_round(machine: Machine) -> None:
    function = machine.function
    has_parked = machine.has_parked != 0
    with function.when(has_parked):
        function.leave_if(machine.idle_rounds > _MOST_IDLE_ROUNDS, Status.STALLED)
        machine.idle_rounds = machine.idle_rounds + 1
        _wake(machine)
    with function.when(~has_parked):
        _count_steps(machine)
        function.leave_if(machine.next_cube == machine.cubes, Status.FINISHED)
        _start_slice(machine)
    machine.rank = 0


def _wake(machine: Machine) -> None:
    function = machine.function
    machine.has_parked = 0
    with function.count(0, machine.block_count) as rank, function.when(machine.block(rank).has_parked != 0):
        machine.block(rank).has_parked = 0
        with machine.each_plane() as plane:
            queue = plane.queue(rank)
            send(machine, plane, queue.parked, rank)
            queue.parked = 0


def _count_steps(machine: Machine) -> None:
    """A batch takes no more steps than its slices do together, and slices that take one path take it as one."""
    function = machine.function
    trace = machine.trace
    entry = machine.traces + (trace & (TRACES - 1)) * WORD.itemsize
    machine.earlier_steps = machine.earlier_steps + np.where(function.load(entry) == trace, 0, machine.steps)
    function.store(entry, trace)
    with function.when(machine.earlier_steps > machine.max_steps):
        function.leave_if(machine.slice_cubes < machine.batch_cubes, Status.NEEDS_WHOLE_BATCHES)
        function.leave(Status.OUT_OF_STEPS)


def _start_slice(machine: Machine) -> None:
    function = machine.function
    first = machine.next_cube
    batch = first // machine.batch_cubes
    end = np.minimum(np.minimum(first + machine.slice_cubes, (batch + 1) * machine.batch_cubes), machine.cubes)
    machine.first_cube = first
    machine.next_cube = end
    machine.first_thread = machine.first_thread + machine.slice_threads
    machine.now = 1
    machine.steps = 0
    machine.idle_rounds = 0
    machine.trace = batch << 32
    function.fill(machine.transient, 0, machine.transient_bytes)
    with machine.each_plane() as plane:
        plane.alive = lanes = to_mask(plane.cubes() < (end - first).astype(np.uint32))
        plane.leaving = 0
        plane.floor = 0
        send(machine, plane, lanes, function.word(0))
