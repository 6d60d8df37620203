"""Inlines every call, and cuts the entry function into basic blocks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from app.simulator.ptx.literals import type_bytes
from app.simulator.ptx.operands import Arguments, Operand, Register, Symbol, Vector, describe
from app.simulator.ptx.syntax import Function, Label, Module, Scope, Statement, UnsupportedError, Variable
from cubekiln.core.diagnostics import quote

MAX_STATEMENTS = 2_000_000


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """One inlined copy of a function."""

    function: Function
    arguments: Mapping[Variable, Variable]
    """The caller's variable behind each parameter and result."""
    call_line: int
    """The kernel's own line, which stands for all of the callee; 0 in the entry function."""
    is_entry: bool = False

    def variable(self, scope: Scope, name: str) -> Variable | None:
        variable = scope.variable(name)
        return variable and self.arguments.get(variable, variable)


@dataclass(slots=True, eq=False)
class BasicBlock:
    statements: list[tuple[Statement, Frame]] = field(default_factory=list)
    selector: tuple[Statement, Frame] | None = None
    """The statement that chooses a successor: by its guard (false, then true), or else by its first operand."""
    successors: list["BasicBlock"] = field(default_factory=list)
    """Empty for the one block in which threads exit."""
    issued: list[int] = field(default_factory=list)
    """The line of each instruction and branch. A guarded one counts where its guard is tested."""


def link(module: Module, entry: Function) -> BasicBlock:
    """The entry's first block. Only branches are left with a guard."""
    return _Linker(module).link(entry)


class _Linker:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.block = BasicBlock()
        self.exit = BasicBlock()
        self.labelled: dict[tuple[Frame, Scope, str], BasicBlock] = {}
        self.calls: list[tuple[Frame, Iterator[Statement | Label], BasicBlock]] = []
        """Each open call, what is left of its body, and where it returns to."""

    def link(self, entry: Function) -> BasicBlock:
        first = self.block
        self.calls.append((Frame(entry, {}, 0, is_entry=True), iter(entry.body), self.exit))
        for _ in range(MAX_STATEMENTS):
            if not self.calls:
                return first
            frame, body, after = self.calls[-1]
            item = next(body, None)
            if item is None:
                self._fall_into(self.calls.pop()[2])
            elif isinstance(item, Label):
                self._fall_into(self._target(item.name, item.scope, frame))
            else:
                try:
                    self._add(item, frame, after)
                except UnsupportedError as error:
                    raise UnsupportedError(str(error), item.text_line) from None
        raise UnsupportedError(f"more than {MAX_STATEMENTS:,} instructions")

    def _fall_into(self, block: BasicBlock) -> None:
        self.block.successors = [block]
        self.block = block

    def _target(self, name: str, scope: Scope, frame: Frame) -> BasicBlock:
        for owner in scope.chain():
            if name in owner.labels:
                return self.labelled.setdefault((frame, owner, name), BasicBlock())
        raise UnsupportedError(f"a branch to {quote(name)}")

    def _add(self, statement: Statement, frame: Frame, after_return: BasicBlock) -> None:
        opcode = statement.mnemonic.removesuffix(".uni")
        if statement.note is None:
            self.block.issued.append(frame.call_line or statement.line)
        if opcode in ("bra", "ret", "exit"):
            target = self.exit if opcode == "exit" else after_return
            if opcode == "bra":
                target = self._target(_label(statement, 1), statement.scope, frame)
            following = BasicBlock()
            self.block.selector = (statement, frame) if statement.guard else None
            self.block.successors = [following, target] if statement.guard else [target]
            self.block = following
            return
        skip = None
        if statement.guard:
            skip, guarded = BasicBlock(), BasicBlock()
            self.block.selector, self.block.successors = (statement, frame), [skip, guarded]
            self.block, statement = guarded, statement._replace(guard=None)
        if opcode == "call" and self._inline(statement, frame, skip or BasicBlock()):
            return
        if opcode == "brx.idx":
            self._switch(statement, frame)
        else:
            self.block.statements.append((statement, frame))
        if skip:
            self._fall_into(skip)

    def _switch(self, statement: Statement, frame: Frame) -> None:
        name = _label(statement, 2)
        tables = [scope.branch_tables[name] for scope in statement.scope.chain() if name in scope.branch_tables]
        if not tables:
            raise UnsupportedError(f"a branch through {quote(name)}, which is no list of targets")
        self.block.selector = (statement, frame)
        self.block.successors = [self._target(label, statement.scope, frame) for label in tables[0]]
        self.block = BasicBlock()

    def _inline(self, call: Statement, frame: Frame, after: BasicBlock) -> bool:
        """False for a function with no body, such as `vprintf`, which is an instruction to the simulator."""
        name = callee_of(call)
        if not (callee := self.module.functions.get(name)):
            return False
        if any(open_frame.function is callee for open_frame, _, _ in self.calls):
            raise UnsupportedError(f"recursion, as in the function {quote(name)}")
        actuals = [item for operand in call.operands if isinstance(operand, Arguments) for item in operand.items]
        if len(actuals) != len(callee.formals):
            raise UnsupportedError(f"a call of {quote(name)} with {len(actuals)} arguments and results")
        results = len(call.operands[0].items) if isinstance(call.operands[0], Arguments) else 0
        variables = {}
        returned = BasicBlock()
        for position, (formal, actual) in enumerate(zip(callee.formals, actuals, strict=True)):
            if isinstance(formal, Variable):
                variables[formal] = _passed_variable(actual, call, frame)
            elif position < results:
                returned.statements.append((_move(call, formal, actual, formal), frame))
            else:
                self.block.statements.append((_move(call, formal, formal, actual), frame))
        inlined = Frame(callee, variables, frame.call_line or call.line)
        if returned.statements:
            self.calls.append((frame, iter(()), after))  # Once the results are moved, it falls into what follows.
        self.calls.append((inlined, iter(callee.body), returned if returned.statements else after))
        return True


def callee_of(call: Statement) -> str:
    callee = next((operand for operand in call.operands if not isinstance(operand, Arguments)), None)
    if not isinstance(callee, Symbol):
        raise UnsupportedError("indirect calls, through a function pointer or of a virtual function")
    return callee.name


def _label(branch: Statement, operands: int) -> str:
    """Its last operand."""
    if len(branch.operands) != operands or not isinstance(label := branch.operands[-1], Symbol):
        raise UnsupportedError(f"these operands of {quote(branch.mnemonic)}")
    return label.name


def _passed_variable(actual: Operand, call: Statement, frame: Frame) -> Variable:
    if not isinstance(actual, Symbol) or not (variable := frame.variable(call.scope, actual.name)):
        raise UnsupportedError(f"{quote(describe(actual))} in place of a `.param` variable")
    return variable


def _move(call: Statement, formal: Register | Vector, destination: Operand, source: Operand) -> Statement:
    """For a parameter or a result that is a register."""
    if not isinstance(formal, Register):
        raise UnsupportedError("a function that takes a vector in registers")
    type_name = "pred" if formal.type == "pred" else f"b{8 * type_bytes(formal.type)}"
    return call._replace(mnemonic=f"mov.{type_name}", operands=[destination, source])
