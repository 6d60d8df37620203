"""What the machine tells its observers. Each event is about whole arrays of threads."""

from collections.abc import Callable, Hashable, Sequence
from typing import Literal

from app.simulator.machine.barrier_objects import Channel, Mbarrier
from app.simulator.machine.counted_barriers import Arrival, CountedBarrier
from app.simulator.machine.regions import MemoryScope, Touch, Transfer
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array

ProxySpace = Literal["shared", "global"]


class Observer:
    """Watches one run of a launch, and changes nothing in it. It overrides the events that it wants."""

    def batch_started(self, threads: Threads) -> None:
        """Until the next one, `lanes` number these threads."""

    def batch_ended(self) -> None:
        """Its cubes' shared and local memory is gone."""

    def read(self, touch: Touch) -> None:
        """A load, the start of a copy's source, or any use of a barrier object."""

    def writing(self, touch: Touch, rows: Array) -> None:
        """A store or the start of a copy's destination, while memory has the old bytes. One row may serve all."""

    def updating(self, touch: Touch, operation: str) -> None:
        """An atomic read-modify-write, such as `add`. Those at one address go in the order of their positions."""

    def copy_started(self, transfer: Transfer) -> None:
        """Follows its `read` or `writing`."""

    def copied(self, source: Touch, destination: Touch) -> None:
        """Which bytes a copy has put where, position by position."""

    def copy_completed(self, transfer: Transfer, positions: Array, barrier: Channel | None) -> None:
        """By a barrier's phase or a warpgroup's wait, or else by a wait of the thread that started it."""

    def copy_outlived_cube(self, transfer: Transfer, positions: Array) -> None:
        """Its end in shared memory."""

    def stored_past_rows(self, touch: Touch, positions: Array) -> None:
        """These elements of a TMA store lie beyond the tensor's last column."""

    def cubes_synced(self, cubes: Array, is_everyone: bool) -> None:
        """At a barrier for whole cubes."""

    def planes_met(self, lanes: Array, lines: Array) -> None:
        """Follows `cubes_synced` if there are several barriers: the lanes at aligned ones, with each one's line."""

    def planes_synced(self, lanes: Array) -> None:
        """`lanes` holds every living thread of its planes."""

    def lanes_synced(self, lanes: Array) -> None:
        """Some threads of one cube."""

    def plane_arriving(self, arrival: Arrival, barrier: CountedBarrier | None) -> None:
        """At a barrier whose number has been used with a count. There is no `barrier` if this use has had none."""

    def arrived(self, lanes: Array, meeting: Hashable) -> None:
        """Threads of one cube, at a barrier object, a counted barrier or the cluster's."""

    def arrived_relaxed(self, lanes: Array, meeting: Hashable) -> None:
        """It hands on only what a fence before it has released."""

    def all_arrived(self, meeting: Hashable) -> None:
        """A phase ends."""

    def passed(self, lanes: Array, meeting: Hashable) -> None:
        """Their wait for its last phase is over."""

    def passed_relaxed(self, lanes: Array, meeting: Hashable) -> None:
        """They take in nothing until their next fence."""

    def cluster_arriving(self, lanes: Array, releases: bool) -> None:
        """Threads of one cube, at their cluster's barrier. `arrived` or `arrived_relaxed` follows."""

    def cluster_opened(self, cluster: int) -> None:
        """Follows its `all_arrived`."""

    def cluster_passed(self, cube: int) -> None:
        """Follows its `passed`."""

    def inits_fenced(self, lanes: Array) -> None:
        """By `fence.mbarrier_init`."""

    def barrier_is_invalid(self, touch: Touch, action: str) -> None:
        """No `init` has made a barrier object there."""

    def phase_ending(self, barrier: Mbarrier, touch: Touch) -> None:
        """Before its copies complete."""

    def wait_succeeding(self, barrier: Mbarrier, touch: Touch) -> None:
        """Before the barrier notes it."""

    def waited(self, barrier: Mbarrier, touch: Touch) -> None:
        """These threads have seen that a phase is over."""

    def phase_held(self, barrier: Mbarrier, lanes: Array, releases: bool) -> None:
        """The current phase could not have ended before now: these threads arrive, or start a copy for it."""

    def fenced(self, lanes: Array, scope: MemoryScope, releases: bool, acquires: bool) -> None:
        """By a fence, or by the ordering of an atomic."""

    def proxy_fenced(self, lanes: Array, spaces: Sequence[ProxySpace]) -> None:
        """Between the threads' own accesses and those of bulk copies."""

    def map_acquired(self, touch: Touch) -> None:
        """By the fence for a tensor map, of which `touch` has the first bytes."""

    def map_used(self, touch: Touch) -> None:
        """By a copy. Follows the `read` of all its bytes."""

    def shuffled_from_nobody(self, is_absent: Array) -> None:
        """For each lane of a shuffle, whether its source takes no part."""

    def guard_caught(self, lanes: Array, line: int, action: str, array: str, indices: Array, lengths: Array) -> None:
        """A checked index has dropped an access. `array` is empty where that is not known."""


class Events(Observer):
    """Passes each event on to the observers that want it, in their order."""

    def __init__(self, observers: Sequence[Observer] = ()) -> None:
        self._heard: set[str] = set()
        for name, ignore in vars(Observer).items():
            if name.startswith("_"):
                continue
            handlers = [getattr(each, name) for each in observers if getattr(type(each), name) is not ignore]
            if handlers:
                self._heard.add(name)
                setattr(self, name, handlers[0] if len(handlers) == 1 else _to_all(handlers))

    def is_heard(self, event: Callable[..., None]) -> bool:
        """For an event that is costly to describe."""
        return event.__name__ in self._heard


def _to_all(handlers: list[Callable[..., None]]) -> Callable[..., None]:
    def announce(*details: object) -> None:
        for handle in handlers:
            handle(*details)

    return announce
