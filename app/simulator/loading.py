"""From a kernel's PTX to its decoded instructions."""

from collections.abc import Mapping

from app.simulator.instructions import decode
from app.simulator.instructions.decoded import Branch, Code, Instruction, Section
from app.simulator.instructions.decoding import Decoder, Registers
from app.simulator.machine.layout import VariableLayout
from app.simulator.ptx.flow import order_blocks
from app.simulator.ptx.linker import BasicBlock, Frame, link
from app.simulator.ptx.notes import SourceTable, apply_table, number_sites, site_of
from app.simulator.ptx.parser import parse
from app.simulator.ptx.syntax import Statement, UnsupportedError
from cubekiln.core.diagnostics import Diagnostic, KernelError, quote
from cubekiln.core.manifest import Manifest
from ir.cuda.abi import local_symbol
from ir.cuda.ptx.table import LineTable, LocalArray


def load(ptx: str, manifest: Manifest, table: LineTable | SourceTable | None = None) -> Code:
    """Raises `KernelError` for any PTX that the simulator does not know."""
    try:
        module = parse(ptx, own_lines=table is not None)
        if not (entry := module.functions.get(manifest.entry)):
            raise UnsupportedError(f"PTX with no function {quote(manifest.entry)}")
        if len(entry.parameters) != len(manifest.parameters):
            raise UnsupportedError(f"the way in which {quote(manifest.entry)} declares its parameters")
        arrays: Mapping[str, LocalArray] = {}
        if isinstance(table, SourceTable):
            number_sites(module, table)
            arrays = table.arrays
        elif table:
            apply_table(module, entry, table)
            arrays = {local_symbol(number): array for number, array in table.local_arrays.items()}
        loader = _Loader(VariableLayout(module, entry, manifest, arrays), table)
        return loader.load(order_blocks(link(module, entry)))
    except UnsupportedError as error:
        where = f", at line {error.text_line} of the PTX" if error.text_line else ""
        message = f"The simulator does not support {error}{where}. Run this kernel on a GPU, or avoid that feature."
        line = (error.text_line or None) if isinstance(table, SourceTable) else None
        raise KernelError([Diagnostic("unsupported-ptx", "error", message, "", line)]) from None


class _Loader:
    def __init__(self, layout: VariableLayout, table: LineTable | SourceTable | None) -> None:
        self.layout = layout
        self.has_table = isinstance(table, LineTable)
        self.has_cuda_lines = table is None
        self.asm_sites = set(map(site_of, table.asms if isinstance(table, LineTable) else ()))
        self.registers = Registers()

    def load(self, ordered: list[BasicBlock]) -> Code:
        places = {basic: place for place, basic in enumerate(ordered)}
        sections = [
            Section(
                [self._instruction(statement, frame) for statement, frame in basic.statements],
                self._branch(*basic.selector) if basic.selector else None,
                [places[successor] for successor in basic.successors],
                basic.issued,
            )
            for basic in ordered
        ]
        self.layout.evaluate_initialisers()
        return Code(sections, self.registers.types, self.layout, self.has_table)

    def _instruction(self, statement: Statement, frame: Frame) -> Instruction:
        ins = Decoder(statement, frame, self.registers, self.layout)
        try:
            decoded = decode(ins)
            if ins.modifiers:
                raise UnsupportedError(f"the modifier {quote('.' + ins.modifiers[0])}")
        except UnsupportedError as error:
            where = f" (line {ins.line} of the CUDA source)" if ins.line and self.has_cuda_lines else ""
            raise UnsupportedError(f"{error} in {quote(statement.mnemonic)}{where}", statement.text_line) from None
        parts = (decoded,) if callable(decoded) else tuple(decoded)
        return Instruction(statement, ins.opcode, ins.line, parts, ins.traits, self._is_pasted(statement, frame))

    def _is_pasted(self, statement: Statement, frame: Frame) -> bool:
        """The entry's own statements are in the scope just inside the module's. NVRTC pastes with no braces."""
        outer = statement.scope.parent
        is_in_braces = outer is not None and outer.parent is not None
        return bool(frame.call_line) or (self.has_table and is_in_braces and statement.line not in self.asm_sites)

    def _branch(self, statement: Statement, frame: Frame) -> Branch:
        ins = Decoder(statement, frame, self.registers, self.layout)
        try:
            selector = ins.source(statement.guard, "pred") if statement.guard else ins.source(ins.operands[0], "u32")
        except UnsupportedError as error:
            raise UnsupportedError(str(error), statement.text_line) from None
        is_predication = ins.opcode not in ("bra", "brx", "ret", "exit")
        return Branch(selector, ins.traits.reads, ins.line, self._is_pasted(statement, frame), is_predication)
