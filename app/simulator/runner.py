"""Runs a launch in one order, a batch of cubes at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np

from app.runtime.occupancy import occupancy
from app.runtime.packing import PackedLaunch
from app.runtime.results import Finding, RunResult
from app.simulator.assembly import assemble
from app.simulator.checks import Checks, Wanted
from app.simulator.checks.doubts import ConfirmedError, Doubt, Doubts
from app.simulator.checks.ordering.records import THREAD_MASK
from app.simulator.checks.wording import wording_for
from app.simulator.counters import Counters
from app.simulator.instructions.decoded import Code
from app.simulator.machine.arguments import grid_regions
from app.simulator.machine.batch import CubeBatch, Run, Stdout
from app.simulator.machine.blocks import Block
from app.simulator.machine.budget import Budget, InconclusiveError, Meter
from app.simulator.machine.events import Events
from app.simulator.machine.faults import FaultError
from app.simulator.machine.layout import FIRST_BUFFER, VariableLayout
from app.simulator.machine.order import Order
from app.simulator.machine.regions import MemoryRegion
from app.simulator.machine.scheduler import NeedsMoreCubesError, Scheduler
from app.simulator.machine.threads import Grid, Threads
from app.simulator.plan import Plan
from app.simulator.ptx.notes import op_at
from cubekiln.core.chips import CHIPS
from cubekiln.wire import counters as wire
from cubekiln.wire.binary import Bytes
from cubekiln.wire.findings import FindingKind
from cubekiln.wire.runs import Status

CHECKS: tuple[FindingKind, ...] = get_args(FindingKind)
BATCH_THREADS = 16_384
"""Enough to hide Python's cost for each step, while a few registers still fit the CPU's cache."""
_SHADOW_BYTES_PER_SHARED_BYTE = 24
_UNUSED = " This launch uses nothing that the op loads, but another may."


@dataclass(frozen=True, slots=True)
class Outcome:
    """The findings in its result have lines, and no ops yet."""

    result: RunResult
    suspect: Finding | None = None
    """Two atomics whose order is open, and matters."""
    has_updated: bool = False
    """Whether any atomic read-modify-write ran."""
    doubted: frozenset[Finding] = frozenset()


def resident_cubes(layout: VariableLayout) -> int:
    """How many the target's main chip holds at once, leaving their registers aside."""
    chip = CHIPS[layout.manifest.target]
    return chip.sms * max(occupancy(chip.sm, math.prod(layout.manifest.cube_dim), 0, layout.shared_bytes).cubes, 1)


def grid_of(layout: VariableLayout, launch: PackedLaunch, plan: Plan) -> Grid:
    manifest = layout.manifest
    order = Order(launch.cube_count, manifest.cluster_dim, resident_cubes(layout), plan.seed, plan.sample)
    return Grid(launch.cube_count, manifest.cube_dim, manifest.cluster_dim, order, CHIPS[manifest.target].sms)


def cubes_in_a_batch(grid: Grid, layout: VariableLayout, register_bytes: int, budget: Budget) -> int:
    cube_bytes = grid.units * (register_bytes + layout.local_bytes)
    cube_bytes += layout.shared_bytes * _SHADOW_BYTES_PER_SHARED_BYTE + 1
    fitting = budget.memory_bytes // 4 // cube_bytes
    clusters = min(BATCH_THREADS // grid.units, fitting, grid.order.resident) // grid.cluster_size
    return max(1, clusters) * grid.cluster_size


def buffers_after(buffers: Sequence[MemoryRegion], launch: PackedLaunch) -> tuple[Bytes, ...]:
    pairs = zip(buffers, launch.buffers, strict=True)
    return tuple(
        given if each.storage.is_as_given else each.part_of(each.storage.data).tobytes() for each, given in pairs
    )


def run_in_order(code: Code, launch: PackedLaunch, plan: Plan, meter: Meter, confirmed: set[Doubt]) -> Outcome:
    """`confirmed` has what other orders have shown to matter. This one adds to it."""
    doubts = Doubts(confirmed)
    outcome = _run(code, launch, plan, meter, doubts)
    if outcome.result.status != "ok":  # A value in doubt may not have come to its use yet.
        return outcome
    replay = partial(_run, code, launch, replace(plan, counters=False), meter)
    dropped = _settle(doubts, replay)
    unused = _settle(doubts.widened(), replay)
    result = outcome.result
    in_doubt = {each: (each.kind, each.array) for each in result.findings if each in outcome.doubted}
    findings = tuple(each for each in result.findings if in_doubt.get(each) not in dropped)
    warnings = tuple(replace(each, message=each.message + _UNUSED) for each in in_doubt if in_doubt[each] in unused)
    return replace(outcome, result=replace(result, findings=findings, warnings=result.warnings + warnings))


def _settle(doubts: Doubts, replay: Callable[[Doubts], Outcome]) -> list[Doubt]:
    """Gives those whose values are dropped. That takes a whole replay in which none matters, and no more are found."""
    while doubts.open:
        doubts.prepare_replay()
        try:
            if replay(doubts).result.status != "ok":
                doubts.confirmed.update(doubts.open)
            elif not doubts.have_grown:
                break
        except ConfirmedError as mattered:
            doubts.confirmed.add(mattered.doubt)
    return doubts.open


def _run(code: Code, launch: PackedLaunch, plan: Plan, meter: Meter, doubts: Doubts) -> Outcome:
    """Small batches are quicker. If their cubes wait for others, it starts again with all that the chip would hold."""
    try:
        return _Attempt(code, launch, plan, meter, doubts).run(fills_the_chip=code.layout.manifest.cooperative)
    except NeedsMoreCubesError:
        pass  # Leaving the handler frees the first attempt's memory.
    return _Attempt(code, launch, plan, meter, doubts).run(fills_the_chip=True)


class _Attempt:
    def __init__(self, code: Code, launch: PackedLaunch, plan: Plan, meter: Meter, doubts: Doubts) -> None:
        self.code = code
        self.launch = launch
        self.plan = plan
        self.meter = meter
        self.doubts = doubts
        self.grid = grid_of(code.layout, launch, plan)
        self.stdout = Stdout(meter.budget.stdout_bytes)
        self.counters = Counters(meter) if plan.counters else None
        self.threads: Threads | None = None

    @property
    def cubes_finished(self) -> int:
        return self.threads.cubes_finished if self.threads else 0

    def run(self, fills_the_chip: bool) -> Outcome:
        plan = self.plan
        self.meter.start_again()
        try:
            regions = grid_regions(self.code.layout, self.launch, self.meter)
            buffers = [regions[FIRST_BUFFER + binding] for binding in range(len(self.launch.buffers))]
            unwritten = {buffers[binding]: ranges for binding, ranges in plan.unwritten.items() if ranges}
            unaliased = buffers if plan.check_overlap else ()
            wanted = Wanted(wording_for(plan.form), plan.validate, plan.schedules != 1, unwritten, unaliased)
            self.doubts.number_storages(regions)
            checks = Checks(self.code, wanted, self.doubts, self.meter)
        except InconclusiveError as error:
            given = self.launch.buffers
            return Outcome(RunResult("inconclusive", given, CHECKS, reason=error.reason(0, self.grid.cubes)))
        code = self.counters.instrument(checks.code) if self.counters else checks.code
        events = Events(checks.observers + (self.counters.observers if self.counters else []))
        assembled = assemble(code)
        shared = Run(
            layout=code.layout,
            registers=code.registers,
            register_bytes=assembled.register_bytes,
            regions=regions,
            tensor_maps=self.launch.tensor_maps,
            events=events,
            meter=self.meter,
            stdout=self.stdout,
            has_exact_sums=plan.has_exact_sums,
            counts_instructions=plan.counts_instructions,
            exact_sums=plan.exact_sums,
        )
        status, reason = self._to_its_end(partial(self._run_batches, shared, assembled.blocks, fills_the_chip), checks)
        report = checks.report
        result = RunResult(
            status=status,
            buffers=() if plan.sample else buffers_after(buffers, self.launch),
            checks=CHECKS,
            findings=report.findings.all,
            warnings=report.warnings.all,
            stdout=self.stdout.text.decode(errors="replace"),
            truncated=self.stdout.truncated,
            reason=reason,
            unwritten=() if plan.sample else tuple(map(checks.marks.unwritten_in, buffers)),
            instructions=self.meter.instructions if plan.counts_instructions and status == "ok" else None,
            counters=self._profile() if status == "ok" else None,
        )
        atomics = checks.atomic_order
        outcome = Outcome(result, atomics.suspect, atomics.has_updated) if atomics else Outcome(result)
        return replace(outcome, doubted=report.findings.doubted)

    def _to_its_end(self, run_batches: Callable[[], None], checks: Checks) -> tuple[Status, str | None]:
        if on_progress := self.plan.on_progress:
            self.meter.on_beat = lambda: on_progress(self.cubes_finished, self.grid.cubes)
        try:
            with np.errstate(all="ignore"):
                run_batches()
        except FaultError as fault:
            for finding in fault.findings:
                checks.report.findings.add(finding, stops_run=True)
            return "fault", None
        except InconclusiveError as error:
            return "inconclusive", error.reason(self.cubes_finished, self.grid.cubes)
        finally:
            self.meter.on_beat = None
        return "ok", None

    def _run_batches(self, shared: Run, blocks: list[Block], fills_the_chip: bool) -> None:
        grid = self.grid
        if grid.cubes * grid.units > THREAD_MASK:
            raise InconclusiveError(f"The simulator runs at most {THREAD_MASK:,} units", "Launch fewer cubes.")
        at_once = cubes_in_a_batch(grid, shared.layout, shared.register_bytes, self.meter.budget)
        at_once = grid.order.resident if fills_the_chip else at_once
        for first in range(0, grid.cubes, at_once):
            self.threads = Threads(grid, first, min(at_once, grid.cubes - first))
            self.meter.share_started = (first + self.threads.cubes) / grid.cubes
            batch = CubeBatch(shared, self.threads)
            could_run_more = not fills_the_chip and not self.threads.is_last_batch
            Scheduler(batch, blocks, could_run_more).run()
            batch.finish()

    def _profile(self) -> wire.Counters | None:
        if not self.counters:
            return None
        line_ops = dict(enumerate(self.plan.line_ops, 1))
        op_of = op_at if self.code.has_table else line_ops.get
        cubes = math.prod(self.launch.cube_count)
        return self.counters.profile(self.code.layout.manifest.target, op_of, self.grid.cubes, cubes)
