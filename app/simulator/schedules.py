"""Runs a launch in each order that is asked for, and compares their results."""

from dataclasses import replace
from functools import partial

import numpy as np

from app.runtime.limits import MAX_SEED
from app.runtime.packing import PackedLaunch
from app.runtime.results import Finding, RunResult
from app.simulator.checks.doubts import Doubt
from app.simulator.checks.report import Findings
from app.simulator.instructions.decoded import Code
from app.simulator.loading import load
from app.simulator.machine.budget import Budget, Meter
from app.simulator.machine.regions import Use
from app.simulator.machine.tma import element_bytes, refuse_unsimulated_maps
from app.simulator.native.engine import Kernel
from app.simulator.native.takeover import Takeover
from app.simulator.plan import Plan
from app.simulator.ptx.notes import SourceTable, op_at
from app.simulator.runner import Outcome, run_in_order
from cubekiln.core.manifest import Manifest
from ir.cuda.ptx.table import LineTable

AUTO_SCHEDULES = 4


def simulate(
    ptx: str,
    manifest: Manifest,
    launch: PackedLaunch,
    budget: Budget | None = None,
    table: LineTable | SourceTable | None = None,
    plan: Plan | None = None,
) -> RunResult:
    """Raises `KernelError` for PTX, and `LaunchError` for a tensor map, that is not simulated."""
    return run(load(ptx, manifest, table), launch, budget, plan)


def run(
    program: Code,
    launch: PackedLaunch,
    budget: Budget | None = None,
    plan: Plan | None = None,
    native: Kernel | None = None,
) -> RunResult:
    """A program can run any number of launches. With `native`, that engine may take this one.

    The result has the buffers and text of the first order, and its counters too if every order is `ok`.
    """
    refuse_unsimulated_maps(launch.tensor_maps)
    plan = plan or Plan()
    is_auto = plan.schedules == "auto"
    count = _count_of_orders(program, plan)
    plan = replace(plan, schedules=count)
    meter = Meter(budget or Budget())
    confirmed: set[Doubt] = set()

    def in_order(plan: Plan) -> Outcome:
        on_numpy = partial(run_in_order, program, launch, meter=meter, confirmed=confirmed)
        return Takeover(native, launch, plan, meter).run(on_numpy) if native else on_numpy(plan)

    first = in_order(plan)
    merged = _Merged(first.result, plan.seed, meter.budget.findings)
    for seed in _seeds_after(plan.seed, count - 1):
        if merged.result.status != "ok":
            break
        other = in_order(replace(plan, seed=seed, counters=False))
        if other.result.status == "inconclusive" and is_auto:
            break
        merged.add(other.result, seed)
        if other.result.status == "ok" and (difference := _difference(first, other, program, launch)):
            merged.add_difference(difference, seed)
    return merged.finished(program.has_table)


def _count_of_orders(code: Code, plan: Plan) -> int:
    if isinstance(plan.schedules, int):
        return plan.schedules
    return AUTO_SCHEDULES if _has_atomics(code) else 1


def _seeds_after(first: int, count: int) -> list[int]:
    """A request must be able to replay each, so after the largest comes 1. The plain order, 0, has no seed to show."""
    return [(first + step) % MAX_SEED + 1 for step in range(count)]


def _has_atomics(code: Code) -> bool:
    accesses = (instruction.traits.access for instruction in code.instructions)
    return any(access and access.request.use in (Use.ATOMIC_READ, Use.ATOMIC_WRITE) for access in accesses)


def _difference(first: Outcome, other: Outcome, code: Code, launch: PackedLaunch) -> Finding | None:
    """None also if the order of read-modify-writes may be all that there is to it."""
    pairs = enumerate(zip(first.result.buffers, other.result.buffers, strict=True))
    binding = next((binding for binding, (ours, theirs) in pairs if ours != theirs), None)
    races = [each for each in first.result.findings + other.result.findings if each.kind in ("race", "pending-copy")]
    cause = other.suspect or first.suspect or next(iter(races), None)
    if binding is None or (cause is None and (first.has_updated or other.has_updated)):
        return None
    declared = code.layout.manifest.bindings[binding]
    item_bytes = element_bytes(launch.tensor_maps[binding]) if binding in launch.tensor_maps else declared.item_bytes
    ours, theirs = (np.frombuffer(each.result.buffers[binding], np.uint8) for each in (first, other))
    items = np.unique(np.flatnonzero(ours != theirs) // item_bytes)
    message = f"The results depend on the order of cubes and planes, first at `{declared.name}`[{items[0]}]."
    if cause is None:
        return Finding("race", message, (), declared.name, int(items[0]), len(items))
    return replace(cause, kind="race", message=f"{message} {cause.message}", count=len(items))


class _Merged:
    def __init__(self, first: RunResult, seed: int, most: int) -> None:
        self.result = first
        self._orders = 0
        self._has_differed = False
        self._findings = Findings(most)
        self._warnings = Findings(most)
        self.add(first, seed)

    def add(self, result: RunResult, seed: int) -> None:
        for position, finding in enumerate(result.findings, 1):
            stops_run = result.status == "fault" and position == len(result.findings)
            self._findings.add(replace(finding, seed=seed or None), stops_run)
        for warning in result.warnings:
            self._warnings.add(replace(warning, seed=seed or None))
        reason = result.reason and (f"{result.reason} That was with the seed {seed}." if seed else result.reason)
        truncated = self.result.truncated or result.truncated
        if result.status != "ok":
            self.result = replace(self.result, counters=None, instructions=None)
        self.result = replace(self.result, status=result.status, reason=reason, truncated=truncated)
        self._orders += result.status != "inconclusive"

    def add_difference(self, difference: Finding, seed: int) -> None:
        """One is enough."""
        if not self._has_differed:
            self._warnings.add(replace(difference, seed=seed))
        self._has_differed = True

    def finished(self, has_table: bool) -> RunResult:
        findings, warnings = (
            tuple(map(_with_ops, each.all)) if has_table else each.all for each in (self._findings, self._warnings)
        )
        truncated = self.result.truncated or self._findings.truncated or self._warnings.truncated
        return replace(self.result, findings=findings, warnings=warnings, truncated=truncated, schedules=self._orders)


def _with_ops(finding: Finding) -> Finding:
    accesses = (replace(access, cuda_line=None, op=op_at(access.cuda_line)) for access in finding.accesses)
    return replace(finding, accesses=tuple(accesses))
