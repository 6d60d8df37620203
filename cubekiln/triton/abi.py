"""Triton's launch ABI: from a kernel's arguments to the values of its PTX's parameters."""

import inspect
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from triton.backends.nvidia.driver import make_tensordesc_arg

from cubekiln.core.diagnostics import quote, refusal
from cubekiln.launch.host_args import InPlace
from cubekiln.launch.mapped_array import TensorMap
from cubekiln.triton.compiling import Specialised
from cubekiln.triton.tensors import Tensor, with_tensors
from cubekiln.wire.launches import Swizzle

_SWIZZLES: tuple[Swizzle, ...] = ("none", "b32", "b64", "b128")
_FLOATS = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32, "f32": np.float32, "fp64": np.float64}


def values_of(kernel: Specialised, parameters: int, cubes: int) -> list[Any]:
    """Constants have no parameter. After the kernel's own come Triton's, of which the first is scratch memory."""
    metadata = kernel.compiled.metadata
    maps = iter(getattr(metadata, "tensordesc_meta", None) or ())
    values: list[Any] = []
    for name, kind in kernel.compiled.src.signature.items():
        if kind != "constexpr":
            values += _flat(name, kind, with_tensors(name, kernel.arguments[name]), maps)
    if metadata.global_scratch_size:
        values.append(InPlace(np.zeros(metadata.global_scratch_size * cubes, np.uint8), "global_scratch"))
    return values + [None] * (parameters - len(values))


def _flat(name: str, kind: Any, value: Any, maps: Iterator[dict[str, Any]]) -> Iterator[Any]:
    if isinstance(kind, tuple):
        for position, (inner, item) in enumerate(zip(kind, value, strict=True)):
            yield from _flat(f"{name}[{position}]", inner, item, maps)
    elif kind.startswith("tensordesc"):
        yield from _descriptor(name, value, next(maps, None))
    elif isinstance(value, Tensor):
        yield InPlace(value.array, name)
    elif kind in _FLOATS:
        with np.errstate(over="ignore"):
            yield _FLOATS[kind](value)
    elif kind != "constexpr":
        yield value


def _descriptor(name: str, descriptor: Any, tma: dict[str, Any] | None) -> list[Any]:
    """Before sm_90 it is a pointer and some numbers, whose order Triton knows."""
    base = descriptor.base.array
    shape, strides = [int(size) for size in descriptor.shape], [int(stride) for stride in descriptor.strides]
    if tma is None:
        others = len(inspect.signature(make_tensordesc_arg).parameters) - 1
        _, *numbers = make_tensordesc_arg(descriptor, *[None] * others)
        return [InPlace(base, name), *map(int, numbers)]
    if tma["fp4_padded"] or tma.get("is_im2col"):
        message = f"The descriptor {quote(name)} is an im2col or a padded 4-bit one, and only tiled ones are taken."
        raise refusal("unsupported-tensor-map", message, "/launch/args")
    tensor_map = TensorMap(
        InPlace(base, name, (shape, strides)),
        tile_size=list(tma["block_size"]),
        type="tf32" if getattr(descriptor, "round_f32_to_tf32", False) else None,
        swizzle=_SWIZZLES[tma["swizzle"]],
        oob_fill="nan" if getattr(descriptor, "padding", None) == "nan" else "zero",
    )
    return [tensor_map, *shape, *strides]
