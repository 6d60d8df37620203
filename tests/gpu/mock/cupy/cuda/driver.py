# ruff: noqa: N802
from cupy._device import STATE, typed

__all__ = ["CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES", "CUDADriverError", "funcSetAttribute"]

CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
_REQUIRED_CLUSTER_DIM = (11, 12, 13)


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


@typed
def funcSetAttribute(f: int, attribute: int, value: int):
    if attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        STATE.shared_limits[f] = value
    else:
        STATE.cluster_dims.setdefault(f, [0, 0, 0])[_REQUIRED_CLUSTER_DIM.index(attribute)] = value
