"""Warm children, and who gets the next free one."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Self

import structlog

from app.jobs.messages import Limits
from app.jobs.process import Child, ChildError

log = structlog.get_logger()


class Priority(IntEnum):
    INTERACTIVE = 0
    BATCH = 1
    UNWANTED = 2
    """Every client that asked for it has left."""


@dataclass(slots=True)
class Turn:
    """A job's place in line, which can change while it waits."""

    priority: Priority = Priority.INTERACTIVE
    has_child: bool = False
    on_move: Callable[[], None] | None = None

    def move(self, priority: Priority) -> None:
        if priority != self.priority:
            self.priority = priority
            if self.on_move:
                self.on_move()


class _Waiter(NamedTuple):
    child: asyncio.Future[Child]
    turn: Turn
    is_run: bool


class Pool:
    """Up to `size` children take runs, and up to `size` take other jobs.

    A shared pool never gives its last child to a run, which may take a minute. It starts one more child instead.
    A lazy one starts no child until there is a job.
    """

    def __init__(self, size: int, limits: Limits, *, is_shared: bool = False, is_lazy: bool = False) -> None:
        self.size = size
        self.limits = limits
        self._kept_from_runs = int(is_shared)
        self._lacks_spare = is_shared
        self._is_lazy = is_lazy
        self._start: asyncio.Future[list[None]] | None = None
        self._children: set[Child] = set()
        self._idle: list[Child] = []
        self._lent: Counter[bool] = Counter()
        self._waiters: list[_Waiter] = []
        self._replacements: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        if not self._is_lazy:
            await self._started()
        return self

    async def __aexit__(self, *_: object) -> None:
        starting: list[asyncio.Future[Any]] = [*self._replacements, *([self._start] if self._start else [])]
        for task in starting:
            task.cancel()
        await asyncio.gather(*starting, return_exceptions=True)
        await asyncio.gather(*(child.kill() for child in self._children))

    def has_child_for(self, is_run: bool) -> bool:
        return bool(self._idle) and self._lent[is_run] < self.size

    @asynccontextmanager
    async def borrow(self, turn: Turn, is_run: bool) -> AsyncIterator[Child]:
        """Any exception leaves the child in the middle of a job, so it is replaced."""
        await self._started()
        while not (child := await self._take(turn, is_run)).is_alive:
            self._take_back(child, is_run, is_reusable=False)
        turn.has_child, is_reusable = True, False
        try:
            yield child
            is_reusable = child.is_reusable
        finally:
            self._take_back(child, is_run, is_reusable)

    async def _started(self) -> None:
        self._start = self._start or asyncio.gather(*(self._add() for _ in range(self.size)))
        await asyncio.shield(self._start)

    async def _take(self, turn: Turn, is_run: bool) -> Child:
        waiter = _Waiter(asyncio.get_running_loop().create_future(), turn, is_run)
        self._waiters.append(waiter)
        self._deal()
        try:
            return await waiter.child
        except asyncio.CancelledError:
            if not waiter.child.cancelled():
                self._take_back(waiter.child.result(), is_run, is_reusable=True)
            raise

    def _deal(self) -> None:
        self._waiters = [waiter for waiter in self._waiters if not waiter.child.done()]
        for child, _, is_run in sorted(self._waiters, key=lambda waiter: waiter.turn.priority):
            if is_run and self._lent[is_run] + self._kept_from_runs >= len(self._children):
                self._want_spare()
            elif self.has_child_for(is_run):
                self._lent[is_run] += 1
                child.set_result(self._idle.pop())

    def _want_spare(self) -> None:
        if self._lacks_spare:
            self._lacks_spare = False
            self._replace(None)

    def _take_back(self, child: Child, is_run: bool, is_reusable: bool) -> None:
        self._lent[is_run] -= 1
        if is_reusable:
            self._idle.append(child)
        else:
            self._replace(child)
        self._deal()

    async def _add(self) -> None:
        child = await Child.start(self.limits)
        self._children.add(child)
        self._idle.append(child)
        self._deal()

    def _replace(self, child: Child | None) -> None:
        async def replace() -> None:
            if child:
                await child.kill()
                self._children.discard(child)
            while True:
                try:
                    return await self._add()
                except (ChildError, OSError) as fault:
                    log.error("a child process did not start", cause=str(fault))
                    await asyncio.sleep(1)

        task = asyncio.create_task(replace())
        self._replacements.add(task)
        task.add_done_callback(self._replacements.discard)
