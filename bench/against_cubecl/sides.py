"""Builds kernels with each of our two back ends, and executes the machine code of both."""

import hashlib
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from app.runtime.packing import pack
from app.toolchain.building import machine_code
from bench._corpus import Case
from bench.against_cubecl import baselines
from bench.against_cubecl.sass import Accesses, count_accesses, count_instructions, disassembled_accesses
from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import DEFAULT_TARGET, TARGETS
from cubekiln.wire.launches import Launch
from ir import compiler
from ir.options import Backend, Options
from tests.sass import launching
from tests.sass.errors import FaultError, UnknownError
from tests.sass.scheduler import Program

SLOW_SECONDS = 1
MOST_STEPS = 50_000
_AT_ONCE = 40
"""The disassembler is slow to start."""
_LAUNCH = TypeAdapter(Launch)


@dataclass
class Side:
    instructions: int
    accesses: Accesses
    stack_bytes: int
    seconds: float
    """Of CPU time, from the kernel's JSON value to its cubin."""
    executed: int = 0
    """Zero with no launch that runs to its end."""


class Pair(NamedTuple):
    name: str
    ours: Side
    nvrtc: Side


class _Built(NamedTuple):
    side: Side
    cubin: bytes
    manifest: Manifest


def measure(cases: Sequence[Case]) -> list[Pair]:
    parts = max(len(cases) // _AT_ONCE, 1)
    with ProcessPoolExecutor() as pool:
        return [pair for part in pool.map(_pairs, [cases[first::parts] for first in range(parts)]) for pair in part]


def _pairs(cases: Sequence[Case]) -> list[Pair]:
    ours = [_built(case, "ptx") for case in cases]
    theirs = list(map(_built_by_nvrtc, cases, ours))
    assert ours[0].side.accesses == disassembled_accesses(ours[0].cubin), f"{cases[0].name}: nvdisasm disagrees"
    _execute([(case, built) for side in (ours, theirs) for case, built in zip(cases, side, strict=True) if case.launch])
    return [Pair(case.name, own.side, other.side) for case, own, other in zip(cases, ours, theirs, strict=True)]


def _built_by_nvrtc(case: Case, ours: _Built) -> _Built:
    """A stored time is from another day, so it is taken again wherever it could decide a row."""
    built = _built(case, "nvrtc", may_be_stored=True)
    is_close = ours.side.seconds > max(SLOW_SECONDS, built.side.seconds / 2)
    return _built(case, "nvrtc") if is_close else built


@compiler.paused_gc()
def _built(case: Case, backend: Backend, may_be_stored: bool = False) -> _Built:
    started = time.process_time()
    build = compiler.build(compiler.read(case.kernel), TARGETS[DEFAULT_TARGET], Options(backend=backend))
    source = build.cuda.source if backend == "nvrtc" else None
    reading_seconds = time.process_time() - started

    def finish() -> tuple[bytes, int, float]:
        started = time.process_time()
        code = machine_code(build)
        return code.cubin, code.resources.stack_bytes, time.process_time() - started

    cubin, stack_bytes, seconds = baselines.remembered((DEFAULT_TARGET, source), finish) if may_be_stored else finish()
    side = Side(count_instructions(cubin), count_accesses(cubin), stack_bytes, reading_seconds + seconds)
    return _Built(side, cubin, build.manifest)


def _execute(launches: Sequence[tuple[Case, _Built]]) -> None:
    keys = [(_executor_version(), MOST_STEPS, built.cubin, case.launch) for case, built in launches]
    new = {number: built for number, (_, built) in enumerate(launches) if not baselines.has(keys[number])}
    loaded = launching.load([(built.cubin, built.manifest) for built in new.values()]) if new else []
    programs = dict(zip(new, loaded, strict=True))
    for number, (case, built) in enumerate(launches):
        count = partial(_issued, programs.get(number), built.manifest, case)
        built.side.executed = baselines.remembered(keys[number], count)


def _issued(program: Program, manifest: Manifest, case: Case) -> int:
    try:
        return launching.execute(
            program, manifest, pack(manifest, _LAUNCH.validate_python(case.launch)), MOST_STEPS
        ).issued
    except (FaultError, UnknownError):
        return 0


@cache
def _executor_version() -> str:
    folder = Path(launching.__file__).parent
    files = [*sorted(folder.glob("instructions/*.py")), folder / "scheduler.py", folder / "launching.py"]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
