"""A cubin in the caller's own CUDA context, loaded and launched by CuPy."""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, get_args

from cubekiln.core.diagnostics import quote, refusing
from cubekiln.core.elements import ELEMENTS
from cubekiln.core.errors import GpuError, require_linux
from cubekiln.core.manifest import BindingKind, Manifest, ParameterKind
from cubekiln.core.targets import TARGETS
from cubekiln.gpu import streams
from cubekiln.gpu.args_binding import BoundArgs
from cubekiln.gpu.binding import BoundLaunch
from cubekiln.gpu.device_arrays import LEGACY_STREAM, DeviceArray
from cubekiln.gpu.function import Function, upload
from cubekiln.launch.arrays import MisfitError
from cubekiln.launch.bindings import Buffers, by_position, fitting
from cubekiln.launch.mapped_array import array_in
from cubekiln.launch.python_args import Dim, ForeignLaunch

_NO_BINARY_FOR_GPU = 209


class Kernel:
    """What `Built.load` gives. It stays loaded for as long as it is kept."""

    def __init__(self, cubin: bytes, manifest: Manifest, device: int | None = None) -> None:
        require_linux("Loading a kernel", GpuError)
        _require_known_arguments(manifest)
        try:
            from cupy import cuda
        except ImportError as fault:
            raise GpuError(f"Loading a kernel needs CuPy: install `cubekiln[gpu]`. {fault}") from None
        self._cuda = cuda
        self.manifest = manifest
        self._metadata: dict[bytes, int] = {}
        """Each set of shapes and strides has its own block, which a launch in flight or in a graph may still read."""
        with self._cuda_errors():
            self.device = int(cuda.Device(device).id)
            with cuda.Device(self.device):
                self._function = Function(cuda, cubin, manifest)
        weakref.finalize(self, _free, cuda.runtime, self._metadata).atexit = False

    def launch(
        self,
        buffers: Buffers = (),
        scalars: Mapping[str, Any] | None = None,
        cube_count: int | Sequence[int] | None = None,
        *,
        args: Sequence[Any] | None = None,
        cube_dim: Dim | None = None,
        shared_bytes: int | None = None,
        cluster_dim: Dim | None = None,
        cooperative: bool | None = None,
        stream: Any = None,
    ) -> None:
        """Queues the kernel on the arrays themselves, and does not wait for it. The arguments are as for `run`.

        The default `stream` is PyTorch's current one if any array is PyTorch's, else CuPy's.
        """
        foreign = ForeignLaunch(args, cube_dim, shared_bytes, cluster_dim, cooperative)
        foreign.check(self.manifest, buffers, scalars)
        arrays = map(array_in, [*by_position(self.manifest, buffers).values(), *foreign.values()])
        with self._cuda_errors(), self._cuda.Device(self.device):
            handle = streams.current(self._cuda, arrays, self.device) if stream is None else streams.handle_of(stream)
            bound: BoundLaunch | BoundArgs
            if self.manifest.takes_args:
                bound = BoundArgs(self.manifest, foreign, cube_count, handle)
            else:
                bound = BoundLaunch(self.manifest, buffers, scalars, cube_count, handle)
            self._require_our_device(bound.manifest, bound.arrays)
            if 0 in bound.cube_count:
                return
            addresses = [array.address for array in bound.arrays]
            with refusing("/launch"):
                place_metadata = partial(self._on_the_gpu, bound.metadata or b"\0")
                parameters = self._function.parameters(addresses, bound.tensor_maps, bound.passed, place_metadata)
            queue = self._borrowed(handle)
            for busy in {array.busy_stream for array in bound.arrays} - {None, handle or LEGACY_STREAM}:
                queue.wait_event(self._borrowed(busy).record())
            self._function.launch(bound.manifest, bound.cube_count, parameters, queue)

    __call__ = launch

    def _borrowed(self, handle: Any) -> Any:
        return self._cuda.Stream.from_external(streams.Handle(handle))

    def _require_our_device(self, launched: Manifest, arrays: list[DeviceArray]) -> None:
        for position, array in enumerate(arrays):
            device = array.device
            if device is None and array.span:
                device = self._cuda.runtime.pointerGetAttributes(array.address).device
            with fitting(launched, position):
                if device not in (None, self.device):
                    raise MisfitError(f"has an array that is not on GPU {self.device}, where the kernel is loaded.")

    def _on_the_gpu(self, metadata: bytes) -> int:
        if metadata not in self._metadata:
            runtime = self._cuda.runtime
            block = int(runtime.malloc(len(metadata)))
            upload(runtime, block, metadata)
            runtime.streamSynchronize(0)  # The copy may return before it lands, and other streams would not wait.
            self._metadata[metadata] = block
        return self._metadata[metadata]

    @contextmanager
    def _cuda_errors(self) -> Iterator[None]:
        try:
            yield
        except (self._cuda.runtime.CUDARuntimeError, self._cuda.driver.CUDADriverError) as fault:
            message = str(fault)
            if fault.status == _NO_BINARY_FOR_GPU:
                message = f"This GPU cannot run a kernel for {self.manifest.target}. Compile it for the GPU's own."
            raise GpuError(message) from fault


def _require_known_arguments(manifest: Manifest) -> None:
    """Other names in an answer can be passed over. An argument that is made wrongly would corrupt memory."""
    unknown = {parameter.kind for parameter in manifest.parameters} - set(get_args(ParameterKind))
    unknown |= {binding.kind for binding in manifest.bindings} - set(get_args(BindingKind))
    unknown |= {
        manifest.concrete(binding.element) for binding in manifest.bindings if binding.element
    } - ELEMENTS.keys()
    if any(binding.kind == "tensor_map" for binding in manifest.bindings):
        unknown |= {manifest.target} - TARGETS.keys()
    if unknown:
        raise GpuError(
            f"This release of cubekiln cannot make an argument of the kind {quote(min(unknown))}. Upgrade it."
        )


def _free(runtime: Any, blocks: dict[bytes, int]) -> None:
    with suppress(runtime.CUDARuntimeError):  # After a fault every call fails, and the context is lost.
        for block in blocks.values():
            runtime.free(block)
