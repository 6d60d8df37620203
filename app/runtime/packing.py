"""The one packer for both devices: a launch and a manifest in, bytes out, and the way back."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from app.runtime import allocations
from app.runtime.allocations import Allocation
from app.runtime.results import ByteRanges
from cubekiln.core.diagnostics import Invalid, KernelError, quote
from cubekiln.core.elements import Element
from cubekiln.core.manifest import Binding, Manifest
from cubekiln.launch import tensor_maps, values
from cubekiln.launch.arguments import Arguments, element_in, require_count
from cubekiln.launch.info import split
from cubekiln.launch.layouts import TensorMapLayout
from cubekiln.launch.parameters import Argument
from cubekiln.wire.binary import Bytes
from cubekiln.wire.launches import Buffer, Launch

DEFAULT_MAX_BYTES = 256 * 2**20
MAX_VALUES = 2**25
"""Of all the buffers that are answered as `values`. Writing that many takes most of a job's default memory."""


class LaunchError(KernelError):
    """The launch does not fit its kernel or its device. Pointers are from the launch's own root."""


@dataclass(frozen=True, slots=True)
class PackedLaunch:
    cube_count: tuple[int, int, int]
    buffers: tuple[Bytes, ...]
    """One for each binding. Those that overlap agree on the bytes that they share."""
    allocations: tuple[Allocation, ...]
    """Each binding is in exactly one."""
    tensor_maps: Mapping[int, TensorMapLayout]
    """By binding."""
    info: bytes
    """The `info` parameter: scalars and static metadata."""
    metadata: bytes
    """What the `metadata` parameter points to: shapes, then strides."""
    arguments: tuple[Argument, ...]
    """One for each parameter of the entry."""


def pack(
    manifest: Manifest,
    launch: Launch,
    max_bytes: int = DEFAULT_MAX_BYTES,
    will_be_unpacked: bool = True,
    attachment: Bytes | None = None,
) -> PackedLaunch:
    """Raises `LaunchError` with every misfit. `max_bytes` bounds all the buffers together.

    For a `ptx` or `cuda` kernel, `manifest` is the one that `launched` gives.
    `attachment` is a binary body's. The packed buffers are slices of it.
    """
    with launch_errors():
        return _Packer(manifest, launch, max_bytes, MAX_VALUES if will_be_unpacked else math.inf, attachment).pack()


@contextmanager
def launch_errors() -> Iterator[None]:
    try:
        yield
    except KernelError as error:
        raise LaunchError(error.diagnostics, error.truncated) from None


def unpack(
    manifest: Manifest,
    launch: Launch,
    contents: Sequence[Bytes],
    unwritten: Sequence[ByteRanges],
    attach: Callable[[int, Bytes], int | None],
) -> list[Buffer]:
    """Each buffer after a run: with `values` if it came with those or a `length`, else with the `size` of its bytes.

    `attach` takes the binding and the bytes of each of the latter, and gives their `at`.
    """
    answers = []
    left = unwritten or [()] * len(contents)
    for position, (given, data, ranges) in enumerate(zip(launch.buffers, contents, left, strict=True)):
        element = element_in(manifest, position, given)
        name = manifest.bindings[position].name
        described = replace(given, type=element.name, name=name, initialised=True, unwritten=list(ranges) or None)
        if given.data is None and given.size is None:
            answers.append(replace(described, values=values.decode(data, element), length=None))
        else:
            answers.append(replace(described, data=None, size=len(data), at=attach(position, data)))
    return answers


def unwritten_ranges(launch: Launch, packed: PackedLaunch) -> dict[int, ByteRanges]:
    """By binding, for those that have any."""
    ranges = {
        binding: tuple(given.unwritten or ()) if given.initialised else ((0, len(contents)),)
        for binding, (given, contents) in enumerate(zip(launch.buffers, packed.buffers, strict=True))
    }
    return {binding: some for binding, some in ranges.items() if some}


def _check_unwritten(given: Buffer, size: int) -> None:
    if given.unwritten and not given.initialised:
        raise Invalid("launch-buffer", 'Give `unwritten` or `"initialised": false`, not both.', "unwritten")
    previous_end = 0
    for position, (start, end) in enumerate(given.unwritten or ()):
        if not previous_end <= start <= end <= size:
            message = f"Each range is `[start, end]` in bytes, after the one before it and within the buffer's {size}."
            raise Invalid("launch-buffer", message, "unwritten", position)
        previous_end = end


def _amount(size: int) -> str:
    """In the unit of the limit's flag, where that is exact."""
    return f"{size:,} bytes" if size % 2**20 else f"{size >> 20} MB"


def _check_offset(given: Buffer) -> None:
    multiple = tensor_maps.address_multiple(given.tensor_map) if given.tensor_map else 1
    if (offset := given.offset or 0) < 0:
        raise Invalid("launch-buffer", f"`offset` must not be negative. It is {quote(offset)}.", "offset")
    if offset % multiple:
        raise Invalid("tensor-map", f"This tensor map's `offset` must be a multiple of {multiple}.", "offset")


class _Packer:
    """It makes the buffers' contents. `Arguments` has the rules for all that describes them."""

    def __init__(
        self, manifest: Manifest, launch: Launch, max_bytes: int, max_values: float, attachment: Bytes | None
    ) -> None:
        self.attachment = attachment
        self.manifest = manifest
        self.launch = launch
        self.max_bytes = max_bytes
        self.max_values = max_values
        self.used_bytes = 0
        self.used_values = 0
        self.arguments = Arguments(manifest)

    def pack(self) -> PackedLaunch:
        launch, arguments = self.launch, self.arguments
        arguments.check_grid(launch.cube_count)
        buffers = self._buffers()
        with arguments.checking():
            info, metadata = self._info()
        arguments.report.raise_errors()
        sizes = list(map(len, buffers))
        passed = arguments.for_parameters(info, launch.args, sizes)
        blocks = tuple(allocations.group(launch.buffers, sizes))
        for block in blocks:
            if len(block.offsets) > 1:
                with arguments.checking("buffers"):
                    arguments.check_overlaps({b: range(at, at + len(buffers[b])) for b, at in block.offsets.items()})
                    allocations.share_contents(block, launch.buffers, buffers)
        arguments.report.raise_errors()
        return PackedLaunch(launch.cube_count, tuple(buffers), blocks, arguments.tensor_maps, info, metadata, passed)

    def _buffers(self) -> list[Bytes]:
        buffers = []
        with self.arguments.checking("buffers"):
            require_count(self.manifest, len(self.launch.buffers))
            for position, given in enumerate(self.launch.buffers):
                with self.arguments.checking("buffers", position):
                    if self.arguments.take_tensor_map(position, given):
                        _check_offset(given)
                        element = element_in(self.manifest, position, given)
                        buffers.append(self._contents(self.manifest.bindings[position], given, element))
                        self._describe(position, given, len(buffers[-1]) // element.size)
                        _check_unwritten(given, len(buffers[-1]))
        return buffers

    def _contents(self, binding: Binding, given: Buffer, element: Element) -> Bytes:
        if [given.values, given.data, given.length, given.size].count(None) != 3:
            raise Invalid("launch-buffer", "Give exactly one of `values`, `data`, `length` and `size`.")
        if given.at is not None and (given.size is None or self.attachment is None):
            raise Invalid("launch-buffer", "Remove `at`: it goes with `size`, in a binary body.", "at")
        if given.type is not None and self.manifest.concrete(given.type) != element.name:
            message = f"{quote(binding.name)} holds `{element.name}`, not {quote(given.type)}. Convert its contents."
            raise Invalid("launch-buffer", message, "type")
        item_bytes = element.size if given.tensor_map or self.manifest.takes_args else binding.item_bytes
        if given.data is not None or given.size is not None:
            field = "data" if given.size is None else "size"
            data = self._bytes(given)
            # CubeCL binds whole allocations, and its info block says how much of each one counts.
            if len(data) % item_bytes and self.launch.info is None and not self.manifest.takes_args:
                message = f"An item of {quote(binding.name)} takes {item_bytes} bytes. Give a multiple of that"
                raise Invalid("launch-buffer-size", f"{message}, not {len(data)}.", field)
            return data
        field, count = ("length", given.length or 0) if given.values is None else ("values", len(given.values))
        bits = element.value_bits
        if count < 0:
            raise Invalid("launch-buffer-size", f"`length` must not be negative. It is {quote(count)}.", field)
        if count * bits % (8 * item_bytes):
            message = f"The number of values of {quote(binding.name)} must be a multiple of {8 * item_bytes // bits}"
            raise Invalid("launch-buffer-size", f"{message}, not {quote(count)}.", field)
        self._reserve(count * bits // 8, field)
        if self.used_values + count > self.max_values:
            message = f"An answer may have {MAX_VALUES:,} `values` in all. Use smaller buffers, or give `data`."
            raise Invalid("launch-too-large", message, field)
        self.used_values += count
        try:
            return bytes(count * bits // 8) if given.values is None else values.encode(given.values, element)
        except Invalid as fault:
            raise Invalid(fault.code, fault.message, "values", *fault.steps) from None

    def _bytes(self, given: Buffer) -> Bytes:
        if given.size is None:
            data = values.from_base64(given.data or "", "data")
            self._reserve(len(data), "data")
            return data
        if given.size < 0:
            raise Invalid("launch-buffer-size", f"`size` must not be negative. It is {quote(given.size)}.", "size")
        self._reserve(given.size, "size")
        if given.at is None:
            return bytes(given.size)
        attachment = self.attachment or b""
        if not 0 <= given.at <= len(attachment) - given.size:
            message = f"The attachment has {len(attachment):,} bytes, and so no {given.size:,} at {quote(given.at)}."
            raise Invalid("launch-buffer", f"{message} Count from the end of the JSON.", "at")
        return attachment[given.at : given.at + given.size]

    def _reserve(self, size: int, field: str) -> None:
        if self.used_bytes + size > self.max_bytes:
            message = f"A launch's buffers may take {_amount(self.max_bytes)} in all."
            raise Invalid("launch-too-large", f"{message} Use smaller ones, or raise `--run-buffers-mb`.", field)
        self.used_bytes += size

    def _describe(self, position: int, given: Buffer, scalars: int) -> None:
        binding, has_info = self.manifest.bindings[position], self.launch.info is not None
        for field in ("shape", "strides"):
            if getattr(given, field) is not None and (has_info or binding.kind != "tensor"):
                why = "`info` has the shapes" if has_info else f"{quote(binding.name)} is not a tensor"
                raise Invalid("launch-shape", f"Remove `{field}`: {why}.", field)
        if not has_info:
            self.arguments.describe(position, given, scalars)

    def _info(self) -> tuple[bytes, bytes]:
        if self.launch.info is None:
            self.arguments.set_scalars(self.launch.scalars)
            return self.arguments.info.pack()
        if self.launch.scalars:
            raise Invalid("launch-info", "`info` holds the scalars. Give it or `scalars`, not both.", "scalars")
        return split(self.manifest, self.launch.info)
