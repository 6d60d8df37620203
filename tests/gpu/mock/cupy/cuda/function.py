import numpy as np

from cupy import _kernels
from cupy._device import DEFAULT_SHARED_BYTES, INVALID_VALUE, STATE, typed
from cupy.cuda.driver import CUDADriverError

__all__ = ["Function", "Module"]

_NOT_FOUND = 500
_USUAL_MS = 0.25


class Module:
    def __init__(self):
        self._cubin = b""

    @typed
    def load(self, cubin: bytes):
        self._cubin = cubin

    def get_function(self, name):
        return Function(self, name)


class Function:
    @typed
    def __init__(self, module: Module, funcname: str):
        if funcname.encode() not in module._cubin:
            raise CUDADriverError(_NOT_FOUND)
        self._kernel = getattr(_kernels, funcname.partition("_")[0])
        self.ptr = id(self)

    @typed
    def __call__(
        self, grid: tuple, block: tuple, args, shared_mem: int = 0, stream=None, enable_cooperative_groups=False
    ):
        for argument in args:  # CuPy would pass a Python number as 64 bits, whatever the parameter's size.
            if not isinstance(argument, np.generic | np.ndarray) or argument.size != 1:
                raise TypeError(f"Unsupported type {type(argument)}")
        if shared_mem > STATE.shared_limits.get(self.ptr, DEFAULT_SHARED_BYTES):
            raise CUDADriverError(INVALID_VALUE)
        STATE.launches += 1
        STATE.was_cooperative = enable_cooperative_groups
        STATE.launched_on = STATE.device, STATE.current_stream if stream is None else stream.ptr
        STATE.clock_ms += float(self._kernel(grid, block, args, shared_mem) or _USUAL_MS)
