"""The state of the cubes that run together."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from app.simulator.machine import special_registers
from app.simulator.machine.budget import Meter
from app.simulator.machine.cluster_barriers import ClusterBarriers
from app.simulator.machine.copies import Copies
from app.simulator.machine.cube_barriers import CubeBarriers
from app.simulator.machine.events import Events
from app.simulator.machine.layout import VariableLayout
from app.simulator.machine.mbarriers import Mbarriers
from app.simulator.machine.memory import Memory
from app.simulator.machine.regions import MemoryRegion
from app.simulator.machine.registers import RegisterFile, RegisterTypes
from app.simulator.machine.threads import Threads
from app.simulator.machine.warpgroups import Warpgroups
from app.simulator.numerics import tensor_cores
from app.simulator.numerics.arrays import Array
from cubekiln.launch.layouts import TensorMapLayout


class Stdout:
    def __init__(self, most_bytes: int) -> None:
        self.text = bytearray()
        self.truncated = False
        self._most_bytes = most_bytes

    def print(self, text: bytes) -> None:
        room = self._most_bytes - len(self.text)
        self.text += text[:room]
        self.truncated |= len(text) > room


@dataclass(frozen=True, slots=True)
class Run:
    """What all batches share."""

    layout: VariableLayout
    registers: RegisterTypes
    register_bytes: int
    """The most that one thread holds at once."""
    regions: Mapping[int, MemoryRegion]
    tensor_maps: Mapping[int, TensorMapLayout]
    events: Events
    meter: Meter
    stdout: Stdout
    has_exact_sums: bool = True
    """Tensor cores sum as the target's do."""
    counts_instructions: bool = False
    exact_sums: tensor_cores.ExactSums = tensor_cores.exact_sums


class CubeBatch:
    def __init__(self, run: Run, threads: Threads) -> None:
        self.run = run
        self.threads = threads
        self.meter = run.meter
        self.events = run.events
        self.meter.allocate(run.register_bytes * threads.count)

        def initial_value(register: int) -> Array:
            if name := run.registers.specials.get(register):
                return special_registers.value_of(name, threads)
            return np.zeros(1, run.registers.dtypes[register])

        self.registers = RegisterFile(threads.count, initial_value)
        self.memory = Memory(threads, run.layout, run.regions, run.events, run.meter)
        self.barriers = CubeBarriers(threads, run.events)
        self.cluster_barriers = ClusterBarriers(threads, run.events)
        self.copies = Copies(self.memory, run.meter)
        self.mbarriers = Mbarriers(self.memory, self.copies)
        self.warpgroups = Warpgroups(threads, run.layout, self.copies, run.events)
        self.events.batch_started(threads)

    @property
    def changes(self) -> int:
        """Rises whenever something happens that a waiting thread could be waiting for."""
        return self.memory.changes + self.barriers.changes + self.cluster_barriers.changes + self.mbarriers.changes

    def retire(self, lanes: Array) -> None:
        self.threads.retire(lanes)
        self.barriers.retire(lanes)
        self.cluster_barriers.retire(lanes)

    def finish(self) -> None:
        self.copies.finish_all()
        self.events.batch_ended()
        shared = self.memory.shared
        self.meter.free(len(shared.data) * (1 if shared.landing is None else 2))
        self.meter.free(len(self.memory.local.data) + self.run.register_bytes * self.threads.count)
