"""Bulk and TMA copies take another path to memory than a unit does. Finds where no proxy fence orders the two."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from app.simulator.checks.cells import CellTables, accesses_at
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.ordering.records import THREAD_MASK, TIME_SHIFT
from app.simulator.checks.races import is_watched
from app.simulator.checks.report import Report
from app.simulator.checks.shadows.log import AccessLog, Logged
from app.simulator.checks.shadows.visitors import Clash
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer, ProxySpace
from app.simulator.machine.regions import Storage, Touch, Use
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array

_GLOBAL_FENCE = "the asm `fence.proxy.async.global;`"


def _space_of(touch: Touch) -> ProxySpace:
    if touch.request.use is Use.BARRIER:
        return "barrier inits"
    return "global" if touch.region.storage.owner == "grid" else "shared"


class ProxyFences(Observer):
    _fenced: dict[ProxySpace, Array]
    """A clock for each cube of the batch, of the accesses that a fence has covered."""

    def __init__(self, ordering: Ordering, report: Report, meter: Meter) -> None:
        self._ordering = ordering
        self._report = report
        self._logs: dict[tuple[Storage, Use], AccessLog] = {}
        self._unfenced = {Use.READ: CellTables(np.int64, meter), Use.WRITE: CellTables(np.int64, meter)}
        self._last_global_fence = np.zeros(0, np.int32)
        """By the slot of each cube so far."""

    def batch_started(self, threads: Threads) -> None:
        shape = threads.cubes, self._ordering.clocks.width
        self._fenced = {space: np.zeros(shape, np.int32) for space in get_args(ProxySpace)}
        if len(self._last_global_fence) < threads.first_cube + threads.cubes:
            self._last_global_fence = np.pad(self._last_global_fence, (0, threads.first_cube + threads.cubes))

    def batch_ended(self) -> None:
        for (storage, use), log in self._logs.items():
            if storage.owner == "grid" and not self._report.threads.is_last_batch:
                self._apply(use, log.take_all())
        self._logs.clear()
        for tables in self._unfenced.values():
            tables.drop_shared()

    def proxy_fenced(self, lanes: Array, spaces: Sequence[ProxySpace]) -> None:
        cubes, known = self._ordering.clocks.snapshot(lanes).pooled()
        for space in spaces:
            self._fenced[space][cubes] = np.maximum(self._fenced[space][cubes], known)
        if "global" in spaces:
            self._last_global_fence[cubes + self._report.threads.first_cube] = self._ordering.timeline.now

    def read(self, touch: Touch) -> None:
        if touch.request.is_async_proxy:
            self._check_writes(touch)
        elif touch.request.use in (Use.READ, Use.ATOMIC_READ):
            self._note(Use.READ, touch)

    def updating(self, touch: Touch, operation: str) -> None:
        self._note(Use.WRITE, touch)

    def writing(self, touch: Touch, rows: Array) -> None:
        if touch.request.engine == "unit":
            self._note(Use.WRITE, touch)
        elif touch.request.is_async_proxy and not self._check_writes(touch):
            clash = self._clash(Use.READ, touch)
            if clash:
                problem = f"follows a read by {{}} with no proxy fence between them. {self._remedy(touch)}"
                warning = self._report.about("race", touch, clash.positions, problem, ("read", clash.record))
                self._report.warnings.add(warning)

    def _check_writes(self, touch: Touch) -> bool:
        """Says whether it found anything."""
        clash = self._clash(Use.WRITE, touch)
        if clash:
            action = "init" if touch.request.use is Use.BARRIER else "write"
            problem = "is for a copy, and follows its init" if action == "init" else "follows a write"
            problem += f" by {{}} with no proxy fence between them. {self._remedy(touch)}"
            self._report.findings.add(
                self._report.about("race", touch, clash.positions, problem, (action, clash.record))
            )
        return clash is not None

    def _remedy(self, touch: Touch) -> str:
        fence = self._report.words.shared_proxy_fence
        if _space_of(touch) == "global":
            return f"Add {_GLOBAL_FENCE} after it, since {fence} covers only shared memory."
        return f"Add {fence} after it."

    def _note(self, use: Use, touch: Touch) -> None:
        if is_watched(touch):
            key = touch.region.storage, use
            if key not in self._logs:
                self._logs[key] = AccessLog()
            log = self._logs[key]
            log.add(Logged(self._ordering.time_of(touch), touch, self._ordering.clocks.cube_floor))
            if log.is_full:
                self._apply(use, log.take_all())

    def _apply(self, use: Use, entries: list[Logged]) -> None:
        """Each cell keeps one access that still lacks its fence."""
        threads = self._report.threads
        for time, touch, *_ in entries:
            fenced = self._fenced[_space_of(touch)][threads.cube[touch.lanes], threads.unit[touch.lanes]]
            unfenced = touch.only(np.flatnonzero(time >= fenced))
            if len(unfenced.lanes):
                records = self._ordering.clocks.records(time, unfenced.lanes)
                self._unfenced[use][touch.region.storage].put(unfenced, records)

    def _clash(self, use: Use, touch: Touch) -> Clash | None:
        storage = touch.region.storage
        if (storage, use) in self._logs:
            self._apply(use, self._logs[storage, use].take_near(touch))
        if storage not in self._unfenced[use]:
            return None
        records = self._unfenced[use][storage].take(touch).ravel()
        at = np.flatnonzero(records)
        positions = accesses_at(at, len(records), touch)
        lacking = np.flatnonzero(~self._are_fenced(records[at], touch.lanes[positions], _space_of(touch)))
        return Clash(positions[lacking], int(records[at[lacking[0]]])) if len(lacking) else None

    def _are_fenced(self, records: Array, lanes: Array, space: ProxySpace) -> Array:
        """Between two cubes the fence may be on either side of the hand-off."""
        threads = self._report.threads
        times = records >> TIME_SHIFT
        cubes, units = np.divmod(records & THREAD_MASK, threads.units)
        own_cubes = threads.cube[lanes]
        at_home = times < self._fenced[space][own_cubes, units]
        last_fences = np.maximum(
            self._last_global_fence[cubes], self._last_global_fence[own_cubes + threads.first_cube]
        )
        return np.where(cubes == own_cubes + threads.first_cube, at_home, times < last_fences)
