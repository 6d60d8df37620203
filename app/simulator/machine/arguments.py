"""Puts a launch's buffers and parameters, and the module's own variables, into memory."""

from collections.abc import Iterator

import numpy as np

from app.runtime.allocations import Allocation
from app.runtime.packing import PackedLaunch
from app.simulator.machine.budget import Meter
from app.simulator.machine.layout import FIRST_BUFFER, METADATA, PARAMETERS, VariableLayout, region_base
from app.simulator.machine.regions import MemoryRegion, Storage
from app.simulator.machine.tma import describe_tensor_map, element_bytes
from app.simulator.ptx.literals import type_bytes
from cubekiln.core.manifest import Manifest
from cubekiln.wire.binary import ALIGNMENT


def grid_regions(layout: VariableLayout, launch: PackedLaunch, meter: Meter) -> dict[int, MemoryRegion]:
    regions = {}

    def add(number: int, name: str, contents: bytes, item_bytes: int, is_constant: bool) -> None:
        storage = Storage(len(contents), meter, is_written=not is_constant)
        storage.data[: len(contents)] = np.frombuffer(contents, np.uint8)
        address = 0 if number == PARAMETERS else region_base(number)
        regions[number] = MemoryRegion(name, address, len(contents), storage, item_bytes, is_constant=is_constant)

    manifest = layout.manifest
    add(PARAMETERS, "the parameters", _parameter_block(layout, launch), 1, True)
    add(METADATA, "the shapes and strides", launch.metadata, 4 if manifest.address_type == "u32" else 8, True)
    for allocation in launch.allocations:
        regions.update(_buffer_regions(manifest, launch, allocation, meter))
    for number, variable in enumerate(layout.constants, FIRST_BUFFER + len(launch.buffers)):
        array = layout.array(variable, type_bytes(variable.type))
        meter.allocate(variable.size)
        contents = layout.initial_bytes[variable].ljust(variable.size, b"\0")
        add(number, array.name, contents, array.item_bytes, variable.space == "const")
    return regions


def _buffer_regions(
    manifest: Manifest, launch: PackedLaunch, allocation: Allocation, meter: Meter
) -> Iterator[tuple[int, MemoryRegion]]:
    """Each binding has its own bounds, but the bytes are the allocation's."""
    is_written = any(manifest.bindings[position].written for position in allocation.offsets)
    storage = Storage(allocation.size, meter, is_written=is_written)
    for position, offset in allocation.offsets.items():
        binding = manifest.bindings[position]
        contents = launch.buffers[position]
        tensor_map = launch.tensor_maps.get(position)
        item_bytes = element_bytes(tensor_map) if tensor_map else binding.item_bytes
        region = MemoryRegion(binding.name, _address(position, allocation), len(contents), storage, item_bytes, offset)
        given = np.frombuffer(contents, np.uint8)
        if not is_written and len(given) == len(storage.data) and given.ctypes.data % ALIGNMENT == 0:
            storage.data = given
        elif storage.data.flags.writeable:  # Otherwise another binding has given all of these bytes.
            region.part_of(storage.data)[:] = given
        yield FIRST_BUFFER + position, region
    storage.data.flags.writeable = is_written


def _address(binding: int, allocation: Allocation) -> int:
    return region_base(FIRST_BUFFER + binding) + allocation.offsets[binding]


def _parameter_block(layout: VariableLayout, launch: PackedLaunch) -> bytes:
    block = bytearray(layout.parameter_bytes)
    addresses: dict[int | None, int] = {None: region_base(METADATA)}
    addresses |= {binding: _address(binding, each) for each in launch.allocations for binding in each.offsets}
    for declared, argument in zip(layout.parameters, launch.arguments, strict=True):
        _, offset = layout.place(declared)
        value = argument.filled(addresses.__getitem__, describe_tensor_map)[: declared.size]
        block[offset : offset + len(value)] = value
    return bytes(block)
