"""A launch of a `ptx` or `cuda` kernel for the service, from arrays in the host's memory or from a launch file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from cubekiln.core.diagnostics import quote, refusal, refusing
from cubekiln.core.elements import ELEMENTS
from cubekiln.core.manifest import Manifest, Parameter
from cubekiln.launch import arrays
from cubekiln.launch.arrays import Array, MisfitError
from cubekiln.launch.dlpack import host_view
from cubekiln.launch.extents import NO_CUBE_COUNT, grid
from cubekiln.launch.mapped_array import TensorMap, array_in, strides_for_tma
from cubekiln.launch.python_args import Dim, ForeignLaunch, launch_args
from cubekiln.wire.binary import Bytes
from cubekiln.wire.runs import BufferAfter

_ALIGNMENT = 16
"""Of any array that NumPy or PyTorch allocates. What a view lacks of it, it would lack on a GPU too."""


@dataclass(frozen=True, eq=False)
class InPlace:
    """An array that the kernel gets as it lies in memory, with the gaps that its strides leave."""

    array: Array
    name: str
    seen_as: tuple[Sequence[int], Sequence[int]] | None = None
    """The shape and strides for a tensor map, if they are not the array's."""


@dataclass(frozen=True, slots=True)
class _Memory:
    """The bytes from an array's first item to its last."""

    array: Array

    @property
    def span(self) -> range:
        return range(*byte_bounds(self.array)) if self.array.size else range(0)

    @property
    def contents(self) -> Bytes:
        first = as_strided(self.array, (min(self.array.size, 1),), (self.array.itemsize,)).view(np.uint8)
        return as_strided(first, (len(self.span),), (1,), writeable=False).data

    def as_in(self, contents: Bytes) -> Array:
        like = self.array
        strides = like.strides if like.size else None
        return np.ndarray(like.shape, like.dtype, np.frombuffer(contents, np.uint8), 0, strides).copy()


class ArgsLaunch:
    """Raises `KernelError` for what does not fit the kernel. What it cannot judge is left to the service."""

    def __init__(
        self, manifest: Manifest, file: Mapping[str, Any] | None, given: ForeignLaunch, cube_count: Dim | None
    ) -> None:
        self._manifest = manifest
        self._memories: list[_Memory] = []
        self.notes: list[str] = []
        self.document: dict[str, Any] = {**(file or {}), **given.geometry()}
        if cube_count is not None:
            self.document["cube_count"] = grid(cube_count)
        if file is None or given.args is not None:
            self.document["buffers"] = []
            self.document["args"] = launch_args(manifest, [] if given.args is None else given.args, self._add)
            self._share_overlaps()
        if "cube_count" not in self.document:
            message = f"Give a `cube_count`. Nothing in a `{manifest.abi}` kernel tells it."
            raise refusal(NO_CUBE_COUNT, message, "/launch/cube_count")

    @property
    def buffer_count(self) -> int:
        return len(self._entries)

    @property
    def _entries(self) -> list[dict[str, Any]]:
        """None of a file whose buffers the service will refuse."""
        entries = self.document.get("buffers")
        return entries if isinstance(entries, list) and all(isinstance(each, dict) for each in entries) else []

    def mark_uninitialised(self, names: Iterable[str | int]) -> None:
        """By its position among the buffers, its own name, or that of the parameter that points to it."""
        positions: dict[object, object] = {}
        args = self.document.get("args")
        for parameter, arg in zip(self._manifest.parameters, args if isinstance(args, list) else (), strict=False):
            positions[parameter.name] = arg.get("buffer", arg.get("tensor_map")) if isinstance(arg, dict) else None
        for position, entry in enumerate(self._entries):
            positions |= dict.fromkeys((position, str(entry.get("name", position))), position)
        for name in names:
            if not isinstance(found := positions.get(name), int) or not 0 <= found < self.buffer_count:
                raise refusal("launch-buffer", f"The launch has no buffer {quote(name)}.", "/launch/buffers")
            self._entries[found].pop("unwritten", None)
            self._entries[found]["initialised"] = False

    def results(self, answers: Sequence[BufferAfter], contents: Sequence[Bytes | None]) -> list[Array]:
        """In the types and shapes of the arrays that were given. A file's are flat."""
        if self._memories:
            return [memory.as_in(data or b"") for memory, data in zip(self._memories, contents, strict=False)]
        with refusing("/launch/buffers"):
            elements = [self._manifest.element(answer.type) for answer in answers]
        return [
            arrays.array_of(answer.values or [] if data is None else data, element)
            for answer, data, element in zip(answers, contents, elements, strict=True)
        ]

    def _add(self, value: Any, parameter: Parameter) -> int:
        given = array_in(value)
        entry: dict[str, Any] = {"name": given.name} if isinstance(given, InPlace) else {}
        array = given.array if isinstance(given, InPlace) else _contiguous(given, parameter)
        if array.dtype.hasobject or not array.dtype.isnative or any(stride < 0 for stride in array.strides):
            which = quote(entry["name"]) if entry else "this array"
            raise MisfitError(
                f"cannot take {which}, which holds objects or big-endian items, or has a negative stride."
            )
        if isinstance(value, TensorMap):
            entry["tensor_map"] = _tensor_map(value, array)
        else:
            entry["type"] = "u8" if array.dtype.names else arrays.element_of(array.dtype).name
        self._memories.append(_Memory(array))
        self.document["buffers"].append(entry | {"data": self._memories[-1].contents})
        return len(self._memories) - 1

    def _share_overlaps(self) -> None:
        """Arrays that overlap do so for the kernel too."""
        spans = [memory.span for memory in self._memories]
        allocation, start, end = -1, 0, 0
        for position in sorted(range(len(spans)), key=lambda at: spans[at].start):
            span = spans[position]
            if span.start >= end:
                allocation, start = allocation + 1, span.start // _ALIGNMENT * _ALIGNMENT
            end = max(end, span.stop)
            self._entries[position] |= {"allocation": allocation, "offset": span.start - start}


def _contiguous(given: Any, parameter: Parameter) -> Array:
    """A list takes the type that its parameter points to."""
    if not isinstance(given, list | tuple):
        return np.asarray(host_view(given), order="C")
    if parameter.element not in ELEMENTS or parameter.element is None:
        raise MisfitError("does not say what it points to, so a list has no type. Give a NumPy array.")
    try:
        listed = np.asarray(given)
    except ValueError:
        raise MisfitError("cannot take a list whose rows differ in length.") from None
    element = ELEMENTS[parameter.element]
    return arrays.array_of(arrays.bytes_of(listed, element), element).reshape(listed.shape)


def _tensor_map(given: TensorMap, array: Array) -> dict[str, Any]:
    """With a `type` of pairs, the array has the bytes that hold them."""
    element = arrays.element_of(array.dtype)
    stated = ELEMENTS.get(given.type or element.name, element)
    if stated.size != array.itemsize or (stated.is_pair and array.dtype != np.uint8):
        raise MisfitError(f"has a tensor map of {stated.name}, and its array holds {array.dtype}. Convert it.")
    seen_as = given.array.seen_as if isinstance(given.array, InPlace) else None
    sizes, steps = seen_as or (array.shape, [stride // array.itemsize for stride in array.strides])
    strides = strides_for_tma(sizes, steps, element)
    shape = [*sizes[:-1], *(inner * (2 if stated.is_pair else 1) for inner in sizes[-1:])]
    return {"type": element.name} | given.settings() | {"shape": shape, "strides": strides}
