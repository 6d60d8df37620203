"""The rules by which a launch must fit its kernel, wherever its buffers' contents are."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from cubekiln.core.diagnostics import Invalid, Place, Report, quote
from cubekiln.core.elements import Element
from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import TARGETS
from cubekiln.core.text import counted
from cubekiln.launch import tensor_maps
from cubekiln.launch.args import ArgReader
from cubekiln.launch.geometry import MAX_CUBE_COUNT, MAX_RANK, contiguous_strides, span
from cubekiln.launch.info import Info
from cubekiln.launch.layouts import TensorMapLayout
from cubekiln.launch.parameters import Argument, own_arguments
from cubekiln.wire.launches import Arg, Buffer

_MOST_NAMES = 16


class Arguments:
    """Makes the info block and the tensor maps of one launch. Its `report` collects each misfit, below `root`."""

    def __init__(self, manifest: Manifest, root: str = "") -> None:
        self._manifest = manifest
        self._root = Place(root)
        self.report = Report()
        self.info = Info(manifest)
        self.tensor_maps: dict[int, TensorMapLayout] = {}
        """By binding."""

    def checking(self, *steps: str | int) -> AbstractContextManager[None]:
        return self.report.checking(self._root.at(*steps))

    def check_grid(self, cube_count: Sequence[Any]) -> None:
        for axis, (count, cluster) in enumerate(zip(cube_count, self._manifest.cluster_dim, strict=True)):
            with self.checking("cube_count", axis):
                rule = f"The cube count in {'xyz'[axis]} must be"
                if not isinstance(count, int) or not 0 <= count <= MAX_CUBE_COUNT[axis]:
                    raise Invalid("launch-cube-count", f"{rule} from 0 to {MAX_CUBE_COUNT[axis]}, not {quote(count)}.")
                if count % cluster:
                    raise Invalid("launch-cube-count", f"{rule} a multiple of the cluster size {cluster}, not {count}.")

    def take_tensor_map(self, position: int, given: Buffer) -> bool:
        """Whether the entry's map, if it has one, is valid. Raises `Invalid` if it should have one, or none."""
        binding = self._manifest.bindings[position]
        if given.tensor_map is None:
            if binding.kind == "tensor_map":
                raise Invalid("launch-buffer", f"{quote(binding.name)} is a tensor map. Add `tensor_map` to its entry.")
            return True
        if binding.kind != "tensor_map":
            message = f"{quote(binding.name)} is a {binding.kind}. Remove `tensor_map` from its entry."
            raise Invalid("launch-buffer", message, "tensor_map")
        broken = tensor_maps.broken_rules(given.tensor_map, TARGETS[self._manifest.target])
        for fault in broken:
            self.report.error(fault, self._root.at("buffers", position, "tensor_map"))
        if not broken:
            self.tensor_maps[position] = tensor_maps.layout_of(given.tensor_map)
        return not broken

    def describe(self, position: int, given: Buffer, scalars: int) -> None:
        """Notes the lengths and the shape of a binding that has so many `scalars` of memory. Raises `Invalid`."""
        if tensor_map := given.tensor_map:
            shape, strides = tensor_map.shape, tensor_maps.strides_of(tensor_map)
            self._check_shape(tensor_maps.stored_shape(tensor_map), strides, scalars, "tensor_map")
        else:
            shape = [scalars] if given.shape is None else given.shape
            if len(shape) > MAX_RANK:
                raise Invalid("launch-shape", f"A tensor may have {MAX_RANK} dimensions, not {len(shape)}.", "shape")
            strides = contiguous_strides(shape) if given.strides is None else given.strides
            if self._manifest.bindings[position].kind == "tensor":
                self._check_shape(shape, strides, scalars)
        if not self._manifest.takes_args:
            self.info.set_buffer(position, scalars, shape, strides)

    def for_parameters(self, info: bytes, args: Sequence[Arg] | None, sizes: Sequence[int]) -> tuple[Argument, ...]:
        """`sizes` are the buffers' bytes."""
        if self._manifest.takes_args:
            return ArgReader(self._manifest, sizes).read(args, self.report, self._root)
        return own_arguments(self._manifest, info)

    def set_scalars(self, given: Mapping[str, Any] | None) -> None:
        for name, value in (given or {}).items():
            with self.checking("scalars", name):
                self.info.set_scalar(name, value)
        missing = [
            f"{quote(slot.name)} ({slot.type})" for slot in self._manifest.scalars if slot.name not in (given or ())
        ]
        if missing:
            fault = Invalid("launch-scalar", f"Add to `scalars`: {', '.join(missing[:_MOST_NAMES])}.")
            self.report.error(fault, self._root if given is None else self._root.at("scalars"))

    def check_overlaps(self, spans: Mapping[int, range]) -> None:
        """`spans` are the bindings' bytes in one memory. Raises `Invalid`, with the position of the one at fault.

        The compiler assumes that nothing overlaps a buffer that is written, unless it was told otherwise.
        """
        bindings = self._manifest.bindings
        written = [] if self._manifest.overlapping_buffers else [at for at in spans if bindings[at].written]
        for position in written:
            ours = spans[position]
            for other, theirs in spans.items():
                if other != position and max(ours.start, theirs.start) < min(ours.stop, theirs.stop):
                    overlap = f"{quote(bindings[position].name)} is written, and overlaps {quote(bindings[other].name)}"
                    raise Invalid(
                        "launch-overlap", f"{overlap}. Set the option `overlapping_buffers`.", position, "allocation"
                    )

    def _check_shape(self, shape: list[int], strides: list[int], scalars: int, *steps: str) -> None:
        if len(strides) != len(shape):
            message = f"`strides` must have {len(shape)} entries, as the shape does, not {len(strides)}."
            raise Invalid("launch-shape", message, *steps, "strides")
        for field, entries in (("shape", shape), ("strides", strides)):
            for axis, entry in enumerate(entries):
                self.info.word(entry, *steps, field, axis)
        if (reach := span(shape, strides)) > scalars:
            message = f"This shape and its strides reach {reach} scalars, but the buffer has {scalars}."
            raise Invalid("launch-shape", f"{message} Give a longer buffer or a smaller shape.", *steps, "shape")


def element_in(manifest: Manifest, position: int, given: Buffer) -> Element:
    """A tensor map has that of its launch."""
    return manifest.element(given.tensor_map.type if given.tensor_map else manifest.bindings[position].element)


def require_count(manifest: Manifest, given: int) -> None:
    if given != len(manifest.bindings):
        wanted = counted(len(manifest.bindings), "buffer")
        message = f"The kernel has {wanted}, not {given}. Give them in this order: {binding_names(manifest)}."
        raise Invalid("launch-buffer-count", message)


def binding_names(manifest: Manifest) -> str:
    return ", ".join(quote(binding.name) for binding in manifest.bindings[:_MOST_NAMES]) or "none"
