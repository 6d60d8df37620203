"""The memory that Python lays out and the native code works on."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, auto

import numpy as np

from app.simulator.machine.threads import WARP
from app.simulator.native.tracing.functions import Field, Record
from app.simulator.native.tracing.listing import WORD, Traced

ALL_LANES = (1 << WARP) - 1
UNWRITTEN = 0xFF
"""The mark of a byte of a buffer or a local array that has no value yet."""
TRACES = 256
"""How many paths through the program the count of steps remembers."""


class Status(IntEnum):
    """What a routine returns. From `OUTSIDE` on, each is a reason not to call the launch clean."""

    GO_ON = 0
    FINISHED = auto()
    PAUSED = auto()
    NEEDS_READERS = auto()
    """Shared memory is written between the same barriers as it is read, so each read must be recorded."""
    NEEDS_WHOLE_BATCHES = auto()
    """The bound on the steps is over their budget, so they must be counted exactly."""
    OUTSIDE = auto()
    """An access is out of bounds or misaligned, or the lanes of a plane reach different arrays."""
    RACE = auto()
    UNDEFINED = auto()
    DIVERGENT = auto()
    STALLED = auto()
    OUT_OF_STEPS = auto()
    OFF_THE_TRACE = auto()
    """A step would take a path that was not traced, or was not traced at all."""


class Machine(Record):
    """One launch. A *slice* is the cubes that it holds at once: a batch of the NumPy engine, or a part of one."""

    frames = Field()
    frames_end = Field()
    frame_bytes = Field()
    blocks = Field()
    block_count = Field()
    regions = Field()
    """A `Region` for each number that the top of an address can have."""
    region_count = Field()
    shared_regions = Field()
    shared_count = Field()
    shared_shift = Field()
    local_regions = Field()
    local_count = Field()
    local_shift = Field()
    local_stride = Field()
    transient = Field()
    """All that starts as zero in each slice: the cubes' records, and shared and local memory with their shadows."""
    transient_bytes = Field()
    cube_threads = Field()
    """With the lanes that fill its last plane. It is 0 where cubes share planes, as they never synchronise."""
    cube_count_x = Field()
    cube_count_y = Field()
    cubes = Field()
    batch_cubes = Field()
    slice_cubes = Field()
    slice_threads = Field()
    max_steps = Field()
    traces = Field()

    first_cube = Field()
    next_cube = Field()
    first_thread = Field()
    """No two threads of a launch have the same number."""
    rank = Field()
    now = Field()
    """Rises at each barrier."""
    has_parked = Field()
    idle_rounds = Field()
    """Those that have ended since a thread exited or stored, an atomic changed memory, or a cube barrier opened."""
    steps = Field()
    """Of this slice."""
    trace = Field()
    """A hash of the blocks that this slice has run."""
    earlier_steps = Field()
    instructions = Field()
    fuel = Field()
    """Steps until it pauses."""

    @contextmanager
    def each_plane(self) -> Iterator["Plane"]:
        with self.function.count(self.frames, self.frames_end, self.frame_bytes) as frame:
            yield Plane(frame)

    def block(self, rank: Traced) -> "Block":
        return Block(self.blocks + rank * Block.size)


class Block(Record):
    operations = Field()
    """Each has its routine's address, its own size, and its operands. A zero ends them."""
    steps = Field()
    issued = Field()
    resume_at = Field()
    """The lowest rank at which threads can be waiting once it has run."""
    has_ready = Field()
    has_parked = Field()


class Cube(Record):
    floor = Field()
    """The time of its last barrier, or 0."""
    last_read = Field()
    """Of its shared memory, as is the next."""
    last_write = Field()
    is_whole = Field()
    """All its living threads are at the barrier that is running, as far as its planes have been looked at."""
    is_arriving = Field()


class Plane(Record):
    """The start of a frame. Then come each lane's cube, a `Queue` for each block, and the registers."""

    present = Field()
    """The lanes that run the current block."""
    alive = Field()
    leaving = Field()
    """The lanes that have nothing left to do but exit."""
    floor = Field()
    """The time of its last plane barrier."""
    cube = Field()
    first_lane = Field()
    """In the slice."""
    cube_first_lane = Field()
    shared_offset = Field()

    def cubes(self) -> Traced:
        """Each lane's, counted within the slice."""
        return self.function.load(self.address, np.uint32, (WARP,), CUBES_OFFSET)

    def queue(self, rank: Traced) -> "Queue":
        return Queue(self.address + QUEUES_OFFSET + rank * Queue.size)


class Queue(Record):
    """The lanes of one plane at one block."""

    ready = Field()
    parked = Field()
    """They become ready when nothing else is."""


class Region(Record):
    """An address is in it if its high word is `high`, and its low word is within `length` of `low`."""

    high = Field()
    low = Field()
    length = Field()
    offset = Field()
    """In its storage, by which the tables below are indexed. Those that are not needed are 0."""
    is_written = Field()
    data = Field()
    marks = Field()
    """A byte has a value if its mark is `tag`."""
    tag = Field()
    cell_shift = Field()
    writers = Field()
    readers = Field()
    atomics = Field()


CUBES_OFFSET = Plane.size
QUEUES_OFFSET = CUBES_OFFSET + WARP * np.dtype(np.uint32).itemsize
OPERATION_HEADER_BYTES = 2 * WORD.itemsize
