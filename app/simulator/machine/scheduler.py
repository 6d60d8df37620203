"""Decides which threads run next, and tells a deadlock from a wait.

The threads at the earliest block run first, all together. Threads park at a gate that does not admit them, and at the
end of each round of a loop that polls. Those that poll take the rest of their warp with them, so that it does not run
ahead and meet the next plane op incomplete. When nothing can run, the parked threads try again. If that changes
nothing, the held siblings go on alone; and if that changes nothing either, the run is stuck.

In a random order, planes whose turn has not come are set aside, and turns are drawn again at each barrier and retry.
"""

import heapq

import numpy as np

from app.runtime.results import Finding
from app.simulator.machine.batch import CubeBatch
from app.simulator.machine.blocks import Block
from app.simulator.machine.budget import InconclusiveError
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.group import Group
from app.simulator.machine.pairing import pair_up
from app.simulator.machine.turns import Turns
from app.simulator.numerics.arrays import Array, partition, spread

_PATIENCE = 16
"""Rounds for which siblings are held while a polling loop changes only its own registers."""
_LONG_WAIT = 2_000
"""Rounds without any change, after which the loops may be waiting for cubes that the batch lacks."""
Places = dict[int, Array]
"""The lanes at each block, by rank."""


class NeedsMoreCubesError(Exception):
    """Threads wait, perhaps for cubes that the chip would run beside theirs."""


def _put(places: Places, rank: int, lanes: Array) -> None:
    if len(lanes):
        places[rank] = np.sort(np.concatenate([places[rank], lanes]), kind="stable") if rank in places else lanes


class Scheduler:
    def __init__(self, batch: CubeBatch, blocks: list[Block], could_run_more: bool) -> None:
        self.batch = batch
        self.could_run_more = could_run_more
        self.blocks = blocks
        self.ready: Places = {}
        self.ranks: list[int] = []
        """A heap of the keys of `ready`. It may also have ranks that were since held."""
        self.parked: Places = {}
        self.polling: Places = {}
        self.held: Places = {}
        self.later: Places = {}
        self.turns = Turns(batch.threads) if batch.threads.grid.order.seed else None
        self.barriers_seen = 0
        self.retrying: set[int] = set()
        self.progress = 0
        self.followers: dict[int, set[int]] = {}

    def run(self) -> None:
        threads = self.batch.threads
        waves = threads.grid.order.waves(threads.cubes)
        for wave in waves:
            self._enqueue(0, threads.all[wave.start * threads.units : wave.stop * threads.units])
            if wave is not waves[-1]:
                self._run_until_idle()
        self._run_to_the_end()

    def _run_until_idle(self) -> None:
        """Or for long, since a loop that waits for a later wave may change something in each round."""
        seen = -1
        for _ in range(_LONG_WAIT):
            if not self._run_ready() or self._changes == seen:
                return
            seen = self._changes
            self._retry()

    def _run_to_the_end(self) -> None:
        seen = -1
        idle_rounds = 0
        previous = None
        last_release = None
        while self._run_ready():
            idle_rounds = idle_rounds + 1 if self._changes == seen else 0
            seen = self._changes
            if idle_rounds > _LONG_WAIT and self.could_run_more:
                raise NeedsMoreCubesError
            state = self._state() if idle_rounds else None
            is_frozen = state is not None and state == previous
            previous = state
            if self.held and (is_frozen or idle_rounds >= _PATIENCE):
                while self.held and self._changes == seen:
                    self._wake(self.held)
                    self._run_ready()
                release = self._changes, self._state()
                is_frozen = release == last_release
                last_release = release
                seen = -1
            if not is_frozen:
                self._retry()
            elif not self._pair_up():
                raise self._diagnose()

    @property
    def _changes(self) -> int:
        return self.progress + self.batch.changes

    def _run_ready(self) -> bool:
        """Until all threads wait or have exited. Says whether any is left."""
        while self.ranks or self.later:
            if not self.ranks:
                assert self.turns
                self.turns.advance()
                self._wake(self.later)
            rank = heapq.heappop(self.ranks)
            if rank in self.ready and len(lanes := self._whose_turn_it_is(rank, self.ready.pop(rank))):
                self._advance(Group(self.batch, lanes), self.blocks[rank])
        return self.batch.threads.alive > 0

    def _whose_turn_it_is(self, rank: int, lanes: Array) -> Array:
        """The others are set aside."""
        if self.turns is None:
            return lanes
        are_later = self.turns.are_later(lanes)
        _put(self.later, rank, lanes[are_later])
        return lanes[~are_later]

    def _enqueue(self, rank: int, lanes: Array) -> None:
        if len(lanes) and rank not in self.ready:
            heapq.heappush(self.ranks, rank)
        _put(self.ready, rank, lanes)

    def _wake(self, places: Places) -> None:
        for rank, lanes in places.items():
            self._enqueue(rank, lanes)
        places.clear()

    def _retry(self) -> None:
        if self.turns:
            self.turns.draw()
        self.retrying = set(self.parked)
        self.batch.mbarriers.failed_waits.clear()
        self._wake(self.parked)
        self._wake(self.held)
        for latch, lanes in self.polling.items():
            self._enqueue(self.blocks[latch].successors[0], lanes)
        self.polling.clear()

    def _advance(self, group: Group, block: Block, is_admitted: bool = False) -> None:
        """Run one group until it splits, waits, exits or catches up with another."""
        batch = self.batch
        while True:
            batch.meter.count(block.cost)
            if block.gate and not is_admitted:
                if (admitted := self._admit(group, block)) is None:
                    return
                group = admitted
                if self.turns and batch.barriers.changes != self.barriers_seen:
                    self.barriers_seen = batch.barriers.changes
                    self.turns.draw()
                    self._wake(self.later)
                    group.save()
                    self._enqueue(block.rank, group.lanes)
                    return
            is_admitted = False
            if block.issued and batch.run.counts_instructions:
                batch.meter.instructions += block.issued * len(group.plane_starts)
            if block.visible_line is not None and batch.barriers.waiting_count:
                self._note_bypass(block, group.lanes)
            for step in block.steps:
                step(group)
            group.partners = None
            group.unsaved |= block.writes
            choice = block.selector(group) if block.selector else None
            for register in block.temporaries:
                group.pop(register, None)
            if (following := self._follow(group, block, choice)) is None:
                return
            if self.ranks and self.ranks[0] <= following:
                group.save()
                self._enqueue(following, group.lanes)
                return
            block = self.blocks[following]

    def _admit(self, group: Group, block: Block) -> Group | None:
        assert block.gate
        was_parked = block.rank in self.parked or block.rank in self.retrying
        self.retrying.discard(block.rank)
        if block.rank in self.parked:
            group.save()
            _put(self.parked, block.rank, group.lanes)
            group = Group(self.batch, self.parked.pop(block.rank))
        admitted = block.gate.admits(group)
        self.progress += was_parked and (admitted is None or bool(admitted.any()))
        if admitted is None or admitted.all():
            return group
        group.save()
        self.parked[block.rank] = group.lanes[~admitted]
        if block.gate.is_cube_barrier:
            self.batch.barriers.note_parked(self.parked[block.rank], block.rank)
        return Group(self.batch, group.lanes[admitted]) if admitted.any() else None

    def _follow(self, group: Group, block: Block, choice: Array | None) -> int | None:
        """The block that the whole group goes on to. Otherwise its lanes are put where they belong."""
        successors, lanes = block.successors, group.lanes
        if not successors:
            self.progress += 1
            self.batch.retire(lanes)
            return None
        if block.carried is not None:
            group.save()
            _put(self.polling, block.rank, lanes)
            self._hold_siblings(group)
            return None
        if choice is None:
            return successors[0]
        if choice.dtype != bool:
            group.save()
            for index, positions in partition(np.minimum(spread(choice, len(lanes)), len(successors) - 1)):
                self._enqueue(successors[index], lanes[positions])
            return None
        if (taken := np.count_nonzero(choice)) in (0, len(choice)):
            return successors[bool(taken)]
        group.save()
        self._enqueue(successors[0], lanes[~choice])
        self._enqueue(successors[1], lanes[choice])
        return None

    def _hold_siblings(self, group: Group) -> None:
        threads = self.batch.threads
        is_polling = np.zeros(threads.warps, bool)
        is_polling[group.warp] = True
        for rank, lanes in list(self.ready.items()):
            siblings = is_polling[threads.warp[lanes]]
            _put(self.held, rank, lanes[siblings])
            del self.ready[rank]
            _put(self.ready, rank, lanes[~siblings])

    def _note_bypass(self, block: Block, lanes: Array) -> None:
        """Threads that act in code which follows a barrier, while others wait at it, have gone round it."""
        barriers = self.batch.barriers
        for rank, positions in partition(barriers.parked_at[self.batch.threads.cube[lanes]]):
            if rank >= 0 and block.rank in self._followers_of(rank):
                barriers.note_bypass(lanes[positions], block.visible_line or 0)

    def _followers_of(self, rank: int) -> set[int]:
        """The blocks that come after this one without going round a loop."""
        if rank not in self.followers:
            reached = self.followers[rank] = {rank}
            for block in self.blocks[rank:]:
                if block.rank in reached:
                    reached.update(successor for successor in block.successors if successor > block.rank)
        return self.followers[rank]

    def _state(self) -> list[object]:
        state: list[object] = [
            {rank: lanes.tobytes() for rank, lanes in places.items()}
            for places in (self.parked, self.polling, self.held)
        ]
        for latch, lanes in sorted(self.polling.items()):
            carried = self.blocks[latch].carried or ()
            state += [self.batch.registers.load(register, lanes).tobytes() for register in carried]
        return state

    def _pair_up(self) -> bool:
        """Release the threads that wait for each other at different instructions. Says whether there were any."""
        waiting = [(self.blocks[rank].gate, lanes) for rank, lanes in self.parked.items()]
        released, partners = pair_up(self.batch, waiting)
        groups = []
        for rank, lanes in list(self.parked.items()):
            if (going := released[lanes]).any():
                del self.parked[rank]
                _put(self.parked, rank, lanes[~going])
                groups.append((Group(self.batch, lanes[going]), self.blocks[rank]))
        for group, block in groups:
            self.progress += 1
            group.partners = partners
            self._advance(group, block, is_admitted=True)
        return bool(groups)

    def _diagnose(self) -> Exception:
        batch, threads = self.batch, self.batch.threads
        if findings := batch.mbarriers.stalls():
            return FaultError(*findings)
        if self.polling and self.could_run_more:
            return NeedsMoreCubesError()
        if self.polling and threads.grid.order.is_sample:
            cause = "Units wait for a value, which may come from a cube outside the sample"
            return InconclusiveError(cause, "Run all cubes.")
        if self.polling and not threads.is_last_batch:
            cause = f"Units wait for a value, which may come from beyond the {threads.cubes:,} cubes that run at once"
            return InconclusiveError(cause, "The target's chip holds no more either: launch fewer cubes.")
        for latch, lanes in self.polling.items():
            access = threads.access("wait", lanes[0], self.blocks[latch].poll_line or 0)
            message = f"The loop of {who(access)} waits for a value that no unit is left to write."
            return FaultError(Finding("deadlock", message, (access,), count=len(lanes)))
        cube = min(threads.cube[lanes[0]] for lanes in self.parked.values())
        stuck = [(self.blocks[rank].gate, lanes[threads.cube[lanes] == cube]) for rank, lanes in self.parked.items()]
        waits = [threads.access("wait", lanes[0], gate.line) for gate, lanes in stuck if gate and len(lanes)][:2]
        other = f"{who(waits[1])} waits at another one" if len(waits) > 1 else "the rest never arrive"
        message = f"At a barrier or plane op, {who(waits[0])} waits for other units, but {other}."
        return FaultError(Finding("divergent-barrier", f"{message} Let all of them reach the same one.", tuple(waits)))
