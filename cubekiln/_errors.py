"""What the API raises."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cubekiln._records import Diagnostic, ProblemAnswer

if TYPE_CHECKING:
    from cubekiln._result import Result

USERS_FAULTS = (400, 413, 422)


class CubekilnError(Exception):
    """The base of the others."""


class KernelError(CubekilnError):
    """The kernel or its launch is refused."""

    def __init__(self, diagnostics: Sequence[Diagnostic], truncated: bool = False) -> None:
        super().__init__(diagnostics, truncated)
        self.diagnostics = list(diagnostics)
        self.truncated = truncated
        """There were more diagnostics than an answer holds."""

    def __str__(self) -> str:
        lines = [str(diagnostic) for diagnostic in self.diagnostics]
        return "\n".join([*lines, "and more"] if self.truncated else lines)


class RunError(CubekilnError):
    """A run had findings, or did not reach its end."""

    def __init__(self, result: "Result") -> None:
        super().__init__(result)
        self.result = result


class ServiceError(CubekilnError):
    """The service could not be reached, refused the token, or failed."""


class GpuError(CubekilnError):
    """A kernel cannot be loaded or launched in this process."""


def refusal(code: str, message: str, pointer: str) -> KernelError:
    return KernelError([Diagnostic(code, "error", message, pointer=pointer)])


def error_for(problem: ProblemAnswer) -> KernelError | ServiceError:
    if problem.status in USERS_FAULTS:
        return KernelError(problem.diagnostics, problem.truncated)
    return ServiceError(problem.diagnostics[0].message)
