"""A packed launch on the GPU: its buffers go up, the kernel runs, and they come back."""

from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from app.runtime.packing import PackedLaunch, launch_errors
from cubekiln.core.diagnostics import refusing
from cubekiln.core.manifest import Manifest
from cubekiln.gpu.function import Function, upload

MIN_ALLOCATION_BYTES = 256


class Loaded:
    """A kernel and its arguments on the GPU, until it is closed. `cuda` is the module `cupy.cuda`."""

    def __init__(self, cuda: Any, cubin: bytes, manifest: Manifest, packed: PackedLaunch) -> None:
        self._cuda = cuda
        self._runtime = cuda.runtime
        self._manifest = manifest
        self._packed = packed
        self._blocks: list[int] = []
        self._function = Function(cuda, cubin, manifest)
        try:
            self._addresses = self._place_buffers()
            place_metadata = partial(self._place, packed.metadata)
            with launch_errors(), refusing(""):
                self._parameters = self._function.parameters(
                    self._addresses, packed.tensor_maps, packed.arguments, place_metadata
                )
        except BaseException:
            self.close()
            raise

    def launch(self, times: int = 1) -> float:
        """The milliseconds between two events around the launches."""
        start, end = self._cuda.Event(), self._cuda.Event()
        start.record()
        for _ in range(times):
            self._function.launch(self._manifest, self._packed.cube_count, self._parameters)
        end.record()
        self._runtime.deviceSynchronize()
        return float(self._cuda.get_elapsed_time(start, end))

    def buffers(self) -> tuple[bytes, ...]:
        placed = zip(self._addresses, self._packed.buffers, strict=True)
        return tuple(self._download(address, len(data)) for address, data in placed)

    def rewind(self) -> None:
        """Give the buffers that the kernel writes their first contents, so that the next launch does the same work."""
        for binding, original in self._originals.items():
            size = len(self._packed.buffers[binding])
            self._runtime.memcpy(self._addresses[binding], original, size, self._runtime.memcpyDeviceToDevice)

    def close(self) -> None:
        with suppress(self._runtime.CUDARuntimeError):  # After a fault every call fails, and the context is lost.
            while self._blocks:
                self._runtime.free(self._blocks.pop())

    @cached_property
    def _originals(self) -> dict[int, int]:
        """By binding, the address of a copy on the GPU."""
        written = (at for at, binding in enumerate(self._manifest.bindings) if binding.written)
        return {at: self._place(self._packed.buffers[at]) for at in written}

    def _place_buffers(self) -> list[int]:
        """Each binding's address. Those of one allocation share a block."""
        addresses = [0] * len(self._packed.buffers)
        for allocation in self._packed.allocations:
            block = self._allocate(allocation.size)
            for binding, offset in allocation.offsets.items():
                addresses[binding] = block + offset
                upload(self._runtime, block + offset, self._packed.buffers[binding])
        return addresses

    def _place(self, data: bytes | memoryview) -> int:
        block = self._allocate(len(data))
        upload(self._runtime, block, data)
        return block

    def _allocate(self, size: int) -> int:
        """Zeroed, so that gaps and padding do not hold what an earlier launch left."""
        size = max(size, MIN_ALLOCATION_BYTES)
        block = int(self._runtime.malloc(size))
        self._blocks.append(block)
        self._runtime.memset(block, 0, size)
        return block

    def _download(self, address: int, size: int) -> bytes:
        host = np.empty(size, np.uint8)
        self._runtime.memcpy(host.ctypes.data, address, size, self._runtime.memcpyDeviceToHost)
        return host.tobytes()
