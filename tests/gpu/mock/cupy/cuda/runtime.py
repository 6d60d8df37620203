# ruff: noqa: N802, N816
import ctypes
import os
from types import SimpleNamespace

from cupy._device import INVALID_VALUE, STATE, allocate, holds, typed

__all__ = [
    "CUDARuntimeError",
    "cudaLimitPrintfFifoSize",
    "deviceSetLimit",
    "deviceSynchronize",
    "free",
    "getDeviceProperties",
    "malloc",
    "memcpy",
    "memcpyDeviceToDevice",
    "memcpyDeviceToHost",
    "memcpyHostToDevice",
    "memset",
    "pointerGetAttributes",
    "streamSynchronize",
]

cudaLimitPrintfFifoSize = 1
memcpyHostToDevice = 1
memcpyDeviceToHost = 2
memcpyDeviceToDevice = 3

_NOT_STICKY = (2, 701, 912)


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


def _require(is_valid=True):
    if status := STATE.fault:
        if status in _NOT_STICKY:
            STATE.fault = 0
        raise CUDARuntimeError(status)
    if not is_valid:
        raise CUDARuntimeError(INVALID_VALUE)


@typed
def getDeviceProperties(device: int):
    major, minor = divmod(int(os.environ.get("MOCK_SM", "90")), 10)
    return {"name": b"Mock GPU", "major": major, "minor": minor}


@typed
def deviceSetLimit(limit: int, value: int):
    _require(not STATE.launches)


def deviceSynchronize():
    _require()


@typed
def streamSynchronize(stream: int):
    _require()


@typed
def pointerGetAttributes(ptr: int):
    """CUDA gives the device -2 for memory that it does not know."""
    return SimpleNamespace(device=0 if holds(ptr, 1) else -2)


@typed
def malloc(size: int):
    _require()
    return allocate(size)


@typed
def free(ptr: int):
    _require(ptr in STATE.blocks)
    del STATE.blocks[ptr]


@typed
def memset(ptr: int, value: int, size: int):
    _require(holds(ptr, size))
    ctypes.memset(ptr, value, size)


@typed
def memcpy(dst: int, src: int, size: int, kind: int):
    _require(holds(dst, size) == (kind != memcpyDeviceToHost) and holds(src, size) == (kind != memcpyHostToDevice))
    ctypes.memmove(dst, src, size)
