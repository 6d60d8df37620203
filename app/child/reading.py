"""From a request's bytes to its model and its verified kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from pydantic import ValidationError

from app.models.misplaced import with_homes
from app.models.validation import RequestModel, explain
from app.problems import invalid, under
from cubekiln.core import documents
from cubekiln.core.diagnostics import KernelError
from ir import compiler
from ir.compiler import ForeignKernel, Kernel

M = TypeVar("M", bound=RequestModel)


def read_request(body: bytes, model: type[M]) -> M:
    """If what surrounds the kernel is wrong, the same answer says what is wrong with the kernel."""
    with refusals_under(""):
        document = documents.parse(body)
    try:
        return model.model_validate(document)
    except ValidationError as failure:
        diagnostics, truncated = explain(failure, model, document), False
        if isinstance(document, dict) and isinstance(document.get("kernel"), dict):
            try:
                compiler.read_any(document["kernel"])
            except KernelError as refusal:
                diagnostics, truncated = diagnostics + under("/kernel", refusal.diagnostics), refusal.truncated
        raise invalid(with_homes(diagnostics), truncated) from None


def read_kernel(document: object) -> Kernel | ForeignKernel:
    with refusals_under("/kernel"):
        return compiler.read_any(document)


@contextmanager
def refusals_under(pointer: str, kind: type[KernelError] = KernelError) -> Iterator[None]:
    try:
        yield
    except kind as refusal:
        raise invalid(with_homes(under(pointer, refusal.diagnostics)), refusal.truncated) from None
