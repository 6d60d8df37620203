"""Where everything lives in the simulated address space.

The top 24 bits of an address name a region, and each region starts in the middle of its range. So even an address far
out of bounds, on either side, still says which buffer it was made from. Shared and local arrays do the
same within 32 bits.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from app.simulator.machine.cluster_addresses import RANK_BITS, RANK_SHIFT
from app.simulator.ptx.literals import constant_bits, type_bytes
from app.simulator.ptx.operands import Constant, Symbol
from app.simulator.ptx.syntax import Function, Module, Statement, UnsupportedError, Variable
from cubekiln.core.diagnostics import quote
from cubekiln.core.manifest import Manifest
from ir.cuda.ptx.table import LocalArray
from ir.formats.foreign.declarations import TILE_SCRATCH

REGION_SHIFT = 40
PARAMETERS, LOCAL, SHARED, METADATA, FIRST_BUFFER = range(1, 6)
MORE_THAN_SHARED = 2**20
"""More bytes than any cube has, so that a longer access is out of bounds within this many."""
_WINDOW_STAGGER = 0x41C00
"""Keeps a round wild index from landing inside the next array. A multiple of 1,024, which is what swizzles can see."""
_STAGGER_FOR_DESCRIPTORS = 0x140000
"""A descriptor keeps 18 bits of an address, which must be its offset in shared memory."""
_NARROWEST_SHARED_WINDOW = 20
"""In bits. A quarter of it holds all that a descriptor can reach."""
_GRID_WORKSPACE = Variable("the grid's barrier", "global", "u32", size=8, alignment=8)
RESERVED_SHARED = Variable(TILE_SCRATCH, "shared", "b8", size=288, alignment=16)
"""Since sm_80 the driver reserves it."""


def region_base(region: int) -> int:
    return (2 * region + 1) << (REGION_SHIFT - 1)


def round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


@dataclass(frozen=True, slots=True)
class Window:
    """A shared or local array."""

    name: str
    """Empty for local memory that stands for no single array."""
    address: int
    """Of the array's first byte."""
    offset: int
    """Of that byte in the cube's shared memory, or the unit's local memory."""
    size: int
    item_bytes: int


class VariableLayout:
    """The addresses of one kernel's variables."""

    def __init__(self, module: Module, entry: Function, manifest: Manifest, arrays: Mapping[str, LocalArray]) -> None:
        """`arrays` has the author's names for variables, by their symbols."""
        self.manifest = manifest
        self.cluster_size = math.prod(manifest.cluster_dim)
        self.parameters = entry.parameters
        self.parameter_bytes = 0
        self.local_bytes = 0
        self.shared_bytes = manifest.shared_bytes
        self.windows: dict[str, list[Window]] = {"shared": [], "local": []}
        self.constants: list[Variable] = []
        """The module's own global and constant variables. Their regions follow the buffers'."""
        self.initial_bytes: dict[Variable, bytes] = {}
        """Of each of those, as far as its initialiser goes."""
        self._module = module
        self._places: dict[Variable, tuple[str, int]] = {}
        self._arrays = arrays
        self._dynamic_start: int | None = None
        self._stagger = _STAGGER_FOR_DESCRIPTORS if _has_wgmma(module) else _WINDOW_STAGGER
        counts = _count_variables(module)
        self.window_shifts = {
            "shared": _shared_window_shift(counts["shared"] + 1, self.cluster_size),
            "local": 32 - (counts["local"] + 2).bit_length(),
        }
        for parameter in entry.parameters:
            offset = round_up(self.parameter_bytes, parameter.alignment)
            self._places[parameter], self.parameter_bytes = ("param", offset), offset + parameter.size

    def place(self, variable: Variable) -> tuple[str, int]:
        """The variable's state space and its address there. A call's parameters live in local memory."""
        if variable not in self._places:
            self._places[variable] = self._allocate(variable)
        return self._places[variable]

    def grid_workspace(self) -> int:
        """The address of what the driver gives a cooperative launch, and else null."""
        return self.place(_GRID_WORKSPACE)[1] if self.manifest.cooperative else 0

    def evaluate_initialisers(self) -> None:
        """Once the code has placed its variables. An initialiser may place more."""
        for variable in self.constants:
            size = type_bytes(variable.type)
            words = {value: self._initial_bits(value, variable.type) for value in dict.fromkeys(variable.initialiser)}
            self.initial_bytes[variable] = b"".join(
                words[each].to_bytes(size, "little") for each in variable.initialiser
            )

    def _initial_bits(self, value: Constant | Symbol, type_name: str) -> int:
        if not isinstance(value, Symbol):
            return constant_bits(value, type_name)
        variable = self._module.scope.variables.get(value.name)
        if variable is None or variable.space not in ("global", "const"):
            raise self.no_address(value.name)
        address = (self.place(variable)[1] + value.offset) % 2**64
        if value.byte is not None:
            return address >> 8 * value.byte & 0xFF
        if type_bytes(type_name) < 8:
            raise UnsupportedError(f"a short pointer to {quote(value.name)}")
        return address

    def no_address(self, name: str) -> UnsupportedError:
        if name in self._module.functions:
            return UnsupportedError(f"indirect calls, for which the address of {quote(name)} is taken")
        return UnsupportedError(f"the undeclared name {quote(name)}")

    def array(self, variable: Variable, item_bytes: int = 1) -> LocalArray:
        return self._arrays.get(variable.name, LocalArray(variable.name, item_bytes))

    def _allocate(self, variable: Variable) -> tuple[str, int]:
        if variable.space == "shared":
            return "shared", self._open_shared(variable)
        if variable.space in ("local", "param"):
            return "local", self._open_local(variable)
        if variable.is_extern:
            raise UnsupportedError(f"the external variable {quote(variable.name)}")
        self.constants.append(variable)
        return "global", region_base(FIRST_BUFFER + len(self.manifest.bindings) + len(self.constants) - 1)

    def _window_start(self, space: str, number: int) -> int:
        width = 1 << self.window_shifts[space]
        return number * width + width // 4 + number * self._stagger % (width // 4)

    def _open_shared(self, variable: Variable) -> int:
        windows = self.windows["shared"]
        start = self._window_start("shared", len(windows) + 1)
        named = self.array(variable)
        if not variable.is_extern:
            offset = round_up(self.shared_bytes, variable.alignment)
            self.shared_bytes = offset + variable.size
            windows.append(Window(named.name, start + offset, offset, variable.size, named.item_bytes))
            return start + offset
        array = next((array for array in self.manifest.shared_arrays if array.symbol == variable.name), None)
        if array is not None:
            windows.append(Window(array.name, start + array.offset, array.offset, array.bytes, array.item_bytes))
            return start
        if self._dynamic_start is None:  # Every other `extern` name stands for the same array.
            self._dynamic_start = start
            windows.append(Window(named.name, start, 0, self.manifest.shared_bytes, named.item_bytes))
        return self._dynamic_start

    def _open_local(self, variable: Variable) -> int:
        """The first window is for the parameters of all calls, since there may be thousands."""
        offset = round_up(self.local_bytes, variable.alignment)
        self.local_bytes = offset + variable.size
        windows = self.windows["local"]
        windows[:1] = [Window("", self._window_start("local", 1), 0, self.local_bytes, 1)]
        if variable.space == "param":
            return windows[0].address + offset
        address = self._window_start("local", len(windows) + 1) + offset
        array = self._arrays.get(variable.name, LocalArray("", 1))
        windows.append(Window(array.name, address, offset, variable.size, array.item_bytes))
        return address


def _shared_window_shift(arrays: int, cluster_size: int) -> int:
    if cluster_size == 1:
        return 32 - arrays.bit_length()
    shift = min(32 - RANK_BITS - arrays.bit_length(), RANK_SHIFT)
    if shift < _NARROWEST_SHARED_WINDOW:
        raise UnsupportedError(f"{arrays - 1} shared arrays in a launch with clusters")
    return shift


def _has_wgmma(module: Module) -> bool:
    items = (item for function in module.functions.values() for item in function.body)
    return any(isinstance(item, Statement) and item.mnemonic.startswith("wgmma.") for item in items)


def _count_variables(module: Module) -> Counter[str]:
    """By state space."""
    bodies = (function.body for function in module.functions.values())
    innermost = {item.scope for body in bodies for item in body if isinstance(item, Statement)}
    scopes = {scope for inner in innermost for scope in inner.chain()}
    return Counter(variable.space for scope in scopes for variable in scope.variables.values())
