"""Why a request was not served. One form crosses processes, Redis and HTTP."""

from collections.abc import Iterable
from dataclasses import replace
from http import HTTPStatus

import msgspec

from app.sizes import with_bounded_sources
from cubekiln.core.diagnostics import MAX_DIAGNOSTICS, Diagnostic, quote
from cubekiln.wire.problems import ProblemAnswer

_STATUSES = {"not-json": 400, "too-many-ops": 413, "too-deep": 413, "too-many-params": 413, "text-too-large": 413}


class Problem(msgspec.Struct, frozen=True, tag=True):
    status: int
    diagnostics: list[Diagnostic]
    truncated: bool = False

    def answer(self) -> ProblemAnswer:
        return ProblemAnswer(
            title=HTTPStatus(self.status).phrase,
            status=self.status,
            detail=self.diagnostics[0].message,
            diagnostics=self.diagnostics,
            truncated=self.truncated,
        )


class ProblemError(Exception):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.diagnostics[0].message)
        self.problem = problem


def error(code: str, message: str, pointer: str = "") -> Diagnostic:
    return Diagnostic(code, "error", message, pointer)


def refuse(status: int, code: str, message: str, pointer: str = "") -> ProblemError:
    return ProblemError(Problem(status, [error(code, message, pointer)]))


def invalid(diagnostics: list[Diagnostic], truncated: bool = False) -> ProblemError:
    status = min(_STATUSES.get(diagnostic.code, 422) for diagnostic in diagnostics)
    shown = with_bounded_sources(diagnostics[:MAX_DIAGNOSTICS])
    return ProblemError(Problem(status, shown, truncated or len(diagnostics) > MAX_DIAGNOSTICS))


def no_such_key(pointer: str = "") -> ProblemError:
    message = "Nothing is stored under this key, or it has expired. Send the kernel again."
    return refuse(404, "no-such-key", message, pointer)


def store_failure(code: str, cause: str) -> Problem:
    return Problem(503, [error(code, cause)])


def malformed_key(key: str, pointer: str = "") -> ProblemError:
    message = f"The key {quote(key)} is malformed. Copy the whole `key` of an answer, with nothing around it."
    return refuse(404, "no-such-key", message, pointer)


def our_bug(cause: str) -> ProblemError:
    return refuse(500, "internal-error", f"This is a bug in cubekiln, so please report it with the request. {cause}")


def under(prefix: str, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """The diagnostics of a document that stands at `prefix` in a larger one."""
    return [replace(diagnostic, pointer=prefix + diagnostic.pointer) for diagnostic in diagnostics]
