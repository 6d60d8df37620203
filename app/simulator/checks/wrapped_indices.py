"""Finds an index so far out of bounds that its address wraps round, and may land in an array again.

Working out such an address is no fault, since a guard may yet drop the access. So the index is noted where it is
scaled, and reported where an access uses the result.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from app.runtime.results import Finding
from app.simulator.instructions.decoded import Code, Instruction
from app.simulator.machine.blocks import Step
from app.simulator.machine.events import Observer
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.group import Group
from app.simulator.machine.layout import REGION_SHIFT
from app.simulator.machine.threads import Threads
from app.simulator.numerics.arrays import Array, spread
from app.simulator.ptx.operands import Integer

_ADDRESS_ARITHMETIC = ("add", "mad", "mul", "shl", "cvt", "cvta")
_LARGEST_FACTOR = 1 << 24
"""A larger one, unless it is a power of two, may have wrapped when the compiler merged the kernel's product into it."""


class Scaling(NamedTuple):
    register: int
    factor: int
    """The index is the register times this."""
    limit: int
    """The smallest index whose address cannot be trusted."""

    def wild_indices(self, values: Array) -> Array:
        """From the register's values. It has 0 for each of the others."""
        indices = values.view(f"i{values.itemsize}") * self.factor
        wild: Array = indices * ((indices >= self.limit) | (indices <= -self.limit))
        return wild


def scaling_of(instruction: Instruction) -> Scaling | None:
    statement = instruction.statement
    size = statement.item_bytes
    if not size or not instruction.traits.reads:
        return None
    register = instruction.traits.reads[0]
    form, _, type_name = statement.mnemonic.rpartition(".")
    if form == "cvt.u32" and type_name in ("u64", "s64"):
        return Scaling(register, 1, 2**31)
    if form not in ("mad.lo", "mul.lo", "shl") or not isinstance(constant := statement.operands[2], Integer):
        return None
    number = constant.value
    factor, rest = divmod(1 << number if form == "shl" else number, size)
    reach = 2 ** (REGION_SHIFT - 1) if type_name.endswith("64") else 2**31
    limit = reach // size
    is_the_kernels = factor <= _LARGEST_FACTOR or (factor.bit_count() == 1 and factor < limit)
    return Scaling(register, factor, limit) if factor > 0 and not rest and is_the_kernels else None


class WrappedIndices(Observer):
    def __init__(self) -> None:
        self._wild: dict[Instruction, Array] = {}
        """For a scaling that has met any, each thread's latest index if that was wild, and else 0."""

    def batch_started(self, threads: Threads) -> None:
        self._wild.clear()

    def instrument(self, code: Code) -> Code:
        instructions = code.instructions
        definitions = Counter(register for each in instructions for register in each.traits.writes)
        sources: defaultdict[int, list[Instruction]] = defaultdict(list)
        checked = {}
        for each in instructions:
            traits = each.traits
            if used := [source for register in traits.addresses for source in sources[register]]:
                checked[each] = each.wrapped(partial(self._accessing, each, used))
            if each.opcode not in _ADDRESS_ARITHMETIC or not traits.writes or definitions[traits.writes[0]] > 1:
                continue
            found = dict.fromkeys(source for register in traits.reads for source in sources[register])
            if scaling := scaling_of(each):
                checked[each] = each.wrapped(partial(self._scaling, each, scaling))
                found[each] = None
            sources[traits.writes[0]] = list(found)
        sections = [
            replace(section, instructions=[checked.get(each, each) for each in section.instructions])
            for section in code.sections
        ]
        return replace(code, sections=sections)

    def _scaling(self, instruction: Instruction, scaling: Scaling, step: Step) -> Step:
        register, factor, limit = scaling

        def noting(group: Group) -> None:
            values = group[register]
            is_tame = np.maximum.reduce(values.view(f"u{values.itemsize}")) < limit // factor
            if not is_tame or instruction in self._wild:
                wild = self._wild.setdefault(instruction, np.zeros(group.batch.threads.count, np.int64))
                wild[group.lanes] = scaling.wild_indices(values)
            step(group)

        return noting

    def _accessing(self, access: Instruction, scalings: list[Instruction], step: Step) -> Step:
        def accessing(group: Group) -> None:
            for scaling in scalings if self._wild else ():
                if scaling in self._wild and (indices := self._wild[scaling][group.lanes]).any():
                    raise FaultError(_finding(access, group, indices))
            step(group)

        return accessing


def _finding(instruction: Instruction, group: Group, indices: Array) -> Finding:
    positions = np.flatnonzero(indices)
    lane = group.lanes[positions[0]]
    index = int(indices[positions[0]])
    made = instruction.traits.access
    access = group.batch.threads.access(made.request.use.value if made else "access", lane, instruction.line)
    if made is None:
        message = f"The access by {who(access)} has the index {index}, which is far out of bounds. Guard the index."
        return Finding("out-of-bounds", message, (access,), None, index, len(positions))
    address = spread(made.address(group), len(group.lanes))[positions[0]]
    region = group.batch.memory.resolve_one(made.request, address, lane).region
    message = f"The {access.action} by {who(access)} has the index {index}, which is far out of bounds. Its address"
    message += f" wraps round into `{region.name}`. Guard the index."
    return Finding("out-of-bounds", message, (access,), region.name, index, len(positions))
