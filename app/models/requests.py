"""Request bodies. The compiler reads `kernel` itself, so these models check only what surrounds it."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictBool

from app.models.validation import RequestModel
from app.runtime.limits import MAX_SEED
from cubekiln.core.diagnostics import quote
from cubekiln.core.targets import DEFAULT_TARGET, TARGETS
from cubekiln.wire.compiles import Output
from cubekiln.wire.launches import Launch
from cubekiln.wire.runs import Device
from ir.options import Backend, Options

MAX_BATCH_ITEMS = 10_000
MAX_REPEAT = 10_000
MAX_SCHEDULES = 64
MAX_SAMPLE = 1_000_000
MAX_LOCATED_OPS = 10_000

OpNumber = Annotated[int, Field(strict=True, ge=0)]


def _known_target(name: str) -> str:
    if name not in TARGETS:
        raise ValueError(f"There is no target {quote(name)}. Use one of: {', '.join(TARGETS)}.")
    return name


TargetName = Annotated[str, AfterValidator(_known_target), Field(json_schema_extra={"enum": list(TARGETS)})]


class CompileOptions(RequestModel):
    """Every option is part of the artifact's key."""

    optimize: StrictBool = Options().optimize
    """Run the optional passes."""
    fma: StrictBool = Options().fma
    """Let a multiply and an add contract into a fused multiply-add, which rounds once."""
    fast_math: StrictBool = Options().fast_math
    """Use approximate f32 division, square roots and transcendentals, and flush subnormals to zero."""
    line_info: StrictBool = Options().line_info
    """Record which line of the CUDA source each instruction comes from."""
    overlapping_buffers: StrictBool = Options().overlapping_buffers
    """Allow a launcher to bind buffers that overlap. A run turns it on when its launch needs it."""
    backend: Backend = Options().backend
    """With `ptx` we print the PTX ourselves. With `nvrtc`, NVRTC compiles our CUDA, which takes longer."""

    def for_compiler(self) -> Options:
        return Options(**dict(self))


class KernelRequest(RequestModel):
    kernel: dict[str, Any]
    """A kernel in any form."""
    target: TargetName = DEFAULT_TARGET
    """The GPU architecture: CUDA's compute capability, so `sm_90` is an H100."""


class VerifyRequest(KernelRequest):
    locate: Annotated[list[OpNumber], Field(max_length=MAX_LOCATED_OPS)] | None = None
    """Each `op_number` from a run by key. The answer's `places` says where those ops stand in this `kernel`."""
    info: str | None = None
    """A launch's packed `info`, in base64. The answer's `info` has its scalars, lengths and shapes."""


class CompileRequest(KernelRequest):
    outputs: list[Output] = Field(["cuda", "ptx"])
    """What the answer holds. The others can be fetched later, by the key. One that its form lacks is left out."""
    options: CompileOptions = CompileOptions()
    """How to compile it."""


class RunRequest(RequestModel):
    kernel: dict[str, Any] | None = None
    """A kernel in any form. Give this or `key`."""
    key: str | None = None
    """From an earlier compile or run. It stands for that kernel, and gives the defaults of `target` and `options`."""
    launch: Launch
    """The grid, the buffers and the scalars."""
    device: Literal["auto", Device] = "auto"
    """`auto` is a GPU when a worker has one that fits, else the simulator."""
    target: TargetName | None = None
    """The default is the GPU's own, or `sm_90` on the simulator."""
    options: CompileOptions | None = None
    """How to compile it. With `key`, an option that is not given is the key's."""
    repeat: int = Field(0, ge=0, le=MAX_REPEAT, strict=True)
    """On a GPU, time this many more launches after the first, each from the same buffers. See `timing`."""
    schedules: Annotated[int, Field(ge=1, le=MAX_SCHEDULES, strict=True)] | Literal["auto"] = 1
    """Run it on the simulator in this many orders of cubes, planes and copies, and warn if the results differ. `auto`
    tries four for a kernel with atomics, and leaves the choice of the device alone."""
    seed: int = Field(0, ge=0, le=MAX_SEED, strict=True)
    """Of the simulator's first order. A finding's `seed` replays the order that gave it."""
    validates: StrictBool = Field(False, alias="validate")
    """On the simulator, make each access that a checked index drops an `out-of-bounds` finding."""
    check_overlap: StrictBool = False
    """On the simulator, make it a `race` finding if the launch needs `overlapping_buffers` and `options` lacks it."""
    counters: StrictBool = False
    """Run it on the simulator, and count sectors, bank conflicts, instructions and more."""
    sample: int | None = Field(None, ge=1, le=MAX_SAMPLE, strict=True)
    """With `counters`, run only this many cubes and scale their counts up. The answer then has no buffers."""
    count_instructions: StrictBool = False
    """On the simulator, answer with `instructions`: a cost that is the same on every machine. A GPU ignores it."""
    quick_sums: StrictBool = False
    """Let the simulator round each matrix product once, in place of giving the bits of the target's tensor cores."""
    omit_buffers: StrictBool = False
    """Answer with no buffers, which for a large launch can take longer than the run."""

    def options_over(self, defaults: Options) -> Options:
        given = self.options.model_dump(exclude_unset=True) if self.options else {}
        return replace(defaults, **given, marks_guards=self.validates)

    @property
    def wants_buffers(self) -> bool:
        return not (self.omit_buffers or self.sample)

    @property
    def simulator_field(self) -> str | None:
        """One that only the simulator can honour."""
        given = {
            "counters": self.counters,
            "schedules": self.schedules not in (1, "auto"),
            "seed": self.seed,
            "validate": self.validates,
        }
        return next((name for name, value in given.items() if value), None)


class BatchEntry(CompileRequest):
    """A compile request. With `targets` in place of `target`, it stands for an item per target."""

    targets: Annotated[list[TargetName], Field(min_length=1)] | None = None
    """The architectures to compile it for."""


class BatchRequest(RequestModel):
    items: list[BatchEntry] = Field(min_length=1, max_length=MAX_BATCH_ITEMS)
    """The kernels to compile. Results come in this order."""
