"""The verify, compile and render jobs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, partial

from msgspec.msgpack import decode, encode

from app.child.blaming import confined, refusal
from app.child.bounds import bounded_output, bounded_places
from app.child.foreign import ForeignBuild, make_artifact
from app.child.mapping import op_map
from app.child.parent import Parent
from app.child.reading import read_kernel, read_request, refusals_under
from app.jobs.messages import Built, Compiled, Done, Job, Limits, Remember
from app.models.answers import to_json
from app.models.requests import CompileRequest, VerifyRequest
from app.problems import refuse, under
from app.simulator import Simulator
from app.sizes import with_bounded_sources
from app.store.records import TEXTS, Artifact, Receipt, artifact_key, artifact_name, maths_name
from app.toolchain import nvrtc
from app.toolchain.building import RejectedError, machine_code
from cubekiln.core import documents
from cubekiln.core.diagnostics import Diagnostic, Place
from cubekiln.core.targets import TARGETS, Target
from cubekiln.launch.info import unpacked
from cubekiln.wire.compiles import CacheResult, OpPlace, Output, VerifyAnswer
from ir import compiler
from ir.compiler import Build, ForeignKernel, Kernel
from ir.options import Options

BEGUN_UNASKED_BYTES = 8 << 10
"""A kernel this small is begun while the parent looks for it in the cache. A hit then wastes about a millisecond."""


@dataclass(frozen=True, slots=True)
class ArtifactMaker:
    parent: Parent
    limits: Limits
    fingerprint: str
    simulator: Simulator = field(default_factory=Simulator)
    _maths: dict[tuple[str, Target, Options], str] = field(default_factory=dict)

    def verify(self, job: Job) -> Done:
        request = read_request(job.body, VerifyRequest)
        kernel, target = read_kernel(request.kernel), TARGETS[request.target]
        warnings = self.check(job, kernel, target)
        if isinstance(kernel, ForeignKernel):  # NVIDIA's tools are its verifier.
            artifact, _ = self.build(kernel, target, Options())
            manifest, warnings = artifact.manifest, assembler_warnings(artifact, kernel)
            all_places = ForeignBuild(kernel, artifact).places(with_calls=True) if request.locate else []
        else:
            with refusals_under("/kernel"):  # Some limits, such as shared memory, are known only after the passes.
                manifest = compiler.build(kernel, target, Options()).manifest
            all_places = [place for _, place in kernel.sources]
        with refusals_under(""):
            info = None if request.info is None else unpacked(manifest, request.info)
        places = None if request.locate is None else _places(all_places, request.locate)
        return Done(to_json(VerifyAnswer(warnings, places, info)))

    def compile(self, job: Job) -> Built:
        request = read_request(job.body, CompileRequest)
        kernel, target = read_kernel(request.kernel), TARGETS[request.target]
        warnings = self.check(job, kernel, target)
        wanted = [*request.outputs, *job.outputs]
        artifact, cache = self._find_or_make(kernel, target, request.options.for_compiler(), wanted)
        warnings += assembler_warnings(artifact, kernel)
        places = _all_places(kernel, artifact) if "map" in request.outputs else None
        outputs = [name for name in dict.fromkeys(request.outputs) if artifact.can_have(name)]
        receipt = Receipt(artifact.key, outputs, warnings, places)
        return Built(receipt, encode(artifact), cache)

    def render(self, job: Job) -> Done:
        """An output that nobody had asked for when the artifact was made."""
        artifact = decode(job.body, type=Artifact)
        kernel = read_kernel(documents.parse(artifact.canonical))
        target, (name,) = TARGETS[artifact.manifest.target], job.outputs
        if name == "map" and not self.allows_asm(job):  # It assembles the text again, which another worker took.
            self.check(job, kernel, target)
        if isinstance(kernel, ForeignKernel):
            return Done(bounded_output("map", to_json(ForeignBuild(kernel, artifact).op_map(self.parent))))
        build = compiler.build(kernel, target, artifact.options)
        if name == "map":
            return Done(bounded_output(name, to_json(op_map(artifact, build, partial(confined, self.parent, kernel)))))
        return Done(bounded_output(name, _texts(build, [name])[name]))

    def check(self, job: Job, kernel: Kernel | ForeignKernel, target: Target) -> list[Diagnostic]:
        with refusals_under("/kernel"):
            warnings = compiler.check(kernel, target, allow_asm=self.allows_asm(job))
        return with_bounded_sources(under("/kernel", warnings))

    def allows_asm(self, job: Job) -> bool:
        return job.allow_asm and self.limits.allow_asm

    def stored(self, key: str, meanwhile: Callable[[], object] | None = None) -> Artifact | None:
        entry = self.parent.lookup(artifact_name(key), meanwhile)
        return decode(entry, type=Artifact) if entry else None

    @compiler.paused_gc()
    def build(self, kernel: Kernel | ForeignKernel, target: Target, options: Options) -> tuple[Artifact, CacheResult]:
        artifact, cache = self._find_or_make(kernel, target, options, ())
        if cache == "miss":
            self.parent.send(Compiled(artifact.key, encode(artifact)))
        return artifact, cache

    def _find_or_make(
        self, kernel: Kernel | ForeignKernel, target: Target, options: Options, wanted: Collection[Output]
    ) -> tuple[Artifact, CacheResult]:
        if isinstance(kernel, ForeignKernel):  # The other options steer our own compiler.
            options = Options(fma=options.fma, fast_math=options.fast_math, line_info=options.line_info)
        canonical = compiler.canonical(kernel)
        key = artifact_key(self.fingerprint, canonical, target, options)
        if isinstance(kernel, ForeignKernel):
            if stored := self.stored(key):
                return stored, "hit"
            return make_artifact(self.parent, key, self.fingerprint, kernel, target, options), "miss"
        begin = cache(partial(compiler.build, kernel, target, options))
        with refusals_under("/kernel"):
            if stored := self.stored(key, begin if len(canonical) <= BEGUN_UNASKED_BYTES else None):
                return stored, "hit"
            build = begin()
        try:
            code = machine_code(build, self._maths_function, partial(confined, self.parent, kernel))
        except RejectedError as rejection:
            raise refusal(rejection, kernel, target) from None
        by_nvrtc = code.table is None
        outputs = _texts(build, [*wanted, "cuda"] if by_nvrtc else wanted)
        outputs |= {"ptx": code.ptx.encode(), "cubin": code.cubin, "ir": canonical}
        outputs = {name: bounded_output(name, data) for name, data in outputs.items()}
        line_ops = build.cuda.origins if by_nvrtc else []
        artifact = Artifact(
            key, self.fingerprint, options, build.manifest, code.resources, outputs, line_ops, code.table, code.remarks
        )
        return artifact, "miss"

    def _maths_function(self, source: str, target: Target, options: Options) -> str:
        """Each is printed once for a whole cache, so most children never load NVRTC."""
        if (source, target, options) not in self._maths:
            name = maths_name(artifact_key(self.fingerprint, source.encode(), target, options))
            if (ptx := self.parent.lookup(name)) is None:
                ptx = nvrtc.cuda_to_ptx(source, target, options).encode()
                self.parent.send(Remember(name, ptx))
            self._maths[source, target, options] = ptx.decode()
        return self._maths[source, target, options]


def assembler_warnings(artifact: Artifact, kernel: Kernel | ForeignKernel) -> list[Diagnostic]:
    """They are kept with the artifact, and pointed into each request that it answers."""
    warnings = list(artifact.warnings)
    for remark in artifact.remarks:
        warning = Diagnostic("assembler-warning", "warning", f"The assembler says: {remark.text}", "")
        if remark.op is not None and isinstance(kernel, Kernel):
            site = compiler.locate(kernel, remark.op)
            warning = replace(warning, pointer=site.pointer, line=site.line, op=site.op, source=site.source)
        warnings.append(warning)
    return with_bounded_sources(under("/kernel", warnings))


def _places(all_places: list[Place], op_numbers: list[int]) -> list[OpPlace]:
    places = []
    for position, number in enumerate(op_numbers):
        if number >= len(all_places):
            message = f"The kernel has {len(all_places)} ops, numbered from 0. Send the one that was run."
            raise refuse(422, "invalid-value", message, f"/locate/{position}")
        places.append(all_places[number])
    return [
        OpPlace(pointer=f"/kernel{place.pointer}", line=place.line, source=place.source)
        for place in bounded_places(places, "/locate", "Ask for fewer at a time.")
    ]


def _all_places(kernel: Kernel | ForeignKernel, artifact: Artifact) -> list[Place]:
    remedy = "Remove `map` here, and fetch it from /v1/artifacts."
    if isinstance(kernel, ForeignKernel):
        return bounded_places(ForeignBuild(kernel, artifact).places(with_calls=False), "/outputs", remedy)
    return bounded_places([place for _, place in kernel.sources], "/outputs", remedy)


def _texts(build: Build, wanted: Collection[Output]) -> dict[Output, bytes]:
    return {name: (build.cuda.source if name == "cuda" else build.listing).encode() for name in TEXTS if name in wanted}
