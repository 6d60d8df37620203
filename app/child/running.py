"""The run job: choose the device, compile, pack the launch, run it, and point the findings into the request."""

from dataclasses import replace

from app.child.compiling import ArtifactMaker
from app.child.devices import CONTEXTS, choose_gpu
from app.child.reading import read_request, refusals_under
from app.child.sources import Source, source_of
from app.jobs.messages import Done, Job, Limits, NeedsGpu, Running
from app.models.answers import BufferAfter, PlacedAccess, PlacedFinding, RunAnswer
from app.models.requests import Device, RunRequest
from app.runtime.blame import blame
from app.runtime.packing import LaunchError, PackedLaunch, pack, unpack
from app.runtime.results import Access, Finding, RunResult
from app.simulator import Budget, simulate
from app.store.records import Artifact
from ir.cuda.targets import DEFAULT_TARGET, TARGETS, Target

_PLACE_FIELDS = ("op", "pointer", "line", "op_number", "source")


def run(builder: ArtifactMaker, job: Job) -> Done | NeedsGpu:
    request = read_request(job.body, RunRequest)
    with source_of(builder, job, request) as source:
        if job.gpu is None and (chosen := choose_gpu(request, source, job.gpus)):
            return chosen
        target = TARGETS[request.target or source.target or job.gpu or DEFAULT_TARGET]
        return Done(_run(builder, job, request, source, target).to_json())


def _run(builder: ArtifactMaker, job: Job, request: RunRequest, source: Source, target: Target) -> RunAnswer:
    device: Device = "gpu" if job.gpu else "simulator"
    options = request.options.for_compiler() if request.options else source.options
    if device == "simulator" and options.backend == "nvrtc":
        options = replace(options, line_info=True)
    artifact, cache = source.build(target, options)
    if job.compiled:
        cache = "miss"
    with refusals_under("/kernel"), refusals_under("/launch", LaunchError):
        try:
            packed = pack(artifact.manifest, request.launch, builder.limits.buffer_bytes)
        except LaunchError as misfit:  # Only a manifest says how long each buffer is, and which are written.
            if options.overlapping_buffers or misfit.diagnostics[0].code != "launch-overlap":
                raise
            artifact, second = source.build(target, replace(options, overlapping_buffers=True))
            cache = "hit" if cache == second == "hit" else "miss"
            packed = pack(artifact.manifest, request.launch, builder.limits.buffer_bytes)
        builder.parent.send(Running(device, target.name, artifact.key, cache))
        result = _launch(job, request, artifact, packed, builder.limits)
    buffers = unpack(artifact.manifest, request.launch, result.buffers) if result.buffers else []
    return RunAnswer(
        device=device,
        target=target.name,
        key=artifact.key,
        cache=cache,
        status=result.status,
        reason=result.reason,
        buffers=[BufferAfter.model_validate(buffer, from_attributes=True) for buffer in buffers],
        checks=list(result.checks),
        findings=[_place_finding(finding, source, artifact) for finding in result.findings],
        stdout=result.stdout,
        truncated=result.truncated,
        kernel_ms=result.kernel_ms,
        timing=result.timing,
        diagnostics=source.warnings,
    )


def _launch(job: Job, request: RunRequest, artifact: Artifact, packed: PackedLaunch, limits: Limits) -> RunResult:
    if job.gpu:
        cubin = artifact.outputs["cubin"]
        return CONTEXTS.of(job.client).run(cubin, artifact.manifest, packed, limits.run_seconds, request.repeat)
    budget = Budget(steps=limits.run_steps, seconds=limits.run_seconds, memory_bytes=limits.memory_bytes // 2)
    return simulate(artifact.outputs["ptx"].decode(), artifact.manifest, packed, budget, artifact.table)


def _place_finding(finding: Finding, source: Source, artifact: Artifact) -> PlacedFinding:
    accesses = [_place_access(access, finding.array, source, artifact) for access in finding.accesses]
    at_fault = {name: getattr(accesses[0], name) for name in _PLACE_FIELDS} if accesses else {}
    return PlacedFinding(
        kind=finding.kind,
        message=finding.message,
        array=finding.array,
        index=finding.index,
        accesses=accesses,
        count=finding.count,
        **at_fault,
    )


def _place_access(access: Access, array: str | None, source: Source, artifact: Artifact) -> PlacedAccess:
    placed = PlacedAccess(action=access.action, cube=access.cube, unit=access.unit)
    number = access.op
    if artifact.table is None:
        line = access.cuda_line or 0
        of_line = artifact.line_ops[line - 1] if 0 < line <= len(artifact.line_ops) else None
        number = blame(source.kernel, of_line, access, array)
    if number is not None:
        site = source.locate(number)
        placed.op, placed.pointer, placed.line = site.op, site.pointer, site.line
        placed.op_number = number
        placed.source = site.source
    return placed
