"""The executor's front door: from cubins to programs, and from a launch to the buffers after it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from app.runtime.packing import PackedLaunch
from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import TARGETS
from tests.sass import cubin, listing
from tests.sass.banks import BANK_0_ADDRESS, Bank, driver_constants
from tests.sass.machine import Grid, Machine, threads_of_a_cube
from tests.sass.memory import Memory
from tests.sass.scheduler import Program, Scheduler

MOST_STEPS = 5_000_000
_BATCH_THREADS = 2**16
"""Cubes that wait for each other must be in one batch."""
_RESERVED_SHARED_BYTES = 1024
_METADATA_ADDRESS = 0x7000_0000_0000


class Run(NamedTuple):
    buffers: list[bytes]
    """Of each binding."""
    issued: int
    """The instructions of all warps."""


def load(cubins: Sequence[tuple[bytes, Manifest]]) -> list[Program]:
    """All must be for one target."""
    (target,) = {TARGETS[manifest.target] for _, manifest in cubins}
    images = [cubin.load(data, manifest.entry) for data, manifest in cubins]
    listings = listing.statements(images, target)
    return [Program(image, statements, target.sm) for image, statements in zip(images, listings, strict=True)]


def execute(program: Program, manifest: Manifest, launch: PackedLaunch, most_steps: int = MOST_STEPS) -> Run:
    """Raises `FaultError` or `UnknownError`."""
    blocks, places = _allocate(launch)
    grid = _grid(program, manifest, launch, {binding: sum(place) for binding, place in places.items()})
    blocks[_METADATA_ADDRESS] = launch.metadata
    blocks[cubin.GLOBALS_ADDRESS] = program.image.globals
    blocks[BANK_0_ADDRESS] = grid.banks[0].bytes

    cubes, cube_threads = math.prod(launch.cube_count), threads_of_a_cube(manifest.cube_dim)
    at_once = max(min(_BATCH_THREADS // cube_threads, cubes), 1)
    shared_bytes = _RESERVED_SHARED_BYTES + manifest.shared_bytes
    memory = Memory(blocks, shared_bytes, program.image.stack_bytes, at_once, at_once * cube_threads)
    issued = 0
    for first in range(0, cubes, at_once):
        memory.start_batch()
        machine = Machine(grid, memory, range(first, min(first + at_once, cubes)), program.image.registers)
        scheduler = Scheduler(program, machine, most_steps)
        with np.errstate(all="ignore"):
            scheduler.run()
        issued += scheduler.issued

    spans = [(*places[binding], len(contents)) for binding, contents in enumerate(launch.buffers)]
    return Run([memory.block(start)[offset : offset + size].tobytes() for start, offset, size in spans], issued)


def _allocate(launch: PackedLaunch) -> tuple[dict[int, bytes], dict[int, tuple[int, int]]]:
    """The blocks by address, and for each binding its block's address and its offset there."""
    blocks, places = {}, {}
    for number, allocation in enumerate(launch.allocations, 1):
        start = number * 2**36 - 256  # Just below a multiple of 4 GiB, so that a lost carry shows.
        blocks[start] = block = bytearray(-(-allocation.size // 4) * 4)  # An atomic on a half takes its word.
        for binding, offset in allocation.offsets.items():
            block[offset : offset + len(launch.buffers[binding])] = launch.buffers[binding]
            places[binding] = start, offset
    return blocks, places


def _grid(program: Program, manifest: Manifest, launch: PackedLaunch, addresses: dict[int, int]) -> Grid:
    image, shape = program.image, (launch.cube_count, manifest.cube_dim, manifest.cluster_dim)
    bank, tensor_maps = driver_constants(program.sm, *shape, image.parameter_base), {}
    for (place, size), parameter in zip(image.parameters, manifest.parameters, strict=True):
        offset = image.parameter_base + place
        if parameter.kind == "tensor_map":  # Its bytes are the driver's secret, so it is known by its address.
            tensor_maps[BANK_0_ADDRESS + offset] = addresses[parameter.binding], launch.tensor_maps[parameter.binding]
        elif parameter.kind == "info":
            bank.fill(offset, launch.info[:size].ljust(size, b"\0"))
        else:
            address = _METADATA_ADDRESS if parameter.kind == "metadata" else addresses[parameter.binding]
            bank.fill(offset, address.to_bytes(size, "little"))
    banks = {number: Bank(contents) for number, contents in image.banks.items()}
    return Grid(*shape, banks | {0: bank}, tensor_maps)
