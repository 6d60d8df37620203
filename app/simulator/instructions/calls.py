"""The functions that the driver supplies, `printf` and `assert`, and what else stops a unit."""

import re
from types import MappingProxyType
from typing import Any

import numpy as np

from app.runtime.results import Finding
from app.simulator.instructions.decoding import Decoder
from app.simulator.machine.blocks import Step
from app.simulator.machine.faults import FaultError, who
from app.simulator.machine.group import Group
from app.simulator.machine.layout import round_up
from app.simulator.machine.regions import Request, Use
from app.simulator.numerics.arrays import Array
from app.simulator.ptx.operands import Arguments, Symbol, describe
from app.simulator.ptx.syntax import UnsupportedError
from cubekiln.core.diagnostics import quote

_CONVERSION = re.compile(rb"%([-+ #0]*)(\*|\d{0,4})(?:\.(\*|\d{0,4}))?(hh|h|ll|l|z|j|t|L)?([diouxXcspfFeEgGaA%])")
_INTEGER_BITS = MappingProxyType({b"hh": 8, b"h": 16, None: 32})
_MAX_WIDTH = 9999
_ARGUMENTS = MappingProxyType({"vprintf": 2, "__assertfail": 5})


class _Caller:
    """One thread's view of memory."""

    def __init__(self, group: Group, position: int, line: int) -> None:
        self.memory = group.batch.memory
        self.lanes = group.lanes[position : position + 1]
        self.line = line
        self.cursor = 0

    def value(self, address: int, dtype: str, space: str = "generic") -> Any:
        request = Request(space, np.dtype(dtype).itemsize, self.line, Use.READ)
        pieces = self.memory.resolve(request, np.array([address]), self.lanes)
        return self.memory.load(pieces, np.dtype(dtype)).item()

    def string(self, address: int) -> bytes:
        touch = self.memory.resolve_one(Request("generic", 1, self.line, Use.READ), address, self.lanes[0])
        rest: Array = touch.region.storage.data[touch.slots[0] :][: touch.region.size]
        return rest.tobytes().partition(b"\0")[0]

    def next_argument(self, dtype: str) -> Any:
        size = np.dtype(dtype).itemsize
        self.cursor = round_up(self.cursor, size) + size
        return self.value(self.cursor - size, dtype)

    def format(self, template: int, arguments: int) -> bytes:
        self.cursor = arguments
        return _CONVERSION.sub(self._convert, self.string(template))

    def _convert(self, match: re.Match[bytes]) -> bytes:
        flags, width, precision, length, kind = match.groups()
        if kind == b"%":
            return kind
        if width == b"*":
            width = b"%d" % max(-_MAX_WIDTH, min(self.next_argument("i4"), _MAX_WIDTH))
        if precision == b"*":
            precision = b"%d" % min(given, _MAX_WIDTH) if (given := self.next_argument("i4")) >= 0 else None
        spec = b"%" + flags + width + (b"" if precision is None else b"." + precision)
        if kind in b"aA":
            text = re.sub(r"\.?0*p", "p", self.next_argument("f8").hex()).encode()
            return (b"%" + flags + width + b"s") % (text.upper() if kind == b"A" else text)
        if kind in b"fFeEgG":
            return bytes((spec + kind) % self.next_argument("f8"))
        if kind == b"s":
            return bytes((spec + kind) % (self.string(at) if (at := self.next_argument("i8")) else b"(null)"))
        if kind == b"p":
            return bytes((b"%#" + spec[1:] + b"x") % self.next_argument("u8"))
        bits = 8 if kind == b"c" else _INTEGER_BITS.get(length, 64)
        number = self.next_argument("u8" if bits == 64 else "u4") % 2**bits
        if kind in b"di" and number >= 2 ** (bits - 1):
            number -= 2**bits
        return bytes((spec + kind) % number).replace(b"0o", b"0")


def _call(ins: Decoder) -> Step:
    ins.flag("uni")
    callee, arguments = ins.expect(2, 3)[-2:]
    name = describe(callee)
    if not isinstance(arguments, Arguments) or len(arguments.items) != _ARGUMENTS.get(name):
        raise UnsupportedError(f"a call of {quote(name)}")
    slots = [ins.symbol(argument)[1] for argument in arguments.items if isinstance(argument, Symbol)]
    if len(slots) != len(arguments.items):
        raise UnsupportedError(f"a call of {quote(name)} that does not pass `.param` variables")
    line = ins.line
    ins.traits.is_visible = True

    def print_each(group: Group) -> None:
        stdout = group.batch.run.stdout
        for position in range(len(group.lanes)):
            group.batch.meter.count(8)
            caller = _Caller(group, position, line)
            stdout.print(caller.format(*(caller.value(slot, "i8", "local") for slot in slots)))
            if stdout.truncated:
                return

    def fail(group: Group) -> None:
        caller = _Caller(group, 0, line)
        condition = caller.string(caller.value(slots[0], "i8", "local")).decode(errors="replace")
        raise _trap(group, line, f"failed the assertion {quote(condition)}")

    return print_each if name == "vprintf" else fail


def _trap(group: Group, line: int, what: str) -> FaultError:
    access = group.batch.threads.access("trap", group.lanes[0], line)
    return FaultError(Finding("trap", f"The kernel stopped: {who(access)} {what}.", (access,), count=len(group.lanes)))


def _stop(ins: Decoder) -> Step:
    line = ins.line

    def step(group: Group) -> None:
        raise _trap(group, line, "reached a trap")

    return step


DECODERS = MappingProxyType({"call": _call, "trap": _stop, "brkpt": _stop})
