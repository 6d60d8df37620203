"""A program as the scheduler runs it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from app.simulator.machine.group import Group
from app.simulator.numerics.arrays import Array

Step = Callable[[Group], None]
Reader = Callable[[Group], Array]


class Pairing(NamedTuple):
    kind: str
    """Only instructions of one kind pair up."""
    offer: Reader | None = None
    """What each thread gives the others."""


@dataclass(frozen=True, slots=True)
class Gate:
    """A point that threads pass only when others have come."""

    admits: Callable[[Group], Array | None]
    """Which lanes may go on; None for all. It changes nothing, as those held back ask again."""
    line: int
    is_cube_barrier: bool = False
    pairing: Pairing | None = None
    """Set if its `members` may meet at different instructions."""
    members: Reader | None = None
    """Set if it waits for nothing but the living threads of this mask, in their own warp."""


@dataclass(slots=True, eq=False)
class Block:
    rank: int
    """Its place in the program. Of the blocks that threads are at, the lowest runs first."""
    gate: Gate | None = None
    steps: list[Step] = field(default_factory=list)
    selector: Reader | None = None
    successors: list[int] = field(default_factory=list)
    writes: set[int] = field(default_factory=set)
    """The registers that it writes and another block may read."""
    temporaries: set[int] = field(default_factory=set)
    poll_line: int | None = None
    """Set if it polls, or if it is the latch of a loop that does."""
    carried: tuple[int, ...] | None = None
    """Set for the latch of a polling loop: the registers that one round may leave to the next."""
    inputs: set[int] = field(default_factory=set)
    """The registers that it reads before it writes them."""
    visible_line: int | None = None
    """Of its first effect outside its own thread."""

    issued: int = 0
    """The instructions that a plane is counted for on entering it."""

    @property
    def cost(self) -> int:
        """In the budget's steps."""
        return len(self.steps) + 1
