# ruff: noqa: N802
from cupy._device import STATE, typed

__all__ = ["CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES", "CUDADriverError", "funcSetAttribute"]

CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


@typed
def funcSetAttribute(f: int, attribute: int, value: int):
    assert attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    STATE.shared_limits[f] = value
