"""The state of the cubes that run together."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from app.runtime.tensor_maps import TensorMapLayout
from app.simulator.checks.checker import Checker
from app.simulator.checks.clocks import Clocks, Timeline
from app.simulator.checks.findings import Output
from app.simulator.checks.shadow import MemoryRegion
from app.simulator.machine import special_registers
from app.simulator.machine.budget import Meter
from app.simulator.machine.copies import Copies
from app.simulator.machine.cube_barriers import CubeBarriers
from app.simulator.machine.mbarriers import Mbarriers
from app.simulator.machine.memory import Memory
from app.simulator.machine.registers import RegisterFile
from app.simulator.machine.threads import Array, Threads
from app.simulator.program import Program


@dataclass(frozen=True, slots=True)
class Run:
    """What all batches share."""

    program: Program
    regions: Mapping[int, MemoryRegion]
    tensor_maps: Mapping[int, TensorMapLayout]
    timeline: Timeline
    meter: Meter
    output: Output


class CubeBatch:
    def __init__(self, run: Run, threads: Threads) -> None:
        self.run = run
        self.threads = threads
        self.meter = run.meter
        self._register_bytes = run.program.register_bytes * threads.count
        self.meter.allocate(self._register_bytes)
        declared = run.program.registers

        def initial_value(register: int) -> Array:
            if name := declared.specials.get(register):
                return special_registers.value_of(name, threads)
            return np.zeros(1, declared.dtypes[register])

        self.registers = RegisterFile(threads.count, initial_value)
        self.clocks = Clocks(threads, run.timeline)
        self.checker = Checker(self.clocks, run.output)
        self.memory = Memory(threads, run.program.layout, run.regions, self.checker, run.meter)
        self.barriers = CubeBarriers(self.clocks, self.memory.shared_shadow)
        self.copies = Copies(self.memory)
        self.mbarriers = Mbarriers(self.memory, self.copies)

    @property
    def changes(self) -> int:
        """Rises whenever something happens that a waiting thread could be waiting for."""
        return self.memory.changes + self.barriers.changes + self.mbarriers.changes

    def retire(self, lanes: Array) -> None:
        self.threads.retire(lanes)
        self.barriers.retire(lanes)

    def finish(self) -> None:
        """Leave the buffers' shadows ready for the cubes that follow."""
        self.copies.finish_all()
        if self.threads.first_cube + self.threads.cubes < self.threads.grid.cubes:
            for region in self.run.regions.values():
                if region.shadow:
                    region.shadow.apply_log(self.clocks)
        self.meter.free(self._register_bytes + self.memory.owned_bytes + self.memory.shared_shadow.bytes)
        self.memory.shared_shadow.close()
