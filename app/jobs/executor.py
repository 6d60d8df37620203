"""Takes one job through a child process, and says what became of it if the child was lost."""

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog
from msgspec.structs import replace

from app.jobs.messages import (
    Built,
    Compiled,
    Done,
    Found,
    IfItCrashes,
    Job,
    Lookup,
    Outcome,
    Progress,
    Remember,
    Running,
)
from app.jobs.pool import Pool, Turn
from app.jobs.process import Child, ChildError
from app.models.answers import to_json
from app.problems import Problem, our_bug, refuse
from app.runtime.limits import WALL_FACTOR
from app.sizes import MB
from app.store.cache import Cache
from app.store.records import artifact_name
from app.telemetry import Metrics
from cubekiln.wire import binary
from cubekiln.wire.runs import RunAnswer

log = structlog.get_logger()

MAX_ATTEMPTS = 3
RUN_GRACE_SECONDS = 10
"""A device stops by itself at its time limit, and needs a moment to say what it has found by then."""

Handler = Callable[[str, Problem | None], Awaitable[None]]
"""Takes the key of a queued job, and the outcome to give it if its earlier deliveries have used up its attempts."""


def gave_up() -> Problem:
    return our_bug(f"The process that had this job died {MAX_ATTEMPTS} times, so it is not tried again.").problem


@dataclass(slots=True)
class _Heard:
    """What a child has said of its job, for the answer if it is lost."""

    run: Running | None = None
    progress: Progress | None = None
    if_it_crashes: Problem | None = None


@dataclass
class Executor:
    pool: Pool
    cache: Cache
    metrics: Metrics
    gpu_pool: Pool | None = None
    """One child, which keeps the CUDA contexts, so that GPU runs take turns and hold none of the others."""
    on_progress: Callable[[Progress], None] | None = None
    """For a caller that has one run at a time."""

    async def execute(self, job: Job, turn: Turn) -> Outcome:
        for _ in range(MAX_ATTEMPTS):
            heard = _Heard()
            if outcome := await self._attempt(job, turn, heard):
                return outcome
            if heard.run:
                job = replace(job, has_crashed_running=True)
        return heard.if_it_crashes or gave_up()

    async def _attempt(self, job: Job, turn: Turn, heard: _Heard) -> Outcome | None:
        """None after a crash, which need not be this job's doing."""
        pool = self.gpu_pool if job.gpu and self.gpu_pool else self.pool
        try:
            async with pool.borrow(turn, job.kind == "run") as child:
                with self.metrics.job_seconds.labels(job.kind).time():
                    return await self._converse(child, job, heard)
        except ChildError as fault:
            self.metrics.child_failures.labels(fault.cause).inc()
            log.warning("a child process was lost", cause=fault.cause, kind=job.kind, request_id=job.request_id)
            return None if fault.cause == "crash" else self._past_limit(job, fault.cause, heard)

    async def _converse(self, child: Child, job: Job, heard: _Heard) -> Outcome:
        deadline = time.monotonic() + self.pool.limits.compile_seconds
        cpu_deadline = math.inf
        child.send(job)
        while True:
            match message := await child.receive(deadline, cpu_deadline):
                case Lookup():
                    asked = time.monotonic()
                    child.send(Found(await self.cache.get(message.name)))
                    deadline += time.monotonic() - asked
                case Remember():
                    self.cache.put_soon(message.name, message.value)
                case Compiled():
                    await self._store(message.key, message.artifact)
                case Built(cache="miss"):
                    await self._store(message.receipt.key, message.artifact)
                    return message
                case IfItCrashes():
                    heard.if_it_crashes = message.problem
                case Running():
                    heard.run = message
                    seconds = self.pool.limits.run_seconds
                    if message.device == "simulator":
                        cpu_deadline = child.cpu_seconds() + seconds + RUN_GRACE_SECONDS
                        seconds *= WALL_FACTOR
                    deadline = time.monotonic() + seconds + RUN_GRACE_SECONDS
                case Progress():
                    heard.progress = message
                    if self.on_progress:
                        self.on_progress(message)
                case _:
                    if isinstance(message, Problem) and message.status == 500:
                        log.error("a job failed", cause=message.diagnostics[0].message, request_id=job.request_id)
                    return message

    async def _store(self, key: str, artifact: bytes) -> None:
        self.metrics.compilations.inc()
        await self.cache.put(artifact_name(key), artifact)

    def _past_limit(self, job: Job, cause: str, heard: _Heard) -> Outcome:
        run = heard.run
        limits = self.pool.limits
        seconds = limits.run_seconds if run else limits.compile_seconds
        amount = f"{seconds:g} seconds" if cause == "time" else f"{limits.memory_bytes // MB} MB of memory"
        flag = "--job-memory-mb" if cause != "time" else "--run-seconds" if run else "--compile-seconds"
        if run is None:
            message = f"The kernel took more than {amount} to compile. Make it smaller, or raise the server's {flag}."
            return refuse(422, f"compile-{cause}", message, "/kernel").problem
        if heard.progress:
            amount += f", with {heard.progress.cubes_finished:,} of {heard.progress.cubes:,} cubes finished"
        answer = RunAnswer(
            device=run.device,
            target=run.target,
            key=run.key,
            cache=run.cache,
            status="inconclusive",
            reason=f"The run took more than {amount}. Launch fewer cubes, or raise `{flag}`.",
        )
        return Done(binary.Attachment().body(to_json(answer)) if binary.is_binary(job.body) else to_json(answer))
