"""CUDA source to PTX, by NVRTC. It needs no driver and no toolkit.

NVRTC has an assembler inside, but it is as old as the NVRTC that the user's PyTorch pins. So it is never used.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from cuda.bindings import nvrtc

from app.toolchain.identity import NVRTC_WHEEL, require_wheel
from cubekiln.core.targets import DEFAULT_TARGET, TARGETS, Target
from ir.cuda.ptx.program import PTX_VERSION, SOURCE_NAME
from ir.options import Options

_WARM_UP = 'extern "C" __global__ void warm_up(float* x) { *x = sqrtf(*x); }'
_VERSION_LINE = re.compile(r"^\.version .*", re.MULTILINE)


class Program(NamedTuple):
    name: str
    text: bytes
    headers: Mapping[str, bytes]
    instance: str | None = None
    """A template's instance to make, such as `scale<float>`."""


class Compiled(NamedTuple):
    ptx: str
    log: str
    symbol: str | None
    """That of the program's `instance`."""


class NvrtcError(Exception):
    """NVRTC rejected the source."""

    def __init__(self, log: str) -> None:
        super().__init__(log)
        self.log = log

    def complaints(self) -> list[tuple[int | None, str]]:
        """Each error with its line in the CUDA source."""
        found = re.findall(rf"{SOURCE_NAME}\((\d+)\): error.*?: (.*)", self.log)
        return [(int(line), text) for line, text in found] or [(None, self.log.strip())]


@cache
def load() -> None:
    """NVRTC opens a library of its own the first time that it compiles."""
    cuda_to_ptx(_WARM_UP, TARGETS[DEFAULT_TARGET], Options())


def cuda_to_ptx(source: str, target: Target, options: Options) -> str:
    """For the CUDA that we print."""
    return compile_program(Program(SOURCE_NAME, source.encode(), {}), _flags_for_ours(target, options)).ptx


def compile_program(program: Program, flags: list[str]) -> Compiled:
    """Nothing is assembled, so inline PTX is passed through unread.

    NVRTC stamps its own version on the PTX, and an older assembler or driver refuses the stamp alone. Ours replaces
    it. An instruction that does need a later version is still refused, and by name.
    """
    require_wheel(NVRTC_WHEEL, tuple(_call(nvrtc.nvrtcVersion)))
    names, texts = [name.encode() for name in program.headers], list(program.headers.values())
    (handle,) = _call(nvrtc.nvrtcCreateProgram, program.text, program.name.encode(), len(names), texts, names)
    try:
        if program.instance:
            _call(nvrtc.nvrtcAddNameExpression, handle, program.instance.encode())
        (status,) = nvrtc.nvrtcCompileProgram(handle, len(flags), [flag.encode() for flag in flags])
        log = _fetch(handle, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        _check(status, log)
        ptx = _fetch(handle, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        symbol = program.instance and _call(nvrtc.nvrtcGetLoweredName, handle, program.instance.encode())[0].decode()
    finally:
        nvrtc.nvrtcDestroyProgram(handle)
    return Compiled(_VERSION_LINE.sub(f".version {PTX_VERSION}", ptx, count=1), log, symbol)


def flags_for_users(target: Target, options: Options) -> list[str]:
    """Line info changes no instruction, and is the only way back to the user's lines."""
    return [*_flags(target, replace(options, line_info=True)), "--std=c++17", "--device-int128", "-default-device"]


def _flags_for_ours(target: Target, options: Options) -> list[str]:
    return [
        *_flags(target, options),
        "-minimal",
        "--builtin-move-forward=false",
        "--builtin-initializer-list=false",
        "-D__NV_TARGET_H",  # The guard of a large part of NVRTC's built-in header that we never use.
        "--disable-warnings",
    ]


def _flags(target: Target, options: Options) -> list[str]:
    return [
        f"-arch={target.nvrtc_arch.replace('sm_', 'compute_')}",
        "--no-cache",  # NVRTC's own cache would load the driver, and open files.
        "--no-source-include",
        *(["--use_fast_math"] if options.fast_math else []),
        *(["-lineinfo"] if options.line_info else []),
        f"--fmad={'true' if options.fma else 'false'}",
    ]


def _check(status: Any, log: str = "") -> None:
    if status == nvrtc.nvrtcResult.NVRTC_ERROR_OUT_OF_MEMORY:
        raise MemoryError(log)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise NvrtcError(log or status.name)


def _call(function: Callable[..., Any], *arguments: object) -> list[Any]:
    status, *results = function(*arguments)
    _check(status)
    return list(results)


def _fetch(program: object, get_size: Callable[..., Any], get_data: Callable[..., Any]) -> str:
    (size,) = _call(get_size, program)
    data = bytearray(size)
    _call(get_data, program, data)
    return data.rstrip(b"\0").decode(errors="replace")
