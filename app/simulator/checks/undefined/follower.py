"""Wraps the instructions that undefined bits could reach, to carry their marks along and report where they matter."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from app.simulator.checks.report import Report
from app.simulator.checks.undefined.memory import Marks, MemoryMarks
from app.simulator.checks.undefined.origins import ORIGIN, Origin, Origins
from app.simulator.checks.undefined.reach import undeclared_local_arrays
from app.simulator.checks.undefined.registers import RegisterMarks, Twins, clear_marks, marked_in, numbers_of, set_marks
from app.simulator.checks.undefined.rules import rule_for, whole
from app.simulator.checks.undefined.trials import Trial
from app.simulator.instructions.decoded import Branch, Code, Instruction
from app.simulator.machine.blocks import Step
from app.simulator.machine.events import Observer
from app.simulator.machine.group import Group
from app.simulator.machine.layout import Window
from app.simulator.machine.regions import Request, Use
from app.simulator.machine.registers import RegisterTypes
from app.simulator.numerics.arrays import Array, spread
from app.simulator.ptx import notes
from ir.cuda.ptx.table import LocalArray

_ALL_OPERANDS_MATTER = {
    **dict.fromkeys(["atom", "red"], "atomic"),
    **dict.fromkeys(["mbarrier", "bar", "barrier"], "barrier op"),
    "cp": "copy",
}
_SUBJECTS = {"branch": "The branch", "address": "An address made"}


class Follower(Observer):
    def __init__(self, memory: MemoryMarks, origins: Origins, report: Report, is_replay: bool) -> None:
        self._is_replay = is_replay
        self._memory = memory
        self._origins = origins
        self._report = report
        self._absent: Array | None = None

    def instrument(self, code: Code, reachable: set[int]) -> Code:
        types = RegisterTypes([*code.registers.dtypes], code.registers.specials)
        self._twins = RegisterMarks(reachable, types)
        self._watches_branches = code.has_table or self._is_replay or code.layout.manifest.takes_args
        self._lets_shuffles_decide = code.layout.manifest.takes_args and not self._is_replay
        """Another compiler may branch on a shuffle's result before the guard that drops it."""
        sections = [
            replace(
                section,
                instructions=list(map(self._followed, section.instructions)),
                branch=section.branch and self._watched(section.branch),
            )
            for section in code.sections
        ]
        if arrays := undeclared_local_arrays(code):
            sections[0].on_entry = [partial(self._starting, arrays), *sections[0].on_entry]
        return replace(code, sections=sections, registers=types)

    def _starting(self, arrays: list[Window], group: Group) -> None:
        for array in arrays:
            number = self._origins.number(Origin("declare", array.name or "local memory", 0))
            self._mark_local(group, array.address, number)

    def _mark_local(self, group: Group, address: int, number: int) -> None:
        region = group.batch.memory.resolve_one(Request("local", 1, 0, Use.WRITE), address, group.lanes[0]).region
        self._memory.mark_local(region, group.lanes, number)

    def shuffled_from_nobody(self, is_absent: Array) -> None:
        self._absent = is_absent

    def _is_the_authors(self, is_pasted: bool) -> bool:
        """NVRTC and the maths functions make branches and tables of their own, for values that may yet be dropped.

        In a replay NVRTC's count even so, since a finding stands unless its value is known to be dropped.
        """
        return self._watches_branches and not is_pasted

    def _report_any(self, group: Group, twins: Sequence[Twins], action: str, line: int) -> None:
        for marks in marked_in(group, twins).values():
            origins = spread(marks.origins, len(group.lanes))
            positions = np.flatnonzero(origins)
            if self._lets_shuffles_decide and action in _SUBJECTS and self._origins.is_shuffle(int(origins.max())):
                continue
            access = self._report.threads.access(action, group.lanes[positions[0]], line)
            subject = _SUBJECTS.get(action, f"The {action}")
            self._origins.report(access, subject, int(origins[positions[0]]), len(positions))
            return

    def _watched(self, branch: Branch) -> Branch:
        twins = self._twins.among(branch.reads)
        if not twins or not self._is_the_authors(branch.is_pasted):
            return branch

        def selector(group: Group) -> Array:
            self._report_any(group, twins, "branch", branch.line)
            return branch.selector(group)

        return branch._replace(selector=selector, reads=branch.reads + numbers_of(twins))

    def _followed(self, instruction: Instruction) -> Instruction:
        traits = instruction.traits
        if instruction.opcode == notes.DECLARED:
            return instruction.wrapped(partial(self._declaring, instruction))
        read = self._twins.among(traits.reads)
        written = self._twins.among(traits.writes)
        if not read and not written:
            return instruction
        action = _ALL_OPERANDS_MATTER.get(instruction.opcode)
        deciding = read if action else self._twins.among(traits.addresses)
        followed = instruction.wrapped(
            partial(self._carrying, instruction, [each for each in read if each not in deciding], written)
        )
        if deciding and (action or self._is_the_authors(instruction.is_pasted)):
            followed = followed.wrapped(partial(self._deciding, deciding, action or "address", instruction.line))
        followed.traits = replace(
            traits, reads=traits.reads + numbers_of(read), writes=traits.writes + numbers_of(written)
        )
        return followed

    def _deciding(self, twins: list[Twins], action: str, line: int, step: Step) -> Step:
        def deciding(group: Group) -> None:
            self._report_any(group, twins, action, line)
            step(group)

        return deciding

    def _carrying(self, instruction: Instruction, read: list[Twins], written: list[Twins], step: Step) -> Step:
        if instruction.opcode == notes.UNDEFINED:
            return self._undefined(instruction, written[0], step)
        if instruction.traits.direction == "load":
            return self._loading(instruction, written, step)
        if instruction.traits.direction == "store":
            return self._storing(instruction, read, step)
        if not written:
            return step
        computing = self._computing(instruction, read, written, step)
        return self._shuffling(instruction, written[0], computing) if instruction.opcode == "shfl" else computing

    def _origin_of_array(self, marker: Instruction) -> int:
        array = marker.statement.note
        assert isinstance(array, LocalArray)
        return self._origins.number(Origin("declare", array.name, marker.line))

    def _undefined(self, marker: Instruction, result: Twins, step: Step) -> Step:
        marks = whole(np.array([self._origin_of_array(marker)], ORIGIN), result.none.bits.dtype)

        def undefined(group: Group) -> None:
            step(group)
            set_marks(group, result, marks)

        return undefined

    def _declaring(self, marker: Instruction, step: Step) -> Step:
        number = self._origin_of_array(marker)

        def declaring(group: Group) -> None:
            step(group)
            self._mark_local(group, int(group[marker.traits.writes[0]][0]), number)

        return declaring

    def _loading(self, load: Instruction, written: list[Twins], step: Step) -> Step:
        memory = self._memory
        results = [each.register for each in written]
        rename = partial(self._origins.as_read_at, line=load.line)

        def loading(group: Group) -> None:
            trial = Trial(step, group, load.traits.reads, memory)
            memory.were_loaded = False
            step(group)
            if not memory.were_loaded:
                clear_marks(group, written)
                return
            for twins, marks in zip(written, trial.loads(results, rename), strict=True):
                set_marks(group, twins, marks)

        return loading

    def _storing(self, store: Instruction, read: list[Twins], step: Step) -> Step:
        def storing(group: Group) -> None:
            step(group)
            if marked := marked_in(group, read):
                for touch, marks in Trial(step, group, store.traits.reads, self._memory).stores(marked):
                    self._memory.put(touch, marks)

        return storing

    def _computing(self, instruction: Instruction, read: list[Twins], written: list[Twins], step: Step) -> Step:
        def computing(group: Group) -> None:
            marked = marked_in(group, read)
            if not marked:
                step(group)
                clear_marks(group, written)
                return
            trial = Trial(step, group, instruction.traits.reads, self._memory)
            step(group)
            rule = rule_for(instruction, [each.none.bits.dtype for each in written])
            for twins, marks in zip(written, rule(trial, marked), strict=True):
                set_marks(group, twins, marks)

        return computing

    def _shuffling(self, shuffle: Instruction, result: Twins, step: Step) -> Step:
        def shuffling(group: Group) -> None:
            step(group)
            absent = self._take_absent()
            if absent is not None and absent.any():
                number = ORIGIN.type(self._origins.number(Origin("shuffle", "", shuffle.line)))
                bits = group[result.bits] | absent * ~result.none.bits
                set_marks(group, result, Marks(bits, np.where(absent, number, group[result.origins])))

        return shuffling

    def _take_absent(self) -> Array | None:
        absent = self._absent
        self._absent = None
        return absent
