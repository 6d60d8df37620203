"""Bulk and TMA copies take another path to memory than a unit does. Finds where no proxy fence orders the two."""

from collections.abc import Sequence
from enum import Enum
from typing import get_args

import numpy as np

from app.simulator.checks.cells import CellTables, accesses_at
from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.ordering.proxy_order import ProxyOrder
from app.simulator.checks.ordering.records import ASYNC, TIME_SHIFT
from app.simulator.checks.races import is_watched
from app.simulator.checks.report import Report
from app.simulator.checks.shadows.log import AccessLog, Logged
from app.simulator.checks.shadows.visitors import Clash
from app.simulator.machine.barrier_objects import Channel
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer, ProxySpace
from app.simulator.machine.regions import Storage, Touch, Transfer, Use
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array

_GLOBAL_FENCE = "the asm `fence.proxy.async.global;`"


class _Earlier(Enum):
    """What a copy or a product may follow: the action, and how a message names it."""

    WRITE = Use.WRITE, "a write"
    ZEROS = Use.WRITE, "a write of zeros"
    """In a kernel with plain async copies, whose edges CUTLASS fills like this."""
    INIT = Use.WRITE, "the `init` of a barrier object"
    COPY = Use.PENDING_WRITE, "an async write"
    READ = Use.READ, "a read"


_WRITES = (_Earlier.WRITE, _Earlier.ZEROS, _Earlier.INIT, _Earlier.COPY)


def _space_of(storage: Storage) -> ProxySpace:
    return "global" if storage.owner == "grid" else "shared"


class ProxyFences(Observer):
    """Only a unit's write that lacks its fence is a finding. Shipped kernels leave the others out."""

    def __init__(
        self, ordering: Ordering, report: Report, meter: Meter, has_hand_offs: bool, has_plain_copies: bool
    ) -> None:
        self._has_plain_copies = has_plain_copies
        self._ordering = ordering
        self._report = report
        self._orders = {space: ProxyOrder(ordering, meter, has_hand_offs) for space in get_args(ProxySpace)}
        self._logs: dict[tuple[Storage, _Earlier], AccessLog] = {}
        self._accesses = {use: CellTables(np.int64, meter) for use in _Earlier}

    def batch_started(self, threads: Threads) -> None:
        for order in self._orders.values():
            order.start_batch()

    def batch_ended(self) -> None:
        for (storage, use), log in self._logs.items():
            if storage.owner == "grid" and not self._report.threads.is_last_batch:
                self._apply(storage, use, log.take_all())
        self._logs.clear()
        for tables in self._accesses.values():
            tables.drop_shared()

    def proxy_fenced(self, lanes: Array, spaces: Sequence[ProxySpace]) -> None:
        for space in spaces:
            self._orders[space].add(lanes)

    def read(self, touch: Touch) -> None:
        if touch.request.is_async_proxy:
            self._check(touch, _WRITES)
        elif touch.request.use in (Use.READ, Use.ATOMIC_READ):
            self._note(_Earlier.READ, touch, self._ordering.time_of(touch))

    def updating(self, touch: Touch, operation: str) -> None:
        if touch.request.is_async_proxy:
            self._check(touch, (*_WRITES, _Earlier.READ))
        elif touch.request.engine == "unit":
            self._note(_Earlier.WRITE, touch, self._ordering.time_of(touch))

    def writing(self, touch: Touch, rows: Array) -> None:
        if touch.request.engine == "unit":
            is_fill = self._has_plain_copies and not rows.any()
            self._note(_Earlier.ZEROS if is_fill else _Earlier.WRITE, touch, self._ordering.time_of(touch))
        elif touch.request.engine == "mbarrier.init":
            self._note(_Earlier.INIT, touch, self._ordering.time_of(touch))
        elif touch.request.is_async_proxy:
            self._check(touch, (*_WRITES, _Earlier.READ))
            for tables in self._accesses.values():  # Later copies need only follow this one.
                if touch.region.storage in tables:
                    tables[touch.region.storage].put(touch, np.zeros(1, np.int64))

    def copy_completed(self, transfer: Transfer, positions: Array, barrier: Channel | None) -> None:
        request = transfer.touch.request
        if request.use is Use.PENDING_WRITE and not request.is_async_proxy:
            time = self._ordering.time_of_completion(transfer, barrier)
            self._note(_Earlier.COPY, transfer.touch.only(positions), time, ASYNC if barrier else 0)

    def _check(self, touch: Touch, earlier_uses: Sequence[_Earlier]) -> None:
        report = self._report
        for use in earlier_uses:
            if clash := self._clash(use, touch):
                action, words = use.value
                problem = f"follows {words} by {{}} with no proxy fence between them. {self._remedy(touch)}"
                is_finding = use is _Earlier.WRITE or (use is _Earlier.ZEROS and touch.request.engine != "wgmma")
                among = report.findings if is_finding else report.warnings
                among.add(report.about("race", touch, clash.positions, problem, (action.value, clash.record)))
                return

    def _remedy(self, touch: Touch) -> str:
        fence = self._report.words.shared_proxy_fence
        place = "after it, and before any barrier that hands it on"
        if touch.region.storage.owner == "grid":
            return f"Add {_GLOBAL_FENCE} {place}, since {fence} covers only shared memory."
        return f"Add {fence} {place}."

    def _note(self, use: _Earlier, touch: Touch, time: int, flags: int = 0) -> None:
        if is_watched(touch):
            key = touch.region.storage, use
            if key not in self._logs:
                self._logs[key] = AccessLog()
            log = self._logs[key]
            log.add(Logged(time, touch, self._ordering.clocks.cube_floor, flags))
            if log.is_full:
                self._apply(*key, log.take_all())

    def _apply(self, storage: Storage, use: _Earlier, entries: list[Logged]) -> None:
        """Each cell keeps one access: the latest, unless another has no fence after it at all."""
        if not entries:
            return
        clocks = self._ordering.clocks
        table = self._accesses[use][storage]
        covered = self._orders[_space_of(storage)].covered_by_any(min(entry.time for entry in entries))
        for time, touch, _, flags in entries:
            cells, lanes = table.cells(touch)
            records = clocks.records(time, lanes, flags)
            if covered is None:
                table.entries[cells] = records
                continue
            earlier = table.entries.take(cells)
            is_later = (records > earlier) & ~self._are_bare(earlier, covered)
            for wins in (is_later, self._are_bare(records, covered)):
                table.entries[cells[wins]] = records[wins]

    def _are_bare(self, records: Array, covered: Array) -> Array:
        """Whether each is of an access in this batch that no fence follows."""
        clocks = self._ordering.clocks
        clusters = clocks.clusters_of(records) - clocks.threads.first_cube // clocks.cluster_size
        fenced = covered[np.maximum(clusters, 0), clocks.columns_of(records)]
        are_bare: Array = (records != 0) & (clusters >= 0) & (records >> TIME_SHIFT >= fenced)
        return are_bare

    def _clash(self, use: _Earlier, touch: Touch) -> Clash | None:
        storage = touch.region.storage
        if (storage, use) in self._logs:
            self._apply(storage, use, self._logs[storage, use].take_near(touch))
        if storage not in self._accesses[use]:
            return None
        records = self._accesses[use][storage].take(touch).ravel()
        at = np.flatnonzero(records)
        if not len(at):
            return None
        positions = accesses_at(at, len(records), touch)
        records = records[at]
        lanes = touch.lanes[positions]
        lacking = np.flatnonzero(~self._orders[_space_of(storage)].are_fenced(records, lanes))
        if len(lacking):  # An access that nothing orders at all is an ordinary race.
            lacking = np.delete(lacking, self._ordering.unordered(records[lacking], lanes[lacking]))
        return Clash(positions[lacking], int(records[lacking[0]])) if len(lacking) else None
