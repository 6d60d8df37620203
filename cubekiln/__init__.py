"""Compile, run and profile GPU kernels from Python. These need no server, and `Client` uses one.

Nothing here imports `app` or `ir`, since the caller may have packages of those names.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cubekiln.client.built import Built as Built
    from cubekiln.client.local import Local as Local
    from cubekiln.client.local import compile as compile
    from cubekiln.client.local import profile as profile
    from cubekiln.client.local import run as run
    from cubekiln.client.remote import Client as Client
    from cubekiln.client.result import Profile as Profile
    from cubekiln.client.result import Result as Result
    from cubekiln.client.result import RunError as RunError
    from cubekiln.core.diagnostics import Diagnostic as Diagnostic
    from cubekiln.core.diagnostics import KernelError as KernelError
    from cubekiln.core.errors import CubekilnError as CubekilnError
    from cubekiln.core.errors import GpuError as GpuError
    from cubekiln.core.errors import ServiceError as ServiceError
    from cubekiln.core.manifest import Manifest as Manifest
    from cubekiln.gpu.kernel import Kernel as Kernel
    from cubekiln.launch.mapped_array import TensorMap as TensorMap
    from cubekiln.launch.python_args import Struct as Struct
    from cubekiln.wire.compiles import Resources as Resources
    from cubekiln.wire.counters import Counters as Counters
    from cubekiln.wire.findings import Access as Access
    from cubekiln.wire.findings import Finding as Finding

    __version__: str
else:
    # The command and the compiler start in this package, and cannot wait for NumPy and HTTPX.
    _HOMES = {
        "Access": "cubekiln.wire.findings",
        "Built": "cubekiln.client.built",
        "Client": "cubekiln.client.remote",
        "Counters": "cubekiln.wire.counters",
        "CubekilnError": "cubekiln.core.errors",
        "Diagnostic": "cubekiln.core.diagnostics",
        "Finding": "cubekiln.wire.findings",
        "GpuError": "cubekiln.core.errors",
        "Kernel": "cubekiln.gpu.kernel",
        "KernelError": "cubekiln.core.diagnostics",
        "Local": "cubekiln.client.local",
        "Manifest": "cubekiln.core.manifest",
        "Profile": "cubekiln.client.result",
        "Resources": "cubekiln.wire.compiles",
        "Result": "cubekiln.client.result",
        "RunError": "cubekiln.client.result",
        "ServiceError": "cubekiln.core.errors",
        "Struct": "cubekiln.launch.python_args",
        "TensorMap": "cubekiln.launch.mapped_array",
        "compile": "cubekiln.client.local",
        "profile": "cubekiln.client.local",
        "run": "cubekiln.client.local",
    }
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module 'cubekiln' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
