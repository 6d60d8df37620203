"""A kernel's code in a CUDA context. CuPy never gets source, because it would compile with `-ftz=true`."""

import ctypes
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import TARGETS
from cubekiln.gpu import descriptors
from cubekiln.launch.layouts import TensorMapLayout
from cubekiln.launch.parameters import HELD_BYTES, Argument

_DRIVER = "libcuda.so.1"
_REQUIRED_CLUSTER_DIM = (11, 12, 13)
"""`CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH`, `HEIGHT` and `DEPTH`, which CuPy does not name."""


class Function:
    """`cuda` is the module `cupy.cuda`. The code is a cubin or PTX, and is unloaded when this is dropped."""

    def __init__(self, cuda: Any, code: bytes, manifest: Manifest) -> None:
        self._manifest = manifest
        module = cuda.function.Module()
        module.load(code)
        self._function = module.get_function(manifest.entry)
        self._driver = cuda.driver
        self._attributes: dict[int, int] = {}
        self._lock = threading.Lock()
        self._prepare(manifest)

    def parameters(
        self,
        addresses: Sequence[int],
        tensor_maps: Mapping[int, TensorMapLayout],
        arguments: Sequence[Argument],
        place_metadata: Callable[[], int],
    ) -> list[Any]:
        """As CuPy takes them. Raises `Invalid`, with its steps from the launch, for a map that the driver refuses."""

        def address_of(binding: int | None) -> int:
            return place_metadata() if binding is None else addresses[binding]

        def descriptor_of(binding: int) -> bytes:
            return bytes(self._descriptor(binding, tensor_maps[binding], addresses[binding]).tobytes())

        def value(argument: Argument) -> Any:
            data = argument.filled(address_of, descriptor_of)
            is_address = bool(argument.holds) and len(data) == HELD_BYTES["pointer"]
            return np.frombuffer(data, np.uint64)[0] if is_address else descriptors.by_value(data)

        return list(map(value, arguments))

    def launch(self, launched: Manifest, cube_count: Sequence[int], parameters: list[Any], stream: Any = None) -> None:
        """`launched` has this launch's cube, cluster and shared bytes. No count may be 0."""
        extras = {"enable_cooperative_groups": True} if launched.cooperative else {}
        with self._lock:
            self._prepare(launched)
            grid, cube = tuple(cube_count), launched.cube_dim
            self._function(grid, cube, parameters, shared_mem=launched.shared_bytes, stream=stream, **extras)

    def _prepare(self, launched: Manifest) -> None:
        """A cluster's size is in the code or in the function's attributes, so an ordinary launch has clusters too."""
        wanted = {self._driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: launched.shared_bytes}
        bounds = launched.launch_bounds
        if bounds and bounds.cluster_dim is None:
            is_clustered = bounds.needs_cluster or launched.cluster_dim != (1, 1, 1)
            if is_clustered or _REQUIRED_CLUSTER_DIM[0] in self._attributes:
                wanted |= zip(_REQUIRED_CLUSTER_DIM, launched.cluster_dim, strict=True)
        for attribute, value in wanted.items():
            if self._attributes.get(attribute) != value:
                self._driver.funcSetAttribute(self._function.ptr, attribute, value)
                self._attributes[attribute] = value

    def _descriptor(self, binding: int, layout: TensorMapLayout, address: int) -> Any:
        sm = TARGETS[self._manifest.target].sm
        return descriptors.encode(ctypes.CDLL(_DRIVER), layout, address, sm, "buffers", binding, "tensor_map")


def upload(runtime: Any, address: int, data: bytes | memoryview) -> None:
    host = np.frombuffer(data, np.uint8)
    runtime.memcpy(address, host.ctypes.data, host.size, runtime.memcpyHostToDevice)
