"""Arrays of other libraries, by DLPack. NumPy's own reader lacks bf16 and the smaller floats."""

import ctypes
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from cubekiln.core.elements import ELEMENTS, Element
from cubekiln.launch.arrays import Array, MisfitError, dtype_of
from cubekiln.launch.geometry import contiguous_strides

_ON_THE_HOST = (1, 3)
"""kDLCPU, and kDLCUDAHost for pinned memory."""
_TYPES = MappingProxyType(
    {(element.dlpack_code, element.bits, 2 if element.is_pair else 1): element for element in ELEMENTS.values()}
)
"""By the type's code, the bits of all its lanes, and its lanes."""


class _DlTensor(ctypes.Structure):
    """What a DLPack capsule's pointer leads to."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_tensor_in = ctypes.PYFUNCTYPE(ctypes.POINTER(_DlTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Described(NamedTuple):
    address: int
    element: Element
    shape: list[int]
    strides: list[int]
    """In scalars."""


def described(capsule: object) -> Described:
    """The capsule is left unclaimed, so it frees itself."""
    tensor = _tensor_in(capsule, b"dltensor").contents
    element = _TYPES.get((tensor.code, tensor.bits * tensor.lanes, tensor.lanes))
    if element is None:
        raise MisfitError("has an array of a type that no kernel takes. View it as bytes.")
    shape = tensor.shape[: tensor.ndim]
    strides = tensor.strides[: tensor.ndim] if tensor.strides else contiguous_strides(shape)
    return Described((tensor.data or 0) + tensor.byte_offset, element, shape, strides)


def host_view(array: Any) -> Array:
    """The same memory as a NumPy array, with no copy. Raises `MisfitError` for an array that is not on the CPU."""
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    if not hasattr(array, "__dlpack_device__") or array.__dlpack_device__()[0] not in _ON_THE_HOST:
        raise MisfitError("takes a NumPy array, or one with DLPack on the CPU. Copy it there.")
    if getattr(array, "requires_grad", False):  # PyTorch lends no such tensor, though a kernel may take one.
        array = array.detach()
    try:
        borrowed = _Borrowed(array.__dlpack__())
    except BufferError:  # A read-only array comes only in the later kind of capsule.
        return np.from_dlpack(array)
    return np.asarray(borrowed).view(borrowed.dtype)


class _Borrowed:
    """An array made from this keeps it, and so the capsule and the memory."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule
        address, element, shape, strides = described(capsule)
        self.dtype = np.dtype(np.uint8) if element.is_pair else dtype_of(element)
        self.__array_interface__ = {
            "version": 3,
            "data": (address or np.empty(1).ctypes.data, False),  # An empty tensor may have no address.
            "typestr": f"|V{element.size}",
            "shape": tuple(shape),
            "strides": tuple(stride * element.size for stride in strides),
        }
