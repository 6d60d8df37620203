"""What a compile gives."""

import base64
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cubekiln.client.connection import Connection, Session, Subject
from cubekiln.core.errors import ServiceError

if TYPE_CHECKING:
    from cubekiln.gpu.kernel import Kernel


class Built:
    """One kernel, compiled for one target. `cuda`, `sass` and `listing` are made when they are first read."""

    def __init__(self, subject: Subject, connection: Connection) -> None:
        answer = Session(connection).compile(subject, ["ptx", "cubin"])
        self._subject = replace(subject, target=answer.manifest.target)
        self._connection = connection
        self.key = answer.key
        self.cache = answer.cache
        """`hit` when no machine code had to be made."""
        self.manifest = answer.manifest
        self.resources = answer.resources
        self.diagnostics = answer.diagnostics
        """Warnings."""
        self.ptx = answer.ptx or ""
        self.cubin = base64.b64decode(answer.cubin or "")

    @cached_property
    def cuda(self) -> str:
        return self._made("cuda")

    @cached_property
    def sass(self) -> str:
        return self._made("sass")

    @cached_property
    def listing(self) -> str:
        """The kernel after the passes, with a line for each op."""
        return self._made("listing")

    def made_from(self, file: Path) -> Self:
        """Says which file its PTX was compiled from, so that findings may quote that."""
        self._subject = replace(self._subject, file=file)
        return self

    def load(self, device: int | None = None) -> "Kernel":
        """Loads the cubin on a GPU, by default the current one. Needs CuPy, and raises `GpuError` without it."""
        from cubekiln.gpu.kernel import Kernel  # Late, to keep a compile quick.

        return Kernel(self.cubin, self.manifest, device)

    def _made(self, output: str) -> str:
        answer = Session(self._connection).compile(self._subject, [output])
        if answer.key != self.key:
            raise ServiceError(f"Another release of cubekiln compiled this. Compile it again to get its `{output}`.")
        if answer[output] is None:
            raise AttributeError(f"A `{self.manifest.abi}` kernel has no `{output}`.")
        return str(answer[output])

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no server's address or token. What is still to be made is then made on this machine."""
        return vars(self) | {"_connection": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from cubekiln.client.hosts import DEFAULT_HOSTS  # Late, since a `Client` needs none.

        vars(self).update(state, _connection=DEFAULT_HOSTS)

    def __repr__(self) -> str:
        return f"<Built {self.manifest.entry} for {self.manifest.target}, with {self.resources.registers} registers>"
