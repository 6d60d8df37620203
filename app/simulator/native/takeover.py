"""Decides when native code is worth making, and lets it take a launch from the NumPy engine.

Making it never costs more than NumPy has already taken, or than a small share of what NumPy is sure to take.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from app.runtime.packing import PackedLaunch
from app.runtime.results import RunResult
from app.simulator.machine.budget import InconclusiveError, Meter
from app.simulator.native import sums
from app.simulator.native.engine import Kernel
from app.simulator.native.launching import Launch
from app.simulator.native.linking import Executable, link
from app.simulator.native.scheduler import main_routine
from app.simulator.native.state import Status
from app.simulator.native.support import NotSupportedError, register_bytes_on_numpy, suits
from app.simulator.native.translation import Translator
from app.simulator.numerics.arrays import Array
from app.simulator.numerics.tensor_cores import Summation, exact_sums
from app.simulator.plan import Plan
from app.simulator.runner import CHECKS, Outcome, cubes_in_a_batch, grid_of

_SHARE_OF_A_RUN = 0.3
"""What a run may spend on native code, of the least time that NumPy needs for it."""
_PENALTY = 10
"""After native code has given up, NumPy must take this many times as long before it gets another try."""
_SECONDS_TO_TRACE_SUMS = 0.02
_SECONDS_TO_TRANSLATE = 0.0005
"""For each instruction."""


class _OvertakenError(Exception):
    """Ends a run on NumPy, since native code has the answer."""

    def __init__(self, result: RunResult) -> None:
        self.result = result


class Takeover:
    """Of one order of a launch."""

    def __init__(self, kernel: Kernel, launch: PackedLaunch, plan: Plan, meter: Meter) -> None:
        self.kernel = kernel
        self.engine = kernel.engine
        self.launch = launch
        self.plan = plan
        self.meter = meter
        self.started = time.thread_time()
        self.spent = 0.0
        """On anything but NumPy."""
        self.may_try = not kernel.refusal and kernel.credit >= 0 and suits(kernel.code, launch, plan)
        meter.share_started = 1.0

    def run(self, on_numpy: Callable[[Plan], Outcome]) -> Outcome:
        if self.engine.mode == "never" or not self.plan.allows_native:
            return on_numpy(self.plan)
        try:
            self._consider()
            self.meter.on_tick = self._consider
            return on_numpy(replace(self.plan, exact_sums=self._exact_sums))
        except _OvertakenError as overtaken:
            return Outcome(overtaken.result)
        finally:
            self.meter.on_tick = None
            self.kernel.has_run = True
            self.kernel.credit += self._numpy_seconds
            self.engine.credit += self._numpy_seconds

    @property
    def _numpy_seconds(self) -> float:
        return time.thread_time() - self.started - self.spent

    def _allowance(self, credit: float) -> float:
        """A kernel's first run pays only out of its own time."""
        if self.engine.mode == "always":
            return math.inf
        own = _SHARE_OF_A_RUN * self._numpy_seconds / self.meter.share_started - self.spent
        return max(own, credit if self.kernel.has_run else 0)

    def _consider(self) -> None:
        """NumPy's run, if it has begun, waits meanwhile and can go on afterwards."""
        if not self.may_try:
            return
        self.may_try = False
        started = time.thread_time()
        try:
            if executable := self._executable():
                self._try(executable)
            else:
                self.may_try = True
        except _OvertakenError:
            raise
        except Exception as error:  # Even after a bug of ours here, NumPy has the answer.
            is_known = isinstance(error, NotSupportedError)
            self.engine.tally[f"not supported: {error}" if is_known else f"error: {type(error).__name__}"] += 1
            if self.kernel.executable is None:
                self.kernel.refusal = str(error)
        finally:
            self.spent += time.thread_time() - started

    def _executable(self) -> Executable | None:
        kernel = self.kernel
        own, shared = self._allowance(kernel.credit), self._allowance(self.engine.credit)
        started = time.thread_time()
        if kernel.translation is None:
            if own < (0 if kernel.translator else kernel.size * _SECONDS_TO_TRANSLATE):
                return None
            self._register_bytes()
            kernel.translator = kernel.translator or Translator(kernel.code)
            kernel.translation = kernel.translator.translate(started + own)
            if kernel.translation is None:
                return None
            kernel.translator = None
        if kernel.executable is None:
            routines = [*kernel.translation.routines, main_routine()]
            if library := self.engine.library_with(routines, shared - (time.thread_time() - started)):
                kernel.executable = link(kernel.translation, library)
        return kernel.executable

    def _register_bytes(self) -> int:
        has_unwritten_bytes = any(self.plan.unwritten.values())
        known = self.kernel.register_bytes
        if has_unwritten_bytes not in known:
            known[has_unwritten_bytes] = register_bytes_on_numpy(self.kernel.code, has_unwritten_bytes)
        return known[has_unwritten_bytes]

    def _try(self, executable: Executable) -> None:
        started = time.thread_time()
        slow_paths = self.kernel.slow_paths
        while (status := self._launch(executable)) in (Status.NEEDS_READERS, Status.NEEDS_WHOLE_BATCHES):
            slow_paths.records_readers |= status is Status.NEEDS_READERS
            slow_paths.takes_whole_batches |= status is Status.NEEDS_WHOLE_BATCHES
        self.engine.tally[status.name.lower() if status else "out of memory"] += 1
        if self.engine.mode != "always":
            self.kernel.credit = -_PENALTY * (time.thread_time() - started)

    def _launch(self, executable: Executable) -> Status | None:
        """Returns only without an answer."""
        meter, layout = self.meter, self.kernel.code.layout
        grid = grid_of(layout, self.launch, self.plan)
        batch_cubes = cubes_in_a_batch(grid, layout, self._register_bytes(), meter.budget)
        memory = Meter(meter.budget)
        try:
            memory.allocate(meter.bytes)
            slow_paths = self.kernel.slow_paths
            native = Launch(executable, layout, self.launch, self.plan, grid, batch_cubes, slow_paths, memory)
        except InconclusiveError:
            return None
        on_beat, on_progress = meter.on_beat, self.plan.on_progress
        meter.on_beat = partial(_report, on_progress, native, grid.cubes) if on_progress else None
        try:
            while (status := native.advance()) is Status.PAUSED:
                meter.count(0)
        except InconclusiveError as error:
            self.engine.tally["out of time"] += 1
            reason = error.reason(native.cubes_finished, grid.cubes)
            raise _OvertakenError(RunResult("inconclusive", self.launch.buffers, CHECKS, reason=reason)) from None
        finally:
            meter.on_beat = on_beat
        if status is Status.FINISHED:
            self.engine.tally["clean"] += 1
            raise _OvertakenError(native.result())
        return status

    def _exact_sums(self, model: Summation, elements: tuple[str, str], a: Array, b: Array, c: Array) -> Array:
        """For the NumPy engine, in native code once that pays."""
        (count, rows, depth), columns = a.shape, b.shape[2]
        if sums.can_sum(model, rows, columns, depth) and (summer := self._summer(model, elements, depth)):
            stacks = [np.ascontiguousarray(each, sums.HELD) for each in (a, b, c)]
            stacks.append(np.empty_like(stacks[-1]))
            fit = b.shape == (count, depth, columns) and c.shape == (count, rows, columns)
            if fit and summer(count, rows, columns, *(each.ctypes.data for each in stacks)) == Status.GO_ON:
                return stacks[-1]
        return exact_sums(model, elements, a, b, c)

    def _summer(self, model: Summation, elements: tuple[str, str], depth: int) -> Callable[..., int] | None:
        key = model, elements, depth
        if key not in self.engine.summers and self.engine.mode != "never":
            allowance = self._allowance(self.engine.credit)
            if allowance < _SECONDS_TO_TRACE_SUMS:
                return None
            started = time.thread_time()
            routine = sums.routine_for(*key)
            with suppress(NotSupportedError):
                if library := self.engine.library_with([routine], allowance):
                    self.engine.summers[key] = library.function(routine, 7)
            self.spent += time.thread_time() - started
        return self.engine.summers.get(key)


def _report(on_progress: Callable[[int, int], None], native: Launch, cubes: int) -> None:
    on_progress(native.cubes_finished, cubes)
