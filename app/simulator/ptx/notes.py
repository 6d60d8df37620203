"""Puts what the compiler's line table says onto the statements, which then stand for ops and no longer for lines."""

from dataclasses import replace

from app.simulator.ptx.syntax import Function, Label, Module, Statement
from ir.cuda.abi import shared_symbol
from ir.cuda.ptx.table import LineTable

OVERRUN = "ck_overrun"
"""The mnemonic of a statement that stands for an access to an array in registers."""


def site_of(op: int | None) -> int:
    """Sites count from 1, since 0 is no site."""
    return 0 if op is None else op + 1


def op_at(site: int | None) -> int | None:
    return site - 1 if site else None


def apply_table(module: Module, entry: Function, table: LineTable) -> None:
    """The statements must have the numbers of their own lines."""
    entry.body = [item if isinstance(item, Label) else _noted(item, module, table) for item in entry.body]


def _noted(statement: Statement, module: Module, table: LineTable) -> Statement:
    line = statement.line
    statement = statement._replace(line=site_of(table.ops[line - 1]))
    if line in table.elements:
        return statement._replace(element_sites=tuple(map(site_of, table.elements[line])))
    if line in table.overruns:
        return statement._replace(mnemonic=statement.mnemonic.replace("mov", OVERRUN), overrun=table.overruns[line])
    if line in table.arrays:
        target, symbol = statement.operands
        block = module.scope.variables.get(str(symbol))
        if block and block.space == "shared":  # With a name for each array, an address shows its array.
            name = shared_symbol(table.arrays[line])
            module.scope.variables.setdefault(name, replace(block, name=name))
            return statement._replace(operands=[target, name])
    return statement
