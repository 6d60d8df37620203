"""Keeps the programs that a process has run, so that the next launch need not decode or translate them again."""

from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

from app.runtime.packing import PackedLaunch
from app.runtime.results import RunResult
from app.simulator.loading import load
from app.simulator.machine.budget import Budget
from app.simulator.native.engine import Engine, Kernel, Mode
from app.simulator.plan import Plan
from app.simulator.ptx.notes import SourceTable
from app.simulator.schedules import run
from cubekiln.core.manifest import Manifest
from ir.cuda.ptx.table import LineTable

KEPT_BYTES = 128 << 20
_BYTES_OF_AN_INSTRUCTION = 4_000
"""Decoded and translated."""
_BYTES_OF_A_PROGRAM = 100_000


class _Kept(NamedTuple):
    kernel: Kernel
    table: LineTable | SourceTable | None
    bytes: int


class Simulator:
    """For one thread. A launch changes nothing in a program, so its answer is that of `simulate`."""

    def __init__(self, native: Mode = "auto", cache_folder: Path | None = None, kept_bytes: int = KEPT_BYTES) -> None:
        """Machine code goes into `cache_folder`."""
        self.engine = Engine(native, cache_folder)
        self._kept: LRUCache[tuple[str, Manifest], _Kept] = LRUCache(kept_bytes, lambda kept: kept.bytes)

    def simulate(
        self,
        ptx: str,
        manifest: Manifest,
        launch: PackedLaunch,
        budget: Budget | None = None,
        table: LineTable | SourceTable | None = None,
        plan: Plan | None = None,
    ) -> RunResult:
        kept = self._kept.get((ptx, manifest))
        if kept is None or kept.table != table:
            kernel = Kernel(self.engine, load(ptx, manifest, table))
            data_bytes = len(ptx) + sum(map(len, kernel.code.layout.initial_bytes.values()))
            kept = _Kept(kernel, table, _BYTES_OF_A_PROGRAM + data_bytes + kernel.size * _BYTES_OF_AN_INSTRUCTION)
            if kept.bytes <= self._kept.maxsize:
                self._kept[ptx, manifest] = kept
        return run(kept.kernel.code, launch, budget, plan, kept.kernel)
