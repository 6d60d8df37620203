"""In a replay, marks the values of the loads that are in doubt, and ends the run as soon as one of them matters."""

from collections.abc import Iterator

import numpy as np

from app.runtime.results import Access
from app.simulator.checks.doubts import ConfirmedError, Doubt, Doubts
from app.simulator.checks.report import Report
from app.simulator.checks.shared_reads import SharedReads
from app.simulator.checks.undefined.memory import Marks, MemoryMarks
from app.simulator.checks.undefined.origins import ORIGIN, Origins
from app.simulator.instructions.decoded import Code
from app.simulator.machine.budget import Meter
from app.simulator.machine.regions import LOADS, Touch
from app.simulator.numerics.arrays import Array
from app.simulator.ptx.operands import Symbol

_HIGHEST = int(np.iinfo(ORIGIN).max)


class DoubtedOrigins(Origins):
    """The first run has reported all others. A value keeps only its highest origin, so these are the highest."""

    def __init__(self, report: Report, doubts: Doubts) -> None:
        super().__init__(report)
        races_first = sorted(doubts.open, key=lambda doubt: doubt.kind != "race")
        self.doubts = {_HIGHEST - place: doubt for place, doubt in enumerate(races_first)}
        self.numbers = {doubt: number for number, doubt in self.doubts.items()}

    def as_read_at(self, number: int, line: int) -> int:
        return number if number in self.doubts else super().as_read_at(number, line)

    def report(
        self, use: Access, subject: str, number: int, count: int, array: str | None = None, index: int | None = None
    ) -> None:
        if number in self.doubts:
            raise ConfirmedError(self.doubts[number])


class DoubtedMarks(MemoryMarks):
    """A racing value matters once other units could see it. An unwritten one may pass through shared memory."""

    def __init__(
        self, origins: DoubtedOrigins, report: Report, meter: Meter, doubts: Doubts, shared: SharedReads, code: Code
    ) -> None:
        super().__init__(origins, report, meter, code.layout.manifest.takes_args)
        self._doubted = origins
        self._doubts = doubts
        self._shared = shared
        calls = (each for each in code.instructions if each.opcode == "call")
        self._prints = any(Symbol("vprintf") in each.statement.operands for each in calls)
        """Then a store to local memory matters too, since that is how it passes the values."""

    def _doubted_bytes(self, touch: Touch) -> Iterator[tuple[int, Array]]:
        if touch.request.use not in LOADS or touch.region.storage.owner == "thread":
            return
        numbers = self._doubted.numbers
        unwritten = Doubt("uninitialised", touch.region.name)
        if unwritten in numbers and touch.region.storage.owner == "cube":
            yield numbers[unwritten], self._shared.unwritten_bytes(touch)
        for doubt, races in self._doubts.racing_bytes(touch, self._report.threads):
            yield numbers[doubt], races

    def are_at(self, touch: Touch) -> bool:
        return super().are_at(touch) or any(flags.any() for _, flags in self._doubted_bytes(touch))

    def take(self, touch: Touch) -> Marks:
        bits, origins = super().take(touch)
        for number, flags in self._doubted_bytes(touch):
            bits[flags] = 0xFF
            origins[flags] = number
        return Marks(bits, origins)

    def put(self, touch: Touch, marks: Marks) -> None:
        owner = touch.region.storage.owner
        doubt = self._doubted.doubts.get(int(marks.origins.max()))
        if doubt and doubt.kind != "race" and self._is_padding(touch, marks):
            return
        if doubt and (self._prints if owner == "thread" else owner == "grid" or doubt.kind == "race"):
            raise ConfirmedError(doubt)
        super().put(touch, marks)

    def read(self, touch: Touch) -> None:
        super().read(touch)
        if touch.request.engine == "wgmma" and self.are_at(touch):  # Nothing follows a tile into its product.
            self._report_any(touch, self.take(touch).origins)
