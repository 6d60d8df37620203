"""A host's array with the methods that Triton looks for on a tensor of PyTorch's."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from cubekiln.core.diagnostics import quote, refusal
from cubekiln.launch.arrays import Array, MisfitError
from cubekiln.launch.dlpack import host_view


@dataclass(frozen=True)
class _Dtype:
    """Triton reads a type from its text."""

    name: str
    itemsize: int

    @property
    def is_floating_point(self) -> bool:
        return "float" in self.name or self.name.startswith(("fp", "bf"))

    def __str__(self) -> str:
        return self.name


class Tensor:
    """It shares its array's memory, and has that array's attributes too."""

    def __init__(self, array: Array, dtype: object = None) -> None:
        self.array = array
        self.dtype = _Dtype(str(dtype or array.dtype.name), array.itemsize)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.array, name)

    def data_ptr(self) -> int:
        return self.array.ctypes.data

    def stride(self, axis: int | None = None) -> Any:
        strides = tuple(stride // self.array.itemsize for stride in self.array.strides)
        return strides if axis is None else strides[axis]

    def numel(self) -> int:
        return self.array.size

    def element_size(self) -> int:
        return self.array.itemsize

    def zero_(self) -> None:
        self.array[...] = 0


def tensor(array: Any) -> Tensor:
    """For Triton's `TensorDescriptor`, which takes no NumPy array. Raises `ValueError` if it is not on the CPU."""
    if isinstance(array, Tensor):
        return array
    if hasattr(array, "base") and not hasattr(array, "__dlpack__"):  # What `triton.reinterpret` gives.
        return Tensor(tensor(array.base).array, array.dtype)
    return Tensor(host_view(array))


def is_descriptor(value: object) -> bool:
    """Triton has one class for its own language, and several for Gluon."""
    return hasattr(value, "block_shape") and hasattr(value, "base")


def for_callbacks(value: Any) -> Any:
    """An argument as heuristics, hooks and grids get it. Most are written for PyTorch."""
    return Tensor(value) if isinstance(value, np.ndarray) else value


def with_tensors(name: str, value: Any) -> Any:
    """An argument as Triton takes it. NumPy's scalars become Python's."""
    if isinstance(value, tuple):
        items = [with_tensors(name, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if is_descriptor(value):
        descriptor = copy.copy(value)
        descriptor.base = with_tensors(name, value.base)
        return descriptor
    if hasattr(value, "__dlpack__") or hasattr(value, "data_ptr"):
        try:
            return tensor(value)
        except MisfitError as misfit:
            raise refusal("launch-arg", f"{quote(name)} {misfit}", "/launch/args") from None
    return value.item() if isinstance(value, np.generic) else value
