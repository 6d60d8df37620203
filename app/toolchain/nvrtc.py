"""CUDA source to PTX and a cubin, in one NVRTC call. It needs no driver and no toolkit."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from cuda.bindings import nvrtc

from app.toolchain.identity import NVRTC_WHEEL, require_wheel
from app.toolchain.resources import Resources, resources_in
from ir.cuda.ptx.program import SOURCE_NAME
from ir.cuda.targets import DEFAULT_TARGET, TARGETS, Target
from ir.options import Options

_WARM_UP = 'extern "C" __global__ void warm_up(float* x) { *x = sqrtf(*x); }'


@dataclass(frozen=True, slots=True)
class NvrtcOutput:
    ptx: str
    cubin: bytes
    resources: Resources


class NvrtcError(Exception):
    """NVRTC or its ptxas rejected the source."""

    def __init__(self, log: str, ptx: str = "") -> None:
        super().__init__(log)
        self.log = log
        self.ptx = ptx

    def complaints(self) -> list[tuple[int | None, str]]:
        """Each error with its line in the CUDA source. Those of ptxas have one only with line info."""
        from_nvrtc = re.findall(rf"{SOURCE_NAME}\((\d+)\): error.*?: (.*)", self.log)
        found: list[tuple[int | None, str]] = [(int(line), text) for line, text in from_nvrtc]
        ptx_lines = self.ptx.splitlines()
        for line, text in re.findall(r"ptx input, line (\d+); (?:error|fatal) *: (.*)", self.log):
            marks = (re.match(r"\s*\.loc\s+\d+ (\d+)", earlier) for earlier in reversed(ptx_lines[: int(line)]))
            found.append((next((int(mark[1]) for mark in marks if mark), None), text))
        return found or [(None, self.log.strip())]


@cache
def load() -> None:
    """NVRTC opens a library of its own the first time that it compiles."""
    require_wheel(NVRTC_WHEEL, tuple(_call(nvrtc.nvrtcVersion)))
    with _compiled(_WARM_UP, f"compute_{TARGETS[DEFAULT_TARGET].sm}", Options()):
        pass


def compile_cuda(source: str, target: Target, options: Options) -> NvrtcOutput:
    with _compiled(source, target.nvrtc_arch, options) as (program, log, ptx):
        return NvrtcOutput(ptx, _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), resources_in(log))


def cuda_to_ptx(source: str, target: Target, options: Options) -> str:
    """Nothing is assembled, so inline PTX is passed through unread."""
    require_wheel(NVRTC_WHEEL, tuple(_call(nvrtc.nvrtcVersion)))
    with _compiled(source, f"compute_{target.sm}", options) as (_, _, ptx):
        return ptx


@contextmanager
def _compiled(source: str, architecture: str, options: Options) -> Iterator[tuple[object, str, str]]:
    """The program, its log and its PTX."""
    (program,) = _call(nvrtc.nvrtcCreateProgram, source.encode(), SOURCE_NAME.encode(), 0, [], [])
    try:
        flags = [flag.encode() for flag in _flags(architecture, options)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = _text(_fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog))
        ptx = _text(_fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX))
        _check(status, log, ptx)
        yield program, log, ptx
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _flags(architecture: str, options: Options) -> list[str]:
    fmad = "true" if options.fma else "false"
    return [
        f"-arch={architecture}",
        "-minimal",
        "--builtin-move-forward=false",
        "--builtin-initializer-list=false",
        "-D__NV_TARGET_H",  # The guard of a large part of NVRTC's built-in header that we never use.
        "--no-cache",  # A hit in NVRTC's own cache has no resource report.
        "--no-source-include",
        "--disable-warnings",
        *(["--use_fast_math"] if options.fast_math else []),
        *(["-lineinfo"] if options.line_info else []),
        f"--fmad={fmad}",
        "--ptxas-options=-v",
        f"--ptxas-options=--fmad={fmad}",  # ptxas contracts inline PTX by itself.
    ]


def _check(status: Any, log: str = "", ptx: str = "") -> None:
    if status == nvrtc.nvrtcResult.NVRTC_ERROR_OUT_OF_MEMORY:
        raise MemoryError(log)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise NvrtcError(log or status.name, ptx)


def _call(function: Callable[..., Any], *arguments: object) -> list[Any]:
    status, *results = function(*arguments)
    _check(status)
    return list(results)


def _fetch(program: object, get_size: Callable[..., Any], get_data: Callable[..., Any]) -> bytes:
    (size,) = _call(get_size, program)
    data = bytearray(size)
    _call(get_data, program, data)
    return bytes(data)


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")
