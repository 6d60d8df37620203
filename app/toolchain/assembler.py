"""PTX to a cubin, by nvJitLink. It needs no driver and no toolkit."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cuda.bindings import nvjitlink

from app.toolchain.identity import ASSEMBLER_WHEEL, require_wheel
from app.toolchain.resources import resources_in
from cubekiln.core.targets import Target
from cubekiln.wire.compiles import Resources
from ir.options import Options

_WARNING = re.compile(r"^[^:\n]*?(?:warning *: |info *: (?=\(C\d+\)|Advisory|Potential))(?P<text>.*)", re.MULTILINE)
"""The assembler files some as `info`, beside its statistics: those that say that it ignored or slowed something."""
_LINE = re.compile(r"\bline (\d+)")


@dataclass(frozen=True, slots=True)
class Assembled:
    cubin: bytes
    resources: Resources
    warnings: list[tuple[int | None, str]]
    """Each with its line in the PTX, if it names one."""


class AssemblerError(Exception):
    def __init__(self, log: str) -> None:
        super().__init__(log)
        self.log = log

    def complaints(self) -> list[tuple[int | None, str]]:
        """Each error with its line in the PTX. Those of the linker have none."""
        found = re.findall(r", line (\d+); (?:error|fatal) *: (.*)", self.log)
        return [(int(line), text) for line, text in found] or [(None, self.log.strip())]


def load() -> None:
    require_wheel(ASSEMBLER_WHEEL, nvjitlink.version())


def newest_isa() -> tuple[int, int]:
    """CUDA 13.n brought PTX 9.n."""
    major, minor = nvjitlink.version()
    return major - 4, minor


def assemble(ptx: str, target: Target, options: Options) -> Assembled:
    """No flag bounds the registers: a driver that is given the same PTX has none."""
    flags = [f"-arch={target.nvrtc_arch}", "-no-cache", "-verbose"]
    if not options.fma:
        flags.append("-Xptxas=--fmad=false")  # It would contract the user's inline PTX.
    if options.line_info:
        flags.append("-lineinfo")
    source, linker = ptx.encode(), nvjitlink.create(len(flags), flags)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "k.ptx")
        nvjitlink.complete(linker)
        log = _text(_fetch(linker, nvjitlink.get_info_log_size, nvjitlink.get_info_log))
        cubin = _fetch(linker, nvjitlink.get_linked_cubin_size, nvjitlink.get_linked_cubin)
        return Assembled(cubin, resources_in(log), _warnings_in(log))
    except nvjitlink.nvJitLinkError as fault:
        log = _text(_fetch(linker, nvjitlink.get_error_log_size, nvjitlink.get_error_log))
        raise AssemblerError(log or str(fault)) from None
    finally:
        nvjitlink.destroy(linker)


def _warnings_in(log: str) -> list[tuple[int | None, str]]:
    warnings = []
    for warning in _WARNING.finditer(log):
        line = _LINE.search(warning[0])
        warnings.append((int(line[1]) if line else None, warning["text"]))
    return warnings


def _fetch(linker: int, get_size: Callable[[int], int], get_data: Callable[..., Any]) -> bytes:
    data = bytearray(get_size(linker))
    if data:
        get_data(linker, data)
    return bytes(data)


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")
