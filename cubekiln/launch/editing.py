"""A launch for the service, from arrays and scalars, or from a launch file that they replace parts of."""

import base64
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from cubekiln.core.diagnostics import quote, refusal, refusing
from cubekiln.core.elements import Element
from cubekiln.core.manifest import Manifest
from cubekiln.core.text import counted
from cubekiln.launch import arrays
from cubekiln.launch.arrays import Array, MisfitError
from cubekiln.launch.bindings import Buffers, by_name, by_position, fitting, position_of, require_all, require_kind
from cubekiln.launch.extents import Shapes, cubes_to_cover, default_cube_count, grid, possible_lengths, tensor_scalars
from cubekiln.launch.geometry import contiguous_strides
from cubekiln.launch.info import Info
from cubekiln.launch.mapped_array import TensorMap, array_in, strides_for_tma
from cubekiln.wire.binary import Bytes
from cubekiln.wire.runs import BufferAfter


class _Entry(msgspec.Struct):
    """What editing needs to know of a file's buffer. The service checks the rest."""

    values: list[Any] | None = None
    data: bytes | None = None
    length: int | None = None
    size: int | None = None
    shape: list[int] | None = None
    tensor_map: dict[str, Any] | None = None


class _File(msgspec.Struct):
    buffers: list[_Entry] = []
    cube_count: tuple[int, int, int] | None = None
    scalars: dict[str, Any] | None = None
    info: str | None = None


@dataclass(frozen=True, slots=True)
class _Replacement:
    array: Array
    entry: dict[str, Any]
    """With no shape of its own, which `info` may have to take."""
    shape: list[int]
    strides: list[int]
    """Both are as the kernel gets them."""
    scalars: int


class EditedLaunch:
    """Raises `KernelError` for what does not fit the kernel. What it cannot judge is left to the service."""

    def __init__(
        self,
        manifest: Manifest,
        file: Mapping[str, Any] | None = None,
        buffers: Buffers = (),
        scalars: Mapping[str, Any] | None = None,
        cube_count: int | Sequence[int] | None = None,
    ) -> None:
        self._manifest = manifest
        self.document: dict[str, Any] = dict(file or {})
        """The launch's JSON value, but that the `data` of each given array is bytes."""
        self.notes: list[str] = []
        """What the user should know of the edit."""
        self._replaced: dict[int, _Replacement] = {}
        given = by_position(manifest, buffers)
        if cube_count is not None:
            self.document["cube_count"] = grid(cube_count)
        plain = by_name(scalars)
        if file is None or given or plain:
            self._edit(_checked(file or {}), given, plain, chooses_grid=cube_count is None)

    @property
    def arrays(self) -> dict[int, Array]:
        """Those that were given, by binding."""
        return {position: replacement.array for position, replacement in self._replaced.items()}

    @property
    def buffer_count(self) -> int:
        return len(self._manifest.bindings)

    def mark_uninitialised(self, names: Iterable[str | int]) -> None:
        """Their bytes are still loaded, but count as never written."""
        positions = {position_of(self._manifest, name) for name in names}
        if positions:
            entries = self.document["buffers"] if _checked(self.document).buffers else []
            self.document["buffers"] = [
                _uninitialised(entry) if position in positions else entry for position, entry in enumerate(entries)
            ]

    def element(self, position: int) -> Element:
        return self._element(position, self.document["buffers"][position].get("tensor_map"))

    def results(self, answers: Sequence[BufferAfter], contents: Sequence[Bytes | None]) -> list[Array]:
        """In the kernel's types, and in the shapes of the arrays that were given. The others are flat."""
        results = [
            arrays.array_of(answer.values or [] if data is None else data, self.element(position))
            for position, (answer, data) in enumerate(zip(answers, contents, strict=True))
        ]
        shapes = {position: array.shape for position, array in self.arrays.items()}
        return [result.reshape(shapes.get(position, -1)) for position, result in enumerate(results)]

    def _edit(self, file: _File, given: dict[int, Any], scalars: dict[str, Any], chooses_grid: bool) -> None:
        bindings = self._manifest.bindings
        kept = file.buffers if len(file.buffers) == len(bindings) else []
        if not kept and len(given) != len(bindings):
            require_all(self._manifest, len(given) or len(file.buffers))
        for position, buffer in given.items():
            with fitting(self._manifest, position):
                self._replaced[position] = self._replacement(position, buffer, kept[position] if kept else _Entry())
        self.document["buffers"] = [
            self._replaced[position].entry if position in given else self.document["buffers"][position]
            for position in range(len(bindings))
        ]
        self._follow_buffers(file, kept, scalars, chooses_grid)

    def _follow_buffers(self, file: _File, kept: list[_Entry], scalars: dict[str, Any], chooses_grid: bool) -> None:
        """Scalars, shapes and the grid, which may depend on the buffers' sizes."""
        bindings = self._manifest.bindings
        with refusing("/launch"):
            info = None if file.info is None else Info.unpack(self._manifest, file.info)
        lengths = possible_lengths(self._manifest)
        if info:
            old_items = {position: info.items(position) for position in range(len(bindings))}
            old_shapes, integers = info.shapes, {name: int(info.scalar(name)) for name in lengths}
        else:
            old_items = {position: self._items(position, entry) for position, entry in enumerate(kept)}
            old_shapes = {position: entry.shape for position, entry in enumerate(file.buffers) if entry.shape}
            stated = file.scalars or {}
            integers = {name: value for name, value in stated.items() if name in lengths and isinstance(value, int)}
        new_shapes = {position: new.shape for position, new in self._replaced.items()}
        self.notes += self._changed_ranks(old_shapes, new_shapes)
        changes = tensor_scalars(self._manifest, new_shapes, old_shapes, integers) | scalars
        if info:
            self._edit_info(info, changes)
        else:
            self._edit_plain(file, changes)
        untouched = {name: value for name, value in integers.items() if name not in changes}
        new_items = {at: new.scalars // bindings[at].lanes for at, new in self._replaced.items()}
        resized = {at: items for at, items in old_items.items() if new_items.get(at, items) != items}
        self.notes += self._stale_scalars(untouched, resized)
        if chooses_grid:
            self._choose_grid(file, old_items, old_items | new_items)

    def _replacement(self, position: int, buffer: Any, old: _Entry) -> _Replacement:
        binding = self._manifest.bindings[position]
        tensor_map = buffer.settings() if isinstance(buffer, TensorMap) else old.tensor_map
        require_kind(binding, tensor_map is not None)
        try:
            array = np.asarray(array_in(buffer))
        except (ValueError, TypeError) as fault:
            raise MisfitError(f"takes an array in the host's memory. {fault}") from None
        if tensor_map is not None:
            tensor_map = tensor_map | {"type": tensor_map.get("type") or arrays.element_of(array.dtype).name}
        element = self._element(position, tensor_map)
        *outer, inner = array.shape or (1,)
        per_item = 2 if element.is_pair else 1
        shape = [*outer, inner // per_item]
        scalars, strides = math.prod(shape), contiguous_strides(shape)
        if inner % per_item or scalars % binding.lanes:
            raise MisfitError(
                f"holds vectors of {binding.lanes * per_item}, and its array has {counted(array.size, 'value')}."
            )
        entry: dict[str, Any] = {"data": arrays.view_of(array, element)}
        if tensor_map is not None:
            strides = strides_for_tma(shape, strides, element)
            shape = [*outer, inner]
            entry["tensor_map"] = tensor_map | {"shape": shape, "strides": strides}
        return _Replacement(array, entry, shape, strides, scalars)

    def _edit_plain(self, file: _File, scalars: dict[str, Any]) -> None:
        for position, new in self._replaced.items():
            if self._manifest.bindings[position].kind == "tensor":
                new.entry["shape"] = new.shape
        if scalars:
            self.document["scalars"] = (file.scalars or {}) | scalars

    def _edit_info(self, info: Info, scalars: dict[str, Any]) -> None:
        for name, value in scalars.items():
            with refusing("/launch/scalars", name):
                info.set_scalar(name, value)
        with refusing("/launch/buffers"):
            for position, new in self._replaced.items():
                info.set_buffer(position, new.scalars, new.shape, new.strides)
            self.document["info"] = base64.b64encode(b"".join(info.pack())).decode()

    def _changed_ranks(self, old_shapes: Shapes, new_shapes: Shapes) -> Iterator[str]:
        for position, shape in new_shapes.items():
            old = old_shapes.get(position, shape)
            if len(old) != len(shape):
                name = quote(self._manifest.bindings[position].name)
                change = f"{name} had the shape {tuple(old)}, and now has {tuple(shape)}"
                yield f"{change}. The kernel may have been built for {counted(len(old), 'dimension')}."

    def _stale_scalars(self, untouched: dict[str, int], old_items: dict[int, int]) -> Iterator[str]:
        bindings = self._manifest.bindings
        owners = {items * scale: bindings[at] for at, items in old_items.items() for scale in (1, bindings[at].lanes)}
        for name, value in untouched.items():
            if value in owners:
                was = f"which was the length of {quote(owners[value].name)}"
                yield f"The scalar {quote(name)} is still {value}, {was}. If it is that length, set it too."

    def _choose_grid(self, file: _File, old_items: dict[int, int], new_items: dict[int, int]) -> None:
        """The program that exported a launch made its grid from the lengths. A launch by hand says what it means."""
        before = cubes_to_cover(self._manifest, old_items.values())
        after = cubes_to_cover(self._manifest, new_items.values())
        if file.cube_count is None:
            self.document["cube_count"] = default_cube_count(self._manifest, new_items.values())
        elif before != after and file.cube_count == before and file.info is not None:
            self.document["cube_count"] = default_cube_count(self._manifest, new_items.values())
            self.notes.append(f"The cube count is {after} in place of {before}, to keep a unit for each item.")
        elif before != after:
            self.notes.append(f"The cube count is still {file.cube_count}, though the longest buffer has changed.")

    def _items(self, position: int, entry: _Entry) -> int:
        element = self._element(position, entry.tensor_map)
        if entry.data is not None:
            scalars = len(entry.data) // element.size
        elif entry.size is not None:
            scalars = entry.size // element.size
        else:
            values = len(entry.values) if entry.values is not None else entry.length or 0
            scalars = values // element.values
        return scalars // self._manifest.bindings[position].lanes

    def _element(self, position: int, tensor_map: Mapping[str, Any] | None) -> Element:
        with refusing("/launch/buffers", position):
            return self._manifest.element(
                str(tensor_map.get("type")) if tensor_map else self._manifest.bindings[position].element
            )


def _uninitialised(entry: dict[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in entry.items() if field != "unwritten"} | {"initialised": False}


def _checked(file: Mapping[str, Any]) -> _File:
    try:
        return msgspec.convert(file, _File)
    except msgspec.ValidationError as fault:
        raise refusal("invalid-value", f"This is not a launch. {fault}.", "/launch") from None
