"""Finds where the registers of a warpgroup's product are touched before its wait, or with no fence before it.

Compilers move registers about as they like, and the assembler undoes that. So a touch counts only where it is surely
the author's: on a pinned register, or by the same inline asm as holds the product. Our own compiler passes values from
one asm to the next by moves alone, so in its code a move takes the value's state along, and all else is a touch.

Another compiler's moves are followed too, but there only a read of sums that are still to come counts. It may put
whatever makes a product's operands after the fence, and leave the rest to the assembler.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from app.runtime.results import Access, Finding
from app.simulator.checks.report import Report
from app.simulator.instructions.decoded import Code, Instruction, WarpgroupWork
from app.simulator.machine.blocks import Step
from app.simulator.machine.events import Observer
from app.simulator.machine.faults import who
from app.simulator.machine.group import Group
from app.simulator.machine.threads import Threads
from app.simulator.machine.warpgroups import WARPGROUP, count_warpgroups, warpgroups_of
from app.simulator.numerics.arrays import Array
from app.simulator.ptx import notes
from app.simulator.ptx.operands import Vector
from cubekiln.wire.findings import FindingKind
from ir.cuda.ptx.table import PINNED_PREFIX

_ACTIONS = ("read", "write")
_PASS_VALUES_ON = ("mov", "selp", notes.UNDEFINED)
_IN_USE = np.dtype([("group", np.int32), ("line", np.int32), ("is_sum", bool), ("shape", np.int32)])
"""The last product that took a register. Groups count from 1. The shape is that of a sum, and 0 after a fence."""
_TOUCH = np.dtype([("is_unfenced", bool), ("action", np.int8), ("line", np.int32), ("lane", np.int32)])


class _Watched(NamedTuple):
    row: int
    is_pinned: bool


def _is_move(instruction: Instruction) -> bool:
    """Of one whole register to another."""
    is_whole = not any(isinstance(operand, Vector) for operand in instruction.statement.operands)
    return instruction.opcode == "mov" and is_whole and bool(instruction.traits.reads)


def _written_by_units(instruction: Instruction) -> list[int]:
    return [] if instruction.traits.warpgroup_work else instruction.traits.writes


def _reached(starts: set[int], edges: list[tuple[int, int]]) -> set[int]:
    following: defaultdict[int, list[int]] = defaultdict(list)
    for source, target in edges:
        following[source].append(target)
    reached: set[int] = set()
    work = list(starts)
    while work:
        register = work.pop()
        reached.add(register)
        work += following.pop(register, ())
    return reached


class ProductRegisters(Observer):
    """All its tables have a column for each warpgroup, since those pass each wgmma instruction as one."""

    def __init__(self, code: Code, report: Report) -> None:
        self._report = report
        self._is_foreign = code.layout.manifest.takes_args
        self._watched: dict[int, _Watched] = {}
        self._sums: set[int] = set()
        self._product_lines: defaultdict[int, set[int]] = defaultdict(set)
        for instruction in code.instructions:
            if work := instruction.traits.warpgroup_work:
                self._sums.update(work.sums)
                for register, name in {**work.sums, **work.factors}.items():
                    is_pinned = name.startswith(PINNED_PREFIX) and not self._is_foreign
                    self._watched.setdefault(register, _Watched(len(self._watched), is_pinned))
                    self._product_lines[register].add(instruction.line)
        self._results: set[int] = set()
        """The registers that a product's sums may be moved to, and those themselves."""
        self._inputs: set[int] = set()
        """The same for those that may be moved to a product's registers."""
        self._fresh: defaultdict[int, set[int]] = defaultdict(set)
        """By a product's line, the sums that its asm gives no value first. All asms share those registers."""
        if code.has_table or self._is_foreign:
            self._watch_moves(code)

    def _watch_moves(self, code: Code) -> None:
        free = {register for register, watched in self._watched.items() if not watched.is_pinned}
        moves = [(each.traits.reads[0], each.traits.writes[0]) for each in code.instructions if _is_move(each)]
        pinned = self._watched.keys() - free
        moves = [move for move in moves if pinned.isdisjoint(move)]
        self._results = _reached(free & self._sums, moves)
        self._inputs = _reached(free, [(target, source) for source, target in moves])
        for register in sorted(self._results | self._inputs):
            self._watched.setdefault(register, _Watched(len(self._watched), is_pinned=False))
        given = {(each.line, written) for each in code.instructions for written in _written_by_units(each)}
        for register in free & self._sums:
            for line in self._product_lines[register]:
                if (line, register) not in given:
                    self._fresh[line].add(register)

    def batch_started(self, threads: Threads) -> None:
        count = count_warpgroups(threads)
        self._committed = np.zeros(count, np.int32)
        self._completed = np.zeros(count, np.int32)
        self._has_fenced = np.zeros(count, bool)
        self._in_use = np.zeros((len(self._watched), count), _IN_USE)
        self._touches = np.zeros((len(self._watched), count), _TOUCH)

    def instrument(self, code: Code) -> Code:
        sections = [replace(each, instructions=list(map(self._checked, each.instructions))) for each in code.sections]
        return replace(code, sections=sections)

    def _checked(self, instruction: Instruction) -> Instruction:
        if work := instruction.traits.warpgroup_work:
            return instruction.wrapped(partial(self._working, work, instruction.line))
        reads, writes = instruction.traits.reads, instruction.traits.writes
        computes = instruction.opcode not in _PASS_VALUES_ON
        read = [each for each in reads if each in self._sums and self._is_the_authors(instruction, each)]
        written = [each for each in writes if self._is_the_authors(instruction, each)]
        renewed = [each for each in writes if (each in self._results or each in self._inputs) and each not in written]
        if computes:
            read += [each for each in reads if each in self._results and each not in read]
            written += [each for each in renewed if each in self._inputs and not self._is_foreign]
        for action, registers in (("write", written), ("read", read)):  # The last to wrap it is the first to run.
            if registers:
                rows = self._rows_of(registers).tolist()
                instruction = instruction.wrapped(partial(self._touching, rows, action, instruction.line))
            if action == "write" and renewed:
                source = self._watched.get(reads[0]) if _is_move(instruction) else None
                instruction = instruction.wrapped(partial(self._renewing, self._rows_of(renewed), source))
        return instruction

    def _renewing(self, rows: Array, source: _Watched | None, step: Step) -> Step:
        """The registers get other values: a new one, or else that of `source`."""

        def renewing(group: Group) -> None:
            warpgroups = warpgroups_of(self._report.threads, group.lanes[group.plane_starts])
            for table in (self._in_use, self._touches):
                table[rows[:, None], warpgroups] = table[source.row, warpgroups] if source else 0
            step(group)

        return renewing

    def _is_the_authors(self, instruction: Instruction, register: int) -> bool:
        if register not in self._watched or self._is_foreign:
            return False
        is_in_its_asm = instruction.opcode != "mov" and instruction.line in self._product_lines[register]
        return self._watched[register].is_pinned or (is_in_its_asm and instruction.line > 0)

    def _touching(self, rows: list[int], action: str, line: int, step: Step) -> Step:
        def touching(group: Group) -> None:
            lanes = group.lanes
            warpgroups = warpgroups_of(self._report.threads, lanes)
            for row in rows:
                was_in_use = self._report_if_in_use(row, lanes, warpgroups, action, line)
                if not was_in_use and not self._is_foreign:
                    self._touches[row, warpgroups] = True, _ACTIONS.index(action), line, 0
                    self._touches["lane"][row, warpgroups[::-1]] = lanes[::-1]
            step(group)

        return touching

    def _report_if_in_use(self, row: int, lanes: Array, warpgroups: Array, action: str, line: int) -> bool:
        uses = self._in_use[row, warpgroups]
        is_early = (uses["group"] > self._completed[warpgroups]) & (uses["is_sum"] | (action == "write"))
        if not is_early.any():
            return False
        first = int(np.argmax(is_early))
        threads = self._report.threads
        touch = threads.access(action, lanes[first], line)
        product = threads.access("wgmma", lanes[first], int(uses["line"][first]))
        what = "an accumulator" if uses["is_sum"][first] else "A's registers"
        message = f"The {action} of {what} by {who(touch)} comes while a wgmma may still be using that. "
        self._add("pending-copy", message + self._report.words.wait_for_product, (touch, product), is_early)
        return True

    def _working(self, work: WarpgroupWork, line: int, step: Step) -> Step:
        def working(group: Group) -> None:
            leaders = group.lanes[::WARPGROUP]
            warpgroups = warpgroups_of(self._report.threads, leaders)
            if work.kind == "product":
                self._start(work, line, leaders, warpgroups)
            elif work.kind == "fence":
                self._has_fenced[warpgroups] = True
                self._touches["is_unfenced"][:, warpgroups] = False
                self._in_use["shape"][:, warpgroups] = 0
            elif work.kind == "commit":
                self._committed[warpgroups] += 1
            else:
                covered = self._committed[warpgroups].astype(np.int64) - work.keep
                self._completed[warpgroups] = np.maximum(self._completed[warpgroups], covered)
            step(group)

        return working

    def _start(self, work: WarpgroupWork, line: int, leaders: Array, warpgroups: Array) -> None:
        sums = self._rows_of(work.sums)
        factors = self._rows_of(work.factors)
        for row in [self._watched[register].row for register in work.factors if self._watched[register].is_pinned]:
            self._report_if_in_use(row, leaders, warpgroups, "read", line)
        continued = self._rows_of(work.sums.keys() - self._fresh[line])
        self._report_if_unfenced(np.concatenate([continued, factors]), line, leaders, warpgroups)
        shape = work.shape[0] << 16 | work.shape[1]
        self._report_if_reshaped(continued, shape, line, leaders, warpgroups)
        for rows, is_sum in ((factors, False), (sums, True)):
            at = np.ix_(rows, warpgroups)
            self._in_use[at] = 0, line, is_sum, shape * is_sum
            self._in_use["group"][at] = self._committed[warpgroups] + 1

    def _rows_of(self, registers: Iterable[int]) -> Array:
        return np.array([self._watched[register].row for register in registers], np.intp)

    def _report_if_unfenced(self, rows: Array, line: int, leaders: Array, warpgroups: Array) -> None:
        threads = self._report.threads
        remedy = f"Put {self._report.words.product_fence} before it."
        touches = self._touches[np.ix_(rows, warpgroups)]
        if touches["is_unfenced"].any():
            touch = touches[touches["is_unfenced"]][0]
            product = threads.access("wgmma", touch["lane"], line)
            earlier = threads.access(_ACTIONS[touch["action"]], touch["lane"], int(touch["line"]))
            message = (
                f"The wgmma by {who(product)} follows a {earlier.action} of its registers with no fence between them."
            )
            self._add("race", f"{message} {remedy}", (product, earlier), np.asarray(touches["is_unfenced"].any(axis=0)))
        elif not self._has_fenced[warpgroups].all():
            lacking = ~self._has_fenced[warpgroups]
            product = threads.access("wgmma", leaders[np.argmax(lacking)], line)
            self._add("race", f"The wgmma by {who(product)} comes before any fence. {remedy}", (product,), lacking)

    def _report_if_reshaped(self, rows: Array, shape: int, line: int, leaders: Array, warpgroups: Array) -> None:
        """Only products of one shape may follow each other on an accumulator with no fence."""
        uses = self._in_use[np.ix_(rows, warpgroups)]
        differs = (uses["shape"] != 0) & (uses["shape"] != shape)
        if differs.any():
            row, column = np.argwhere(differs)[0]
            lines = line, int(uses["line"][row, column])
            accesses = tuple(self._report.threads.access("wgmma", leaders[column], each) for each in lines)
            message = f"The wgmma by {who(accesses[0])} follows one of another shape on its accumulator, with no fence"
            message += f" between them. Put {self._report.words.product_fence} before it."
            self._add("race", message, accesses, np.asarray(differs.any(axis=0)))

    def _add(self, kind: FindingKind, message: str, accesses: tuple[Access, ...], at_fault: Array) -> None:
        self._report.findings.add(Finding(kind, message, accesses, count=int(np.count_nonzero(at_fault))))
