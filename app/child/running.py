"""The run job: choose the device, compile, pack the launch, run it, and point the findings into the request."""

import math
from collections.abc import Sequence
from dataclasses import replace

from app.child.bodies import Exchange
from app.child.compiling import ArtifactMaker
from app.child.devices import CONTEXTS, choose_gpu
from app.child.foreign import ForeignBuild
from app.child.placing import Placer
from app.child.reading import read_request, refusals_under
from app.child.sources import Source, source_of
from app.jobs.messages import Done, Job, NeedsGpu, Progress, Running
from app.models.requests import RunRequest
from app.problems import refuse
from app.runtime.occupancy import occupancy
from app.runtime.packing import LaunchError, PackedLaunch, launch_errors, pack, unwritten_ranges
from app.runtime.results import RunResult
from app.simulator import Budget, Plan
from app.store.records import Artifact
from cubekiln.core.chips import CHIPS
from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import DEFAULT_TARGET, TARGETS, Target
from cubekiln.launch.foreign import launched
from cubekiln.wire.compiles import Resources
from cubekiln.wire.findings import Finding, RunWarning
from cubekiln.wire.runs import Device, RunAnswer
from ir.compiler import ForeignKernel
from ir.options import Options


def run(builder: ArtifactMaker, job: Job) -> Done | NeedsGpu:
    exchange = Exchange(job.body)
    request = read_request(exchange.json, RunRequest)
    if request.sample and not request.counters:
        raise refuse(422, "invalid-value", 'A sample gives only counts. Add `"counters": true`.', "/sample")
    with source_of(builder, job, request) as source:
        if job.gpu is None and (chosen := choose_gpu(request, source, job.gpus)):
            return chosen
        target = TARGETS[request.target or source.target or job.gpu or DEFAULT_TARGET]
        return Done(exchange.answer(_run(builder, job, request, source, target, exchange)))


def _options(request: RunRequest, source: Source, device: Device) -> Options:
    options = request.options_over(source.options)
    if request.validates and options.backend == "nvrtc":
        message = "`validate` needs our own PTX, since NVRTC hides which accesses a guard drops. Remove `backend`."
        raise refuse(422, "invalid-value", message, "/validate")
    if device == "simulator" and options.backend == "nvrtc":
        return replace(options, line_info=True)
    return options


def _run(
    builder: ArtifactMaker, job: Job, request: RunRequest, source: Source, target: Target, exchange: Exchange
) -> RunAnswer:
    device: Device = "gpu" if job.gpu else "simulator"
    options = _options(request, source, device)
    artifact, cache = source.build(target, options)
    if job.compiled:
        cache = "miss"
    kernel = source.kernel if artifact.source else None
    foreign = ForeignBuild(kernel, artifact) if isinstance(kernel, ForeignKernel) else None
    room = builder.limits.buffer_bytes
    with refusals_under("/kernel"), refusals_under("/launch", LaunchError):
        with launch_errors():
            manifest = launched(artifact.manifest, request.launch)
        try:
            packed = pack(manifest, request.launch, room, request.wants_buffers, exchange.attachment)
        except LaunchError as misfit:  # Only a manifest says how long each buffer is, and which are written.
            if manifest.overlapping_buffers or misfit.diagnostics[0].code != "launch-overlap":
                raise
            artifact, second = source.build(target, replace(options, overlapping_buffers=True))
            cache = "hit" if cache == second == "hit" else "miss"
            manifest = artifact.manifest
            packed = pack(manifest, request.launch, room, request.wants_buffers, exchange.attachment)
        if manifest.cooperative and not job.gpu:  # A GPU's driver knows its own size.
            _require_resident(manifest, artifact.resources, packed.cube_count)
        builder.parent.send(Running(device, target.name, artifact.key, cache))
        if job.gpu:
            seconds = builder.limits.run_seconds
            cubin = artifact.outputs["cubin"]
            packed = replace(packed, buffers=tuple(map(bytes, packed.buffers)))  # Another process gets them pickled.
            result = CONTEXTS.of(job.client).run(cubin, manifest, packed, seconds, request.repeat)
        else:
            result = _simulate(builder, job, request, options, artifact, foreign, manifest, packed)
    buffers = []
    if result.buffers and request.wants_buffers:
        buffers = exchange.buffers(manifest, request.launch, packed, result)
    placer = Placer(source, artifact, foreign)
    return RunAnswer(
        device=device,
        target=target.name,
        key=artifact.key,
        cache=cache,
        status=result.status,
        reason=result.reason,
        findings=placer.findings(result.findings, Finding),
        warnings=placer.findings(result.warnings, RunWarning),
        checks=list(result.checks),
        schedules=None if request.schedules == 1 else result.schedules,
        counters=placer.counters(result.counters) if result.counters else None,
        instructions=_instructions(result) if request.count_instructions else None,
        buffers=buffers,
        stdout=result.stdout,
        truncated=result.truncated,
        kernel_ms=result.kernel_ms,
        timing=result.timing,
        diagnostics=source.warnings,
    )


def _require_resident(manifest: Manifest, used: Resources, cube_count: Sequence[int]) -> None:
    chip, shared_bytes = CHIPS[manifest.target], used.shared_bytes + manifest.shared_bytes
    held = occupancy(chip.sm, math.prod(manifest.cube_dim), used.registers, shared_bytes, used.barriers)
    most = chip.sms * held.cubes
    if math.prod(cube_count) > most:
        message = f"A cooperative launch runs all its cubes at once, and the {chip.name} holds {most:,} of these."
        raise refuse(422, "launch-cube-count", f"{message} Launch fewer, or smaller ones.", "/launch/cube_count")


def _instructions(result: RunResult) -> int | None:
    """The counters scale those of a sample up."""
    return result.counters.totals["instructions"] if result.counters else result.instructions


def _simulate(
    builder: ArtifactMaker,
    job: Job,
    request: RunRequest,
    asked: Options,
    artifact: Artifact,
    foreign: ForeignBuild | None,
    manifest: Manifest,
    packed: PackedLaunch,
) -> RunResult:
    limits = builder.limits
    budget = Budget(steps=limits.run_steps, seconds=limits.run_seconds, memory_bytes=limits.memory_bytes // 2)
    plan = Plan(
        schedules=request.schedules,
        seed=request.seed,
        validate=request.validates,
        check_overlap=request.check_overlap and not manifest.takes_args and not asked.overlapping_buffers,
        counters=request.counters,
        counts_instructions=request.count_instructions,
        sample=request.sample,
        has_exact_sums=not request.quick_sums,
        form=request.kernel["format"] if request.kernel else artifact.manifest.abi,
        unwritten=unwritten_ranges(request.launch, packed),
        line_ops=artifact.line_ops,
        allows_native=not job.has_crashed_running,
        on_progress=lambda finished, cubes: builder.parent.send(Progress(finished, cubes)),
    )
    ptx = artifact.outputs["ptx"].decode()
    if foreign is None:
        return builder.simulator.simulate(ptx, manifest, packed, budget, artifact.table, plan)
    plan = replace(plan, form=foreign.ops.language, line_ops=range(len(foreign.ops)))
    with foreign.locating_refusals():
        result = builder.simulator.simulate(ptx, manifest, packed, budget, foreign.table, plan)
    findings, warnings = (
        tuple(foreign.reworded(each, manifest) for each in found) for found in (result.findings, result.warnings)
    )
    return replace(result, findings=findings, warnings=warnings)
