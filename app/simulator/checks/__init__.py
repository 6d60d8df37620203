"""The observers that find bugs. Each is set to work only in a kernel that could have its kind."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from app.runtime.results import ByteRanges
from app.simulator.checks.atomic_order import AtomicOrder
from app.simulator.checks.atomic_reads import AtomicReads
from app.simulator.checks.atomic_scopes import AtomicScopes
from app.simulator.checks.barriers import Barriers
from app.simulator.checks.doubts import Doubts
from app.simulator.checks.guards import Guards
from app.simulator.checks.idioms import Idioms, idioms_in
from app.simulator.checks.lapped_waits import LappedWaits, can_be_checked
from app.simulator.checks.lockstep import Lockstep
from app.simulator.checks.map_fences import MapFences
from app.simulator.checks.numbered_barriers import NumberedBarriers
from app.simulator.checks.ordering.observer import Atomics, Ordering
from app.simulator.checks.ordering.signals import Signals
from app.simulator.checks.overlaps import Overlaps
from app.simulator.checks.pending_copies import PendingCopies
from app.simulator.checks.product_registers import ProductRegisters
from app.simulator.checks.proxy_fences import ProxyFences
from app.simulator.checks.races import Races
from app.simulator.checks.read_only_loads import ReadOnlyLoads
from app.simulator.checks.remote_accesses import RemoteAccesses
from app.simulator.checks.report import Report
from app.simulator.checks.shadows.registry import Visits
from app.simulator.checks.shared_reads import SharedReads
from app.simulator.checks.tensor_stores import TensorStores
from app.simulator.checks.undefined.doubted import DoubtedMarks, DoubtedOrigins
from app.simulator.checks.undefined.follower import Follower
from app.simulator.checks.undefined.memory import MemoryMarks
from app.simulator.checks.undefined.origins import Origins
from app.simulator.checks.undefined.reach import reachable_registers
from app.simulator.checks.unfenced_flags import UnfencedFlags
from app.simulator.checks.wording import TRITON, Wording
from app.simulator.checks.wrapped_indices import WrappedIndices
from app.simulator.instructions.decoded import Code, Instruction
from app.simulator.machine.budget import Meter
from app.simulator.machine.events import Observer
from app.simulator.machine.regions import MemoryRegion, MemoryScope, Request


@dataclass(frozen=True, slots=True)
class Wanted:
    words: Wording
    guards: bool = False
    """Report what checked indices drop."""
    suspects: bool = False
    """Look for the atomics to blame if orders differ."""
    unwritten: Mapping[MemoryRegion, ByteRanges] = field(default_factory=dict)
    unaliased: Sequence[MemoryRegion] = ()
    """Buffers that must not reach each other's written bytes."""


def _can_hand_off(instruction: Instruction) -> bool:
    if instruction.opcode in ("fence", "membar"):
        return {"proxy", "mbarrier_init"}.isdisjoint(instruction.modifiers)
    return instruction.traits.access is not None and bool({"release", "acq_rel"} & set(instruction.modifiers))


def _is_narrow_atomic(request: Request, has_clusters: bool) -> bool:
    return request.scope is not MemoryScope.GRID and (has_clusters or request.space != "shared")


class Checks:
    """Of one order of a launch. The machine must run `code`, which has some of their work in it."""

    def __init__(self, code: Code, wanted: Wanted, doubts: Doubts, meter: Meter) -> None:
        instructions = code.instructions
        has_hand_offs = any(map(_can_hand_off, instructions))
        atomic_reads = AtomicReads(code)
        may_miss_a_fence = bool(atomic_reads.flags and atomic_reads.payloads)
        requests = [each.traits.access.request for each in instructions if each.traits.access]
        is_foreign = code.layout.manifest.takes_args
        has_clusters = code.layout.cluster_size > 1
        ordering = Ordering(meter, code.layout.cluster_size, atomic_reads.tickets if is_foreign else set())
        visits = Visits(ordering, meter, has_clusters or has_hand_offs or may_miss_a_fence or doubts.is_replay)
        self.report = report = Report(ordering, wanted.words)
        signals = Signals(ordering, atomic_reads.flags)
        idioms = idioms_in(instructions, wanted.words is TRITON) if is_foreign else Idioms()
        races = Races(ordering, visits, report, doubts, meter, atomic_reads.tickets, idioms)
        shared_reads = SharedReads(report, doubts, meter)
        self.observers: list[Observer] = [
            ordering,
            visits,
            *([Overlaps(wanted.unaliased, ordering, report, meter)] if wanted.unaliased else []),
            races,
            shared_reads,
            Barriers(report),
            NumberedBarriers(ordering, signals, report),
        ]
        if atomic_reads.flags:
            self.observers.append(signals)
        if any(each.traits.starts_copies or each.traits.uses_async_proxy for each in instructions):
            self.observers.append(PendingCopies(ordering, report, meter))
        if any(each.traits.uses_async_proxy for each in instructions):
            has_plain_copies = any(each.opcode == "cp" and "bulk" not in each.modifiers for each in instructions)
            self.observers += [
                ProxyFences(ordering, report, meter, has_hand_offs, has_plain_copies),
                MapFences(ordering, races.writes, report),
                TensorStores(report),
            ]
        if has_clusters:
            self.observers.append(RemoteAccesses(ordering, report))
        if is_foreign and any(request.is_volatile for request in requests):
            self.observers.append(Lockstep(atomic_reads.waits, ordering, visits, report))
        if any(_is_narrow_atomic(request, has_clusters) for request in requests):
            self.observers.append(AtomicScopes(ordering, visits, report))
        if any(request.is_read_only for request in requests):
            self.observers.append(ReadOnlyLoads(ordering, visits, races.writes, report))
        if may_miss_a_fence:
            self.observers.append(UnfencedFlags(atomic_reads, ordering, visits, report))
        if wanted.guards:
            self.observers.append(Guards(report))
        self.atomic_order = AtomicOrder(atomic_reads.waits, ordering, visits, report) if wanted.suspects else None
        if self.atomic_order:
            self.observers.append(self.atomic_order)
        self.code = self._follow_undefined_values(code, wanted, doubts, shared_reads, meter)
        self._instrument(WrappedIndices())
        report.product_lines = {each.line for each in instructions if each.opcode == "wgmma"}
        if report.product_lines:
            self._instrument(ProductRegisters(code, report))
        if can_be_checked(code):
            self._instrument(LappedWaits(ordering, signals, report, meter))
        if has_hand_offs:
            self.observers.append(Atomics(ordering, meter))

    def _instrument(self, check: WrappedIndices | ProductRegisters | LappedWaits) -> None:
        self.observers.append(check)
        self.code = check.instrument(self.code)

    def _follow_undefined_values(
        self,
        code: Code,
        wanted: Wanted,
        doubts: Doubts,
        shared: SharedReads,
        meter: Meter,
    ) -> Code:
        report = self.report
        unwritten = wanted.unwritten
        if doubts.is_replay:
            doubted = DoubtedOrigins(report, doubts)
            origins: Origins = doubted
            self.marks: MemoryMarks = DoubtedMarks(doubted, report, meter, doubts, shared, code)
            reachable = reachable_registers(code, False, doubts.lines)
        else:
            origins = Origins(report)
            self.marks = MemoryMarks(origins, report, meter, code.layout.manifest.takes_args)
            for region, ranges in unwritten.items():
                self.marks.mark_buffer(region, ranges)
            reachable = reachable_registers(code, bool(unwritten), set())
        if reachable or unwritten:
            self.observers.append(self.marks)
        if not reachable:
            return code
        follower = Follower(self.marks, origins, report, doubts.is_replay)
        self.observers.append(follower)
        return follower.instrument(code, reachable)
