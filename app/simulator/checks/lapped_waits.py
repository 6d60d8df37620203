"""Finds a wait on a barrier object that the next phase could overtake.

A wait sees only whether the phase's parity has changed. If the next phase ends too before a unit has looked, it waits
for ever. So something that the next phase needs, an arrival or a copy, must be ordered after each wait.

This is about when instructions run, and not about memory. So any op at which a plane or a warpgroup meets will do.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from app.runtime.results import Finding
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.ordering.signals import Signals
from app.simulator.checks.report import Report
from app.simulator.instructions.decoded import Code, Instruction
from app.simulator.machine.barrier_objects import Mbarrier
from app.simulator.machine.blocks import Gate, Step
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.faults import who
from app.simulator.machine.group import Group
from app.simulator.machine.regions import Touch
from app.simulator.machine.threads import WARP, Threads
from app.simulator.machine.warpgroups import WARPGROUP
from app.simulator.numerics.arrays import Array

_TEAMS = (1, WARP, WARPGROUP)
"""The sizes of the teams in which any unit can vouch for a wait: its own unit, its plane and its warpgroup."""
_UNIT, _PLANE, _WARPGROUP = range(len(_TEAMS))
_NEVER = np.iinfo(np.int32).max


def can_be_checked(code: Code) -> bool:
    """A wait that does not acquire would hide from the clocks what held its unit back."""
    waits = [each for each in code.instructions if each.opcode == "mbarrier" and each.traits.polls]
    return bool(waits) and not any("relaxed" in each.modifiers for each in waits)


class LappedWaits(Observer):
    def __init__(self, ordering: Ordering, signals: Signals, report: Report, meter: Meter) -> None:
        self._ordering = ordering
        self._signals = signals
        self._report = report
        self._meter = meter
        self._waits: dict[int, Array] = {}
        """By a barrier's offset: for each team and thread, when the team first met after a wait that no arrival has
        followed yet. The time for the unit itself is that of the wait, or 0 if it has none."""

    def batch_started(self, threads: Threads) -> None:
        self._has_waited = np.zeros((len(_TEAMS), threads.count), bool)
        """Since each team last met."""

    def batch_ended(self) -> None:
        self._meter.free(sum(times.nbytes for times in self._waits.values()))
        self._waits.clear()

    def instrument(self, code: Code) -> Code:
        sections = [replace(each, instructions=list(map(self._noted, each.instructions))) for each in code.sections]
        return replace(code, sections=sections)

    def _noted(self, instruction: Instruction) -> Instruction:
        if not instruction.parts or not isinstance(instruction.parts[0], Gate):
            return instruction
        work = instruction.traits.warpgroup_work
        return instruction.wrapped(partial(self._meeting, _WARPGROUP if work and work.kind == "wait" else _PLANE))

    def _meeting(self, team: int, step: Step) -> Step:
        def meeting(group: Group) -> None:
            has_waited = self._has_waited[team]
            if group.batch.threads.pick(has_waited, group.lanes).any():
                lanes = group.lanes[has_waited[group.lanes]]
                has_waited[lanes] = False
                time = self._ordering.timeline.tick(0)
                for times in self._waits.values():
                    times[team, lanes] = np.minimum(times[team, lanes], time)
            step(group)

        return meeting

    def waited(self, barrier: Mbarrier, touch: Touch) -> None:
        self._signals.listen()
        if barrier.offset not in self._waits:
            self._waits[barrier.offset] = np.zeros(self._has_waited.shape, np.int32)
            self._meter.allocate(self._waits[barrier.offset].nbytes)
        time = self._ordering.timeline.tick(touch.request.line)
        self._waits[barrier.offset][:, touch.lanes] = [[time], [_NEVER], [_NEVER]]
        self._has_waited[:, touch.lanes] = True

    def _in_cube(self, cube: int, offset: int) -> Array | None:
        """A view of a barrier's times, unless it has no open wait."""
        if offset not in self._waits:
            return None
        units = self._report.threads.units
        times = self._waits[offset][:, cube * units : (cube + 1) * units]
        return times if np.count_nonzero(times[_UNIT]) else None

    def phase_held(self, barrier: Mbarrier, lanes: Array, releases: bool) -> None:
        """What does not release holds others back unknown to the clocks, so it vouches for waits at any barrier."""
        if releases:
            self._vouch(barrier.cube, [barrier.offset], lanes)
            return
        for cube in {barrier.cube, int(self._report.threads.cube[lanes[0]])}:
            self._vouch(cube, self._waits, lanes)

    def cluster_arriving(self, lanes: Array, releases: bool) -> None:
        if not releases:
            self._vouch(int(self._report.threads.cube[lanes[0]]), self._waits, lanes)

    def _vouch(self, cube: int, offsets: Iterable[int], lanes: Array) -> None:
        """For the waits in a cube that these threads follow."""
        known = None
        for offset in offsets:
            times = self._in_cube(cube, offset)
            if times is not None:
                known = self._signals.known_to(lanes, cube) if known is None else known
                self._close_waits(cube, times, known[: times.shape[1]], lanes)

    def _close_waits(self, cube: int, times: Array, known: Array, lanes: Array) -> None:
        for team, size in enumerate(_TEAMS):
            known_of_team = np.maximum.reduceat(known, np.arange(0, len(known), size)).repeat(size)[: len(known)]
            times[_UNIT, times[team] < known_of_team] = 0
            if not np.count_nonzero(times[_UNIT]):
                return
        if self._ordering.hand_offs.has_observed:
            self._follow_hand_offs(cube, times, lanes)

    def _follow_hand_offs(self, cube: int, times: Array, lanes: Array) -> None:
        clocks = self._ordering.clocks
        waiting = np.flatnonzero(times[_UNIT])
        first = cube * clocks.threads.units
        records = clocks.records(times[_UNIT, waiting].astype(np.int64), first + waiting)
        for lane in self._ordering.hand_offs.one_of_each_kind(lanes):
            times[_UNIT, waiting[self._ordering.hand_offs.known(records, np.full(len(records), lane))]] = 0

    def phase_ending(self, barrier: Mbarrier, touch: Touch) -> None:
        times = self._in_cube(barrier.cube, barrier.offset)
        if times is None:
            return
        threads = self._report.threads
        late = np.flatnonzero(times[_UNIT])
        line = self._ordering.timeline.lines[times[_UNIT, late[0]]]
        access = threads.access("wait", barrier.cube * threads.units + late[0], line)
        name = touch.region.name
        index = touch.item(0)
        message = f"The wait by {who(access)} on the barrier `{name}`[{index}] can be lapped: nothing holds the next"
        message += " phase back for it, and if that ends first, it waits for ever. Let all who wait meet at a barrier"
        message += " before one of them lets the next phase start, or let each of them arrive."
        self._report.findings.add(Finding("race", message, (access,), name, index, len(late)))
        times[_UNIT] = 0
