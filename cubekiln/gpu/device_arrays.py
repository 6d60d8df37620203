"""Where a caller's array lies on the GPU, by DLPack or by the CUDA array interface."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cubekiln.core.elements import Element
from cubekiln.launch.arrays import MisfitError, element_of
from cubekiln.launch.dlpack import described
from cubekiln.launch.geometry import contiguous_strides, span

LEGACY_STREAM = 1
"""Both protocols' name for the default stream, since 0 could mean the thread's own."""

_ON_A_GPU = (2, 13)
"""DLPack's kDLCUDA and kDLCUDAManaged."""


@dataclass(frozen=True, slots=True)
class DeviceArray:
    address: int
    element: Element
    shape: list[int]
    strides: list[int]
    """In scalars."""
    device: int | None = None
    """None if the array does not say."""
    is_read_only: bool = False
    busy_stream: int | None = None
    """One that may still be writing it, and that the launch must wait for."""

    @property
    def span(self) -> int:
        return span(self.shape, self.strides)

    @property
    def memory(self) -> range:
        return range(self.address, self.address + self.span * self.element.size)

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, contiguous_strides(self.shape), strict=True)
        return not self.span or all(size == 1 or stride == packed for size, stride, packed in axes)


def describe(array: Any, stream: int) -> DeviceArray:
    """`stream` is the launch's. By DLPack, the array's library makes it wait for the work that makes the array."""
    if hasattr(array, "__dlpack_device__"):
        device_type, device = array.__dlpack_device__()
        if device_type in _ON_A_GPU:
            return _by_dlpack(array, device, stream)
    elif hasattr(array, "__cuda_array_interface__"):
        return _by_interface(array.__cuda_array_interface__)
    raise MisfitError("takes an array on the GPU, such as CuPy's or PyTorch's. `cubekiln.run` takes the host's.")


def _by_dlpack(array: Any, device: int, stream: int) -> DeviceArray:
    try:
        capsule = array.__dlpack__(stream=stream or LEGACY_STREAM)
    except BufferError as fault:
        raise MisfitError(f"cannot borrow its array. {fault}") from None
    return DeviceArray(*described(capsule), device)


def _by_interface(interface: dict[str, Any]) -> DeviceArray:
    dtype = np.dtype(interface["typestr"])
    byte_strides = interface.get("strides")
    if interface.get("mask") is not None or not dtype.isnative or any(s % dtype.itemsize for s in byte_strides or ()):
        raise MisfitError("cannot take an array with a mask, with big-endian items, or with strides that split items.")
    shape = list(interface["shape"])
    strides = [stride // dtype.itemsize for stride in byte_strides] if byte_strides else contiguous_strides(shape)
    address, is_read_only = interface["data"]
    return DeviceArray(address, element_of(dtype), shape, strides, None, is_read_only, interface.get("stream"))
