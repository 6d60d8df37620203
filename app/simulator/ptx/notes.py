"""Puts what the compiler's line table says onto the statements, which then stand for ops and no longer for lines.

The compiler marks some places with an instruction that does nothing. Those get mnemonics of their own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from app.simulator.ptx.operands import Symbol, describe
from app.simulator.ptx.syntax import Function, Label, Module, Note, Statement
from ir.cuda.abi import shared_symbol
from ir.cuda.ptx.table import LineTable, LocalArray

OVERRUN = "ck_overrun"
"""An access to an array in registers, with its index."""
CAUGHT = "ck_caught"
"""An access that a checked index has dropped, with its index and the length."""
UNDEFINED = "ck_undefined"
"""Gives an item of an array in registers that nothing has written."""
DECLARED = "ck_declared"
"""An array in local memory starts anew, with its address."""


@dataclass(frozen=True, slots=True)
class SourceTable:
    """What is known of PTX that we did not print."""

    ops: Sequence[int | None]
    """The op of each line."""
    arrays: Mapping[str, LocalArray]
    """By symbol."""


def site_of(op: int | None) -> int:
    """Sites count from 1, since 0 is no site."""
    return 0 if op is None else op + 1


def op_at(site: int | None) -> int | None:
    return site - 1 if site else None


def apply_table(module: Module, entry: Function, table: LineTable) -> None:
    """The statements must have the numbers of their own lines."""
    entry.body = [item if isinstance(item, Label) else _noted(item, module, table) for item in entry.body]


def number_sites(module: Module, table: SourceTable) -> None:
    """The statements must have the numbers of their own lines."""
    for function in module.functions.values():
        function.body = [
            item if isinstance(item, Label) else item._replace(line=site_of(table.ops[item.line - 1]))
            for item in function.body
        ]


def _marker(statement: Statement, opcode: str, note: Note) -> Statement:
    return statement._replace(mnemonic=f"{opcode}.{statement.mnemonic.rpartition('.')[2]}", note=note)


def _noted(statement: Statement, module: Module, table: LineTable) -> Statement:
    line = statement.line
    op = table.ops[line - 1]
    statement = statement._replace(line=site_of(op))
    if op in table.item_bytes:
        statement = statement._replace(item_bytes=table.item_bytes[op])
    if op in table.broadcasts:
        statement = statement._replace(broadcast_lane=table.broadcasts[op])
    if line in table.elements:
        return statement._replace(element_sites=tuple(map(site_of, table.elements[line])))
    if line in table.overruns:
        return _marker(statement, OVERRUN, table.overruns[line])
    if line in table.caught:
        return _marker(statement, CAUGHT, table.caught[line])
    for opcode, declarations in ((UNDEFINED, table.undefined), (DECLARED, table.declared)):
        if line in declarations:
            declaration = declarations[line]
            return _marker(statement._replace(line=site_of(declaration)), opcode, table.local_arrays[declaration])
    if line in table.arrays:
        target, symbol = statement.operands
        block = module.scope.variables.get(describe(symbol))
        if block and block.space == "shared":  # With a name for each array, an address shows its array.
            name = shared_symbol(table.arrays[line])
            module.scope.variables.setdefault(name, replace(block, name=name))
            return statement._replace(operands=[target, Symbol(name)])
    return statement
