"""A launch of a `ptx` or `cuda` kernel on arrays that stay where they are."""

from typing import Any

import msgspec

from cubekiln.core.diagnostics import refusal
from cubekiln.core.manifest import Manifest, Parameter
from cubekiln.core.record import plain
from cubekiln.gpu.binding import checked_tensor_map
from cubekiln.gpu.device_arrays import DeviceArray, describe
from cubekiln.launch.arguments import Arguments
from cubekiln.launch.arrays import MisfitError
from cubekiln.launch.extents import NO_CUBE_COUNT, grid
from cubekiln.launch.foreign import launched
from cubekiln.launch.mapped_array import TensorMap, array_in
from cubekiln.launch.python_args import Dim, ForeignLaunch, launch_args
from cubekiln.wire.launches import Launch


class BoundArgs:
    """Raises `KernelError` for what does not fit the kernel."""

    def __init__(self, manifest: Manifest, given: ForeignLaunch, cube_count: Dim | None, stream: int) -> None:
        if cube_count is None:
            raise refusal(NO_CUBE_COUNT, "Give a `cube_count`.", "/launch/cube_count")
        self.manifest = manifest
        self.arrays: list[DeviceArray] = []
        self._stream = stream
        self._entries: list[dict[str, Any]] = []
        args = launch_args(manifest, [] if given.args is None else given.args, self._add)
        document = {"cube_count": grid(cube_count), "buffers": self._entries, "args": args, **given.geometry()}
        try:
            launch = msgspec.convert(msgspec.to_builtins(document, enc_hook=plain), Launch)
        except (msgspec.ValidationError, TypeError) as fault:
            raise refusal("invalid-value", f"This is not a launch. {fault}.", "/launch") from None
        self.manifest = launched(manifest, launch, "/launch")
        self.cube_count = launch.cube_count
        arguments = Arguments(self.manifest, "/launch")
        arguments.check_grid(self.cube_count)
        for position, entry in enumerate(launch.buffers):
            with arguments.checking("buffers", position):
                arguments.take_tensor_map(position, entry)
        self.tensor_maps = arguments.tensor_maps
        self.passed = arguments.for_parameters(b"", launch.args, [len(array.memory) for array in self.arrays])
        self.metadata = b""
        arguments.report.raise_errors()

    def _add(self, value: Any, _: Parameter) -> int:
        array = describe(array_in(value), self._stream)
        if isinstance(value, TensorMap):
            self._entries.append({"tensor_map": checked_tensor_map(self.manifest, value, array)})
        elif array.is_contiguous:
            self._entries.append({"type": array.element.name})
        else:
            raise MisfitError("is a pointer, which has no strides. Make its array contiguous.")
        self.arrays.append(array)
        return len(self.arrays) - 1
