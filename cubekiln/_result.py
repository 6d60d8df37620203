"""What a run gives."""

from pathlib import Path
from typing import Self

from cubekiln._errors import RunError
from cubekiln._launch.elements import Array
from cubekiln._records import Verdict


class Result:
    """Printing it gives each finding, with its ops, and a summary."""

    def __init__(self, verdict: Verdict, names: list[str], buffers: list[Array], file: Path | None) -> None:
        self._verdict = verdict
        self._file = file
        self.status = verdict.status
        """`ok` ran to its end, and can still have findings. `fault` was stopped. `inconclusive` ran out of budget."""
        self.reason = verdict.reason
        """Which budget an `inconclusive` run used up."""
        self.findings = verdict.findings
        self.checks = verdict.checks
        """The kinds of finding that the device looked for. A GPU looks for none."""
        self.buffers = buffers
        """After the run, with the inputs' shapes and types. Empty if its process was lost, as in a GPU's fault."""
        self.named = dict(zip(names, buffers, strict=False))
        """The same arrays, by the kernel's names for them."""
        self.device = verdict.device
        self.target = verdict.target
        self.stdout = verdict.stdout
        self.truncated = verdict.truncated
        """Findings or `stdout` were cut."""
        self.kernel_ms = verdict.kernel_ms
        """The kernel's own time on a GPU."""
        self.diagnostics = verdict.diagnostics
        """The compiler's warnings."""

    def check(self) -> Self:
        """Raises `RunError` unless the run reached its end with no finding."""
        if not self._verdict.passes():
            raise RunError(self)
        return self

    def __repr__(self) -> str:
        return "\n".join([*self._verdict.messages(self._file), self._verdict.summary()])
