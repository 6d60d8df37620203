"""What a compile gives."""

from collections.abc import Callable
from functools import cached_property

from cubekiln._gpu.kernel import Kernel
from cubekiln._records import CompileAnswer


class Built:
    """One kernel, compiled for one target. `cuda`, `sass` and `listing` are made when they are first read."""

    def __init__(self, compile_to: Callable[..., CompileAnswer]) -> None:
        self._compile_to = compile_to
        answer = compile_to("ptx", "cubin")
        self.key = answer.key
        self.cache = answer.cache
        """`hit` when no machine code had to be made."""
        self.manifest = answer.manifest
        self.resources = answer.resources
        self.diagnostics = answer.diagnostics
        """Warnings."""
        self.ptx = answer.ptx
        self.cubin = answer.cubin

    @cached_property
    def cuda(self) -> str:
        return self._compile_to("cuda").cuda

    @cached_property
    def sass(self) -> str:
        return self._compile_to("sass").sass

    @cached_property
    def listing(self) -> str:
        """The kernel after the passes, with a line for each op."""
        return self._compile_to("listing").listing

    def load(self, device: int | None = None) -> Kernel:
        """Loads the cubin on a GPU, by default the current one. Needs CuPy, and raises `GpuError` without it."""
        return Kernel(self.cubin, self.manifest, device)

    def __repr__(self) -> str:
        return f"<Built {self.manifest.entry} for {self.manifest.target}, with {self.resources.registers} registers>"
