"""One try at a launch in native code."""

import math
from dataclasses import dataclass

import numpy as np

from app.runtime.packing import PackedLaunch
from app.runtime.results import RunResult
from app.simulator.machine import special_registers
from app.simulator.machine.budget import Meter
from app.simulator.machine.layout import VariableLayout, round_up
from app.simulator.machine.threads import WARP, Grid, Threads
from app.simulator.native.linking import Executable
from app.simulator.native.memory import Arena, GridMemory, SliceMemory
from app.simulator.native.shadow import MOST_THREADS
from app.simulator.native.state import CUBES_OFFSET, TRACES, Cube, Machine, Plane, Status
from app.simulator.native.support import NotSupportedError
from app.simulator.numerics.arrays import LOW_32_BITS, Array
from app.simulator.plan import Plan
from app.simulator.runner import CHECKS, buffers_after

_SLICE_LANES = 512
"""Enough to hide the cost of calling an operation, while the registers in use still fit the first cache."""
_FUEL = 1 << 19
"""Steps of one plane between two looks at the budget."""


@dataclass(slots=True)
class SlowPaths:
    """The slower ways to run a kernel, each of which is taken only once it has been needed."""

    records_readers: bool = False
    takes_whole_batches: bool = False


class Launch:
    def __init__(
        self,
        executable: Executable,
        layout: VariableLayout,
        launch: PackedLaunch,
        plan: Plan,
        grid: Grid,
        batch_cubes: int,
        slow_paths: SlowPaths,
        meter: Meter,
    ) -> None:
        """`batch_cubes` is how many the NumPy engine would run at once. May raise `InconclusiveError`."""
        translation = executable.translation
        self._executable = executable
        self._launch = launch
        self._arena = arena = Arena(meter)
        self._memory = GridMemory(layout, launch, plan.unwritten, translation.accesses, arena)
        self._counts_instructions = plan.counts_instructions
        has_real_planes = translation.needs_planes or plan.counts_instructions
        self._cube_lanes = round_up(grid.units, WARP) if has_real_planes else grid.units
        batch_cubes = min(batch_cubes, grid.cubes)
        cubes = batch_cubes
        if not (translation.order_matters or slow_paths.takes_whole_batches):
            cubes = min(max(_SLICE_LANES // self._cube_lanes, 1), batch_cubes)
        self._planes = math.ceil(cubes * self._cube_lanes / WARP)
        lanes = self._planes * WARP
        slices = math.ceil(grid.cubes / batch_cubes) * math.ceil(batch_cubes / cubes)
        if (slices + 1) * lanes >= MOST_THREADS:
            raise NotSupportedError("so many threads")
        own = SliceMemory(layout, cubes, lanes, translation.accesses, slow_paths.records_readers, arena)
        frames, frames_address = arena.zeros(self._planes * translation.frame.size)
        self._fill_frames(frames.reshape(self._planes, -1), grid, cubes, own)
        fields = {
            "frames": frames_address,
            "frames_end": frames_address + len(frames),
            "frame_bytes": translation.frame.size,
            "blocks": arena.keep(executable.blocks.copy()),
            "block_count": len(executable.blocks),
            "rank": len(executable.blocks),
            "regions": arena.keep(self._memory.table),
            "region_count": len(self._memory.table),
            "local_stride": own.local_stride,
            "transient": own.address,
            "transient_bytes": own.size,
            "cube_threads": self._cube_lanes if has_real_planes else 0,
            "cube_count_x": grid.cube_count[0],
            "cube_count_y": grid.cube_count[1],
            "cubes": grid.cubes,
            "batch_cubes": batch_cubes,
            "slice_cubes": cubes,
            "slice_threads": lanes,
            "max_steps": meter.max_steps,
            "traces": arena.keep(np.zeros(TRACES, np.int64)),
        }
        for space, table in own.tables.items():
            fields[f"{space}_regions"] = arena.keep(table)
            fields[f"{space}_count"] = len(table)
            fields[f"{space}_shift"] = layout.window_shifts[space]
        self._machine = np.array([tuple(fields.get(name, 0) for name in Machine.names)], Machine.dtype())

    def _fill_frames(self, frames: Array, grid: Grid, cubes: int, own: SliceMemory) -> None:
        translation = self._executable.translation

        def fill(offset: int, values: Array) -> None:
            rows = values.astype(np.uint32).reshape(self._planes, WARP).view(np.uint8)
            frames[:, offset : offset + rows.shape[1]] = rows

        cube, unit = np.divmod(np.arange(self._planes * WARP), self._cube_lanes)
        fill(CUBES_OFFSET, np.where((unit < grid.units) & (cube < cubes), cube, LOW_32_BITS))
        one_cube = Threads(grid, 0, 1)
        for register, name in translation.by_unit.items():
            fill(
                translation.frame.lasting[register], special_registers.value_of(name, one_cube).take(unit, mode="clip")
            )
        planes = frames[:, : Plane.size].view(Plane.dtype())[:, 0]
        first_cubes = cube[::WARP]
        planes["first_lane"] = np.arange(self._planes) * WARP
        planes["cube"] = own.cubes + first_cubes * Cube.size
        planes["cube_first_lane"] = first_cubes * self._cube_lanes
        planes["shared_offset"] = first_cubes * own.shared_stride

    @property
    def cubes_finished(self) -> int:
        return int(self._machine["first_cube"][0])

    def advance(self) -> Status:
        """For a few milliseconds, or until it has more to say than `PAUSED`."""
        self._machine["fuel"] = _FUEL // self._planes
        return Status(self._executable.main(self._machine.ctypes.data))

    def result(self) -> RunResult:
        """Once it has `FINISHED`."""
        buffers = self._memory.buffers
        unwritten = tuple(map(self._memory.unwritten_in, buffers))
        instructions = int(self._machine["instructions"][0]) if self._counts_instructions else None
        return RunResult(
            "ok", buffers_after(buffers, self._launch), CHECKS, unwritten=unwritten, instructions=instructions
        )
