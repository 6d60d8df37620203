"""Which GPU takes a run, and the CUDA contexts that this child keeps warm."""

from collections.abc import Sequence

from app.child.sources import Source
from app.jobs.messages import NeedsGpu
from app.models.requests import RunRequest
from app.problems import ProblemError, refuse
from app.runtime import gpu
from cubekiln.core.targets import TARGETS, Target

HOW_TO_ADD_A_GPU = (
    "Install the `gpu` extra on a machine with a CUDA 13 driver, and start `cubekiln serve` there, or "
    '`cubekiln worker` with this server\'s Redis. `"device": "simulator"` needs no GPU.'
)

CONTEXTS = gpu.Contexts()


def choose_gpu(request: RunRequest, source: Source, available: Sequence[str]) -> NeedsGpu | None:
    """The newest architecture that can launch the kernel, or None for the simulator."""
    if request.simulator_field and request.device == "gpu":
        message = f"Only the simulator has `{request.simulator_field}`. Remove it, or change `device`."
        raise refuse(422, "invalid-value", message, f"/{request.simulator_field}")
    if request.device == "simulator" or request.simulator_field:
        return None
    wanted = request.target or source.target
    chips = sorted((TARGETS[name] for name in available), key=lambda chip: -chip.sm)
    if wanted is None and chips:
        return _first_that_builds(request, source, chips)
    if wanted and (family := [chip for chip in chips if chip.runs(TARGETS[wanted])]):
        return _first_with_room(request, source, TARGETS[wanted], family)
    if request.device == "auto":
        return None
    if chips:
        message = f"No worker's GPU runs {wanted}. Set `target` to one of: {', '.join(available)}."
        raise refuse(503, "no-gpu", message, "/target")
    raise refuse(503, "no-gpu", f"No worker has a GPU. {HOW_TO_ADD_A_GPU}", "/device")


def _first_that_builds(request: RunRequest, source: Source, chips: Sequence[Target]) -> NeedsGpu:
    """A newer chip may have less shared memory, or lack an instruction. The last one says so itself."""
    for chip in chips[:-1]:
        try:
            return NeedsGpu(chip.name, _build(request, source, chip)[1])
        except ProblemError as refusal:
            if refusal.problem.status != 422:
                raise
    return NeedsGpu(chips[-1].name)


def _first_with_room(request: RunRequest, source: Source, target: Target, chips: Sequence[Target]) -> NeedsGpu | None:
    if chips[0].max_shared_bytes >= target.max_shared_bytes:
        return NeedsGpu(chips[0].name)
    shared_bytes, compiled = _build(request, source, target)
    for chip in chips:
        if shared_bytes <= chip.max_shared_bytes:
            return NeedsGpu(chip.name, compiled)
    if request.device == "auto":
        return None
    message = (
        f"The kernel needs {shared_bytes:,} bytes of shared memory, and no worker's GPU that runs {target.name} has "
        f"more than {max(chip.max_shared_bytes for chip in chips):,}. Use less, or start a worker on {target.name}."
    )
    raise refuse(503, "no-gpu", message, "/kernel")


def _build(request: RunRequest, source: Source, target: Target) -> tuple[int, bool]:
    """The kernel's shared bytes, and whether machine code was made. The GPU's worker finds it in the cache."""
    artifact, cache = source.build(target, request.options_over(source.options))
    return artifact.resources.shared_bytes + (request.launch.shared_bytes or 0), cache == "miss"
