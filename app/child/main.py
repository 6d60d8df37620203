"""A child process: warm up, then take one job at a time from the parent."""

import gc
import traceback
from contextlib import nullcontext
from pathlib import Path

from app.child import running, sandbox
from app.child.bounds import bounded_output
from app.child.compiling import ArtifactMaker
from app.child.parent import Parent
from app.jobs.messages import Done, Job, Limits, Outcome
from app.problems import ProblemError, our_bug, refuse
from app.runtime import gpu
from app.simulator import Simulator
from app.toolchain import assembler, sass
from app.toolchain.building import machine_code
from app.toolchain.identity import identify
from cubekiln.core.targets import DEFAULT_TARGET, TARGETS
from ir import compiler
from ir.options import Options

WARM_UP = {"format": "cubekiln-1", "name": "warm_up", "cube_dim": [1, 1, 1], "params": [], "body": []}
GC_THRESHOLD = 200_000
"""A kernel is a great many live objects, which are slow to scan. A build's garbage waits until its answer is sent."""


def main() -> None:
    sandbox.confine()
    parent = Parent()
    limits = parent.receive(Limits)
    simulator = Simulator(limits.native_engine, Path(limits.native_cache) if limits.native_cache else None)
    builder = ArtifactMaker(parent, limits, identify().compiler, simulator)
    assembler.load()
    machine_code(compiler.build(compiler.read(WARM_UP), TARGETS[DEFAULT_TARGET], Options()))
    gc.set_threshold(GC_THRESHOLD)
    _collect_garbage()
    parent.send(Done())
    while True:
        _do(builder, parent.receive(Job))
        _collect_garbage()


def _do(builder: ArtifactMaker, job: Job) -> None:
    """The job's body is freed on return, and not only when the next has arrived beside it."""
    with nullcontext() if job.kind == "run" else compiler.paused_gc():
        builder.parent.send(_outcome(builder, job))


def _collect_garbage() -> None:
    """What outlives a job, such as a model built on first use, is there for good. It need not be scanned again."""
    gc.collect()
    gc.freeze()


def _outcome(builder: ArtifactMaker, job: Job) -> Outcome:
    try:
        match job.kind:
            case "verify":
                return builder.verify(job)
            case "compile":
                return builder.compile(job)
            case "run":
                return running.run(builder, job)
            case "render":
                return builder.render(job)
            case "disassemble":
                return Done(bounded_output("sass", sass.disassemble(job.body).encode()))
    except ProblemError as refusal:
        return refusal.problem
    except gpu.GpuError as fault:
        return refuse(503, "gpu-unavailable", f"The GPU cannot be used: {fault}").problem
    except MemoryError:
        return refuse(
            422, "compile-memory", "The worker ran out of memory. Make the kernel or its launch smaller."
        ).problem
    except Exception as fault:
        where = traceback.extract_tb(fault.__traceback__)[-1]
        traceback.print_exc()
        return our_bug(f"{type(fault).__name__} in {where.name}, line {where.lineno}: {str(fault)[:200]}").problem


if __name__ == "__main__":
    main()
