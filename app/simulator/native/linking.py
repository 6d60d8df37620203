"""Puts a translation's operations in memory, with the addresses of their routines."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from app.simulator.native.scheduler import main_routine
from app.simulator.native.state import OPERATION_HEADER_BYTES, Block
from app.simulator.native.tracing.listing import WORD
from app.simulator.native.translation import Translation
from app.simulator.numerics.arrays import Array

if TYPE_CHECKING:
    from app.simulator.native.library import Library


@dataclass(frozen=True, slots=True)
class Executable:
    """No launch changes it."""

    translation: Translation
    words: Array
    blocks: Array
    main: Callable[[int], int]


def link(translation: Translation, library: "Library") -> Executable:
    words: list[int] = []
    blocks = np.zeros(len(translation.blocks), Block.dtype())
    for block, record in zip(translation.blocks, blocks, strict=True):
        record["operations"] = len(words) * WORD.itemsize
        record["steps"] = block.cost
        record["issued"] = block.issued
        record["resume_at"] = min([block.rank + 1, *block.successors])
        operations = translation.operations[block.rank]
        for operation, operands in zip(operations, translation.frame.operands[block.rank], strict=True):
            size = OPERATION_HEADER_BYTES + len(operands) * WORD.itemsize
            words += [library.address(operation.routine), size, *operands]
        words.append(0)
    program = np.array(words, WORD)
    blocks["operations"] += program.ctypes.data
    return Executable(translation, program, blocks, library.function(main_routine(), 1))
