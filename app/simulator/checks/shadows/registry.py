"""Holds the checks' visitors, and looks after them at barriers and between batches."""

from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

from app.simulator.checks.ordering.observer import Ordering
from app.simulator.checks.shadows.visitors import Clash, Pairs, Visitors
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import Storage, Touch
from app.simulator.numerics.arrays import Array

Kind = TypeVar("Kind", bound=Hashable)


class Visits(Observer):
    """A check sorts accesses into kinds of its own."""

    def __init__(self, ordering: Ordering, meter: Meter, cubes_can_meet: bool) -> None:
        self._ordering = ordering
        self._meter = meter
        self.cubes_can_meet = cubes_can_meet
        self._visitors: dict[tuple[Storage, Hashable], Visitors] = {}

    def add(self, kind: Hashable, touch: Touch, time: int, flags: int = 0) -> None:
        key = touch.region.storage, kind
        if key not in self._visitors:
            self._visitors[key] = Visitors(touch.region.storage, self._ordering, self._meter, self.cubes_can_meet)
        self._visitors[key].add(time, touch, flags)

    def pairs(self, kind: Hashable, touch: Touch, only_unordered: bool = True) -> Iterable[Pairs]:
        visitors = self._visitors.get((touch.region.storage, kind))
        return visitors.pairs(touch, only_unordered) if visitors and not visitors.is_settled else ()

    def clashes(self, kinds: Iterable[Kind], touch: Touch, beyond: int | None = None) -> Iterator[tuple[Kind, Clash]]:
        """At most one of each kind. With `beyond`, only those from another cube, or cluster of that many."""
        clocks = self._ordering.clocks
        for kind in kinds:
            for pairs in self.pairs(kind, touch):
                own_cubes = clocks.threads.cube[touch.lanes[pairs.positions]] + clocks.threads.first_cube
                span = beyond or 1
                is_wanted = (clocks.cubes_of(pairs.records) // span != own_cubes // span) | (beyond is None)
                if is_wanted.any():
                    yield kind, pairs.only(is_wanted).clash
                    break

    def cubes_synced(self, cubes: Array, is_everyone: bool) -> None:
        if not is_everyone or self._ordering.clocks.cluster_size > 1:
            return
        for (storage, _), visitors in self._visitors.items():
            if storage.owner == "cube":
                visitors.settle()

    def batch_ended(self) -> None:
        for key in list(self._visitors):
            if key[0].owner == "cube":
                self._visitors.pop(key).free()
            elif self._ordering.clocks.threads.is_last_batch:
                self._visitors[key].settle()
            else:
                self._visitors[key].end_batch()
