"""A launch on arrays that stay where they are. Nothing can be converted, so everything must fit as it is."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import msgspec

from cubekiln.core.diagnostics import refusal, refusing
from cubekiln.core.elements import Element
from cubekiln.core.manifest import Binding, Manifest
from cubekiln.core.record import plain
from cubekiln.gpu.device_arrays import DeviceArray, describe
from cubekiln.launch import tensor_maps, values
from cubekiln.launch.arguments import Arguments
from cubekiln.launch.arrays import MisfitError
from cubekiln.launch.bindings import Buffers, by_name, by_position, fitting, require_all, require_kind
from cubekiln.launch.extents import default_cube_count, grid, tensor_scalars
from cubekiln.launch.mapped_array import TensorMap, array_in, strides_for_tma
from cubekiln.launch.parameters import own_arguments
from cubekiln.wire import launches
from cubekiln.wire.launches import Buffer, Interleave, OobFill, Prefetch, Swizzle

_MODES = {"interleave": Interleave, "swizzle": Swizzle, "prefetch": Prefetch, "oob_fill": OobFill}


class BoundLaunch:
    """Raises `KernelError` for what does not fit the kernel."""

    def __init__(
        self,
        manifest: Manifest,
        buffers: Buffers,
        scalars: Mapping[str, Any] | None,
        cube_count: int | Sequence[int] | None,
        stream: int,
    ) -> None:
        self.manifest = manifest
        given = by_position(manifest, buffers)
        require_all(manifest, len(given))
        self.arrays: list[DeviceArray] = []
        with refusing("/launch"):
            arguments = Arguments(manifest, "/launch")
        for position in range(len(given)):
            with fitting(manifest, position), arguments.checking("buffers", position):
                self.arrays.append(describe(array_in(given[position]), stream))
                entry = self._entry(manifest.bindings[position], given[position], self.arrays[-1])
                if arguments.take_tensor_map(position, entry):
                    arguments.describe(position, entry, self.arrays[-1].span)
        with arguments.checking("buffers"):
            arguments.check_overlaps({position: array.memory for position, array in enumerate(self.arrays)})
        arguments.report.raise_errors()
        arguments.set_scalars(tensor_scalars(manifest, arguments.info.shapes, {}, {}) | by_name(scalars))
        self.cube_count = self._cube_count(cube_count)
        arguments.check_grid(self.cube_count)
        arguments.report.raise_errors()
        with refusing("/launch"):
            info, self.metadata = arguments.info.pack()
        self.tensor_maps = arguments.tensor_maps
        self.passed = own_arguments(manifest, info)

    def _cube_count(self, given: int | Sequence[int] | None) -> Sequence[int]:
        if given is None:
            pairs = zip(self.arrays, self.manifest.bindings, strict=True)
            items = [math.prod(array.shape) // binding.lanes for array, binding in pairs]
            return default_cube_count(self.manifest, items)
        if len(counts := grid(given)) > 3:
            raise refusal("launch-cube-count", "The cube count has up to three numbers.", "/launch/cube_count")
        return counts

    def _entry(self, binding: Binding, buffer: Any, array: DeviceArray) -> Buffer:
        """As a launch for the service would describe the array."""
        require_kind(binding, isinstance(buffer, TensorMap))
        if binding.written and array.is_read_only:
            raise MisfitError("is written, and its array is read-only.")
        if any(stride < 0 for stride in array.strides):
            raise MisfitError("cannot take an array with a negative stride. Make it contiguous.")
        if isinstance(buffer, TensorMap):
            return Buffer(tensor_map=checked_tensor_map(self.manifest, buffer, array))
        _require_type(array, self.manifest.element(binding.element))
        if binding.kind == "buffer" and not array.is_contiguous:
            raise MisfitError("is a buffer, which has no strides. Make its array contiguous.")
        if array.span % binding.lanes:
            raise MisfitError(f"holds vectors of {binding.lanes}, and its array spans {array.span} values.")
        _require_aligned(array, binding.item_bytes & -binding.item_bytes)
        return Buffer(shape=array.shape, strides=array.strides) if binding.kind == "tensor" else Buffer()


def checked_tensor_map(manifest: Manifest, given: TensorMap, array: DeviceArray) -> launches.TensorMap:
    element = manifest.element(given.type or array.element.name)
    _require_type(array, element)
    tensor_map = _described(given, array, element)
    _require_aligned(array, tensor_maps.address_multiple(tensor_map))
    return tensor_map


def _require_type(array: DeviceArray, wanted: Element) -> None:
    """Not every library has the small floats, so their bits may come as integers."""
    given = array.element
    are_its_bits = not values.is_numpys_own(wanted) and "int" in given.dtype and given.bits == wanted.bits
    if (given.dtype, given.values) != (wanted.dtype, wanted.values) and not are_its_bits:
        raise MisfitError(f"holds {wanted.name}, and its array holds {given.name}. Convert it, or view it as that.")


def _require_aligned(array: DeviceArray, alignment: int) -> None:
    if array.span and array.address % alignment:
        raise MisfitError(f"must start at a multiple of {alignment} bytes. Copy its array.")


def _described(given: TensorMap, array: DeviceArray, element: Element) -> launches.TensorMap:
    for mode, choices in _MODES.items():
        if getattr(given, mode) not in get_args(choices):
            raise MisfitError(f"takes one of these as its `{mode}`: {', '.join(get_args(choices))}.")
    shape = array.shape[:-1] + [inner * element.values for inner in array.shape[-1:]]
    layout = {"type": element.name, "shape": shape, "strides": strides_for_tma(array.shape, array.strides, element)}
    try:
        return msgspec.convert(msgspec.to_builtins(given.settings() | layout, enc_hook=plain), launches.TensorMap)
    except (msgspec.ValidationError, TypeError) as fault:
        raise MisfitError(f"has a `TensorMap` that is not valid. {fault}.") from None
