"""One child process, watched from its parent."""

import asyncio
import math
import os
import signal
import sys
import time
from contextlib import suppress
from functools import cached_property
from typing import Literal, Self

import msgspec
import psutil

from app.jobs.bulk import collector
from app.jobs.messages import HEADER, FromChild, Limits, Message, frame, with_bulk

START_SECONDS = 120
WATCH_SECONDS = 0.05

_DECODER = msgspec.msgpack.Decoder(FromChild)
_ENVIRONMENT = (
    ("OPENBLAS_NUM_THREADS", "1"),  # A child has one core.
    ("MALLOC_TRIM_THRESHOLD_", str(256 << 20)),  # With the next, this spares NVRTC and NumPy many page faults.
    ("MALLOC_MMAP_THRESHOLD_", str(32 << 20)),
    ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),  # Transparent huge pages for the heap.
)


class ChildError(Exception):
    """The child cannot finish its job."""

    def __init__(self, cause: Literal["time", "memory", "crash"]) -> None:
        super().__init__(cause)
        self.cause = cause


class Child:
    def __init__(self, process: asyncio.subprocess.Process, limits: Limits) -> None:
        assert process.stdin
        assert process.stdout
        self._process = process
        self._to_child = process.stdin
        self._from_child = process.stdout
        self._limits = limits

    @classmethod
    async def start(cls, limits: Limits) -> Self:
        """Returns once the child is warm."""
        without_secrets = {name: value for name, value in os.environ.items() if not name.startswith("CUBEKILN_")}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "app.child.main"),  # -P: the working folder may hold another `app`.
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=without_secrets | dict(_ENVIRONMENT),
            start_new_session=True,  # A signal to our process group must leave it to finish its job.
            limit=1 << 20,
        )
        child = cls(process, limits)
        try:
            child.send(limits)
            await child.receive(time.monotonic() + START_SECONDS)
        except BaseException:
            await child.kill()
            raise
        return child

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    @property
    def is_reusable(self) -> bool:
        """NVRTC does not give back what a large kernel took, and that would count against the next job."""
        return self.is_alive and self._resident_bytes() < self._limits.memory_bytes * 0.75

    def send(self, message: Message) -> None:
        if not self._to_child.is_closing():  # Otherwise `receive` reports the crash.
            for part in frame(message):
                self._to_child.write(memoryview(part))

    async def receive(self, deadline: float, cpu_deadline: float = math.inf) -> FromChild:
        """`deadline` is by the clock, and `cpu_deadline` by `cpu_seconds`.

        An address space limit would break CUDA and make NVRTC abort unexplained, so memory is watched instead.
        """
        loop = asyncio.get_running_loop()
        cause: ChildError | None = None
        timer: asyncio.TimerHandle

        def watch() -> None:
            nonlocal timer, cause
            is_too_large = self._resident_bytes() > self._limits.memory_bytes
            if is_too_large or time.monotonic() >= deadline or self.cpu_seconds() >= cpu_deadline:
                cause = ChildError("memory" if is_too_large else "time")
                limit.reschedule(loop.time())
            else:
                timer = loop.call_later(WATCH_SECONDS, watch)

        timer = loop.call_later(WATCH_SECONDS, watch)
        try:
            async with asyncio.timeout(None) as limit:
                return await self._read()
        except TimeoutError:
            assert cause
            raise cause from None
        finally:
            timer.cancel()

    async def kill(self) -> None:
        if self.is_alive:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._to_child.close()
        await self._from_child.read()  # The exit is reported only once the pipes are empty.
        await self._process.wait()

    async def _read(self) -> FromChild:
        try:
            length, bulk_length = HEADER.unpack(await self._from_child.readexactly(HEADER.size))
            message: FromChild = _DECODER.decode(await self._from_child.readexactly(length))
            return with_bulk(message, await self._read_bulk(bulk_length)) if bulk_length else message
        except (asyncio.IncompleteReadError, msgspec.DecodeError) as fault:
            raise ChildError("crash") from fault

    async def _read_bulk(self, length: int) -> bytes:
        """In pieces, or the stream would hold all of it beside the result."""
        bulk = collector(length)
        while left := length - bulk.tell():
            if not bulk.write(await self._from_child.read(left)):
                raise ChildError("crash")
        return bulk.getvalue()

    @cached_property
    def _watched(self) -> psutil.Process:
        return psutil.Process(self._process.pid)

    def cpu_seconds(self) -> float:
        try:
            times = self._watched.cpu_times()
        except psutil.NoSuchProcess:
            return 0
        return times.user + times.system

    def _resident_bytes(self) -> int:
        try:
            return int(self._watched.memory_info().rss)
        except psutil.NoSuchProcess:
            return 0
