"""Runs a launch, a batch of cubes at a time."""

from dataclasses import replace
from typing import get_args

import numpy as np

from app.runtime.packing import PackedLaunch
from app.runtime.results import Finding, FindingKind, RunResult, Status
from app.simulator.checks.clocks import THREAD_MASK, Timeline
from app.simulator.checks.findings import FaultError, Output
from app.simulator.checks.shadow import MemoryRegion
from app.simulator.machine.arguments import grid_regions
from app.simulator.machine.batch import CubeBatch, Run
from app.simulator.machine.budget import Budget, InconclusiveError, Meter
from app.simulator.machine.layout import FIRST_BUFFER
from app.simulator.machine.scheduler import Scheduler
from app.simulator.machine.threads import Grid, Threads
from app.simulator.machine.tma import refuse_unsimulated_maps
from app.simulator.program import Program, load
from app.simulator.ptx.notes import op_at
from ir.cuda.manifest import Manifest
from ir.cuda.ptx.table import LineTable

CHECKS: tuple[FindingKind, ...] = get_args(FindingKind)
BATCH_THREADS = 16_384
"""Enough to hide Python's cost for each step, while a few registers still fit the CPU's cache."""
_SHADOW_BYTES_PER_SHARED_BYTE = 24


def simulate(
    ptx: str, manifest: Manifest, launch: PackedLaunch, budget: Budget | None = None, table: LineTable | None = None
) -> RunResult:
    """Raises `KernelError` for PTX, and `LaunchError` for a tensor map, that is not simulated."""
    return run(load(ptx, manifest, table), launch, budget)


def run(program: Program, launch: PackedLaunch, budget: Budget | None = None) -> RunResult:
    """A program can run any number of launches."""
    refuse_unsimulated_maps(launch.tensor_maps)
    budget = budget or Budget()
    meter, output = Meter(budget), Output(budget)
    regions: dict[int, MemoryRegion] = {}
    status: Status = "ok"
    reason = None
    try:
        with np.errstate(all="ignore"):
            regions = grid_regions(program.layout, launch, meter)
            run_batches(Run(program, regions, launch.tensor_maps, Timeline(), meter, output), launch)
    except FaultError as fault:
        status = "fault"
        for finding in fault.findings:
            output.report(finding, stops_run=True)
    except InconclusiveError as error:
        status, reason = "inconclusive", str(error)
    for region in regions.values():
        if region.shadow:
            region.shadow.close()
    buffers = tuple(
        regions[number].contents() if regions else given for number, given in enumerate(launch.buffers, FIRST_BUFFER)
    )
    stdout = output.stdout.decode(errors="replace")
    findings = tuple(map(_with_ops, output.findings)) if program.has_table else output.findings
    return RunResult(
        status, buffers, CHECKS, findings, stdout, output.truncated, reason, instructions=meter.instructions
    )


def _with_ops(finding: Finding) -> Finding:
    accesses = (replace(access, cuda_line=None, op=op_at(access.cuda_line)) for access in finding.accesses)
    return replace(finding, accesses=tuple(accesses))


def run_batches(shared: Run, launch: PackedLaunch) -> None:
    """Leaves the buffers and their shadow, and nothing else, on the meter."""
    program, layout = shared.program, shared.program.layout
    grid = Grid(launch.cube_count, layout.manifest.cube_dim, layout.manifest.cluster_dim)
    if grid.cubes * grid.units > THREAD_MASK:
        raise InconclusiveError(f"The simulator runs at most {THREAD_MASK:,} units. Launch fewer cubes.")
    cube_bytes = grid.units * (program.register_bytes + layout.local_bytes)
    cube_bytes += layout.shared_bytes * _SHADOW_BYTES_PER_SHARED_BYTE + 1
    at_once = max(1, min(BATCH_THREADS // grid.units, shared.meter.budget.memory_bytes // 4 // cube_bytes))
    for first in range(0, grid.cubes, at_once):
        batch = CubeBatch(shared, Threads(grid, first, min(at_once, grid.cubes - first)))
        Scheduler(batch, program.blocks).run()
        batch.finish()
