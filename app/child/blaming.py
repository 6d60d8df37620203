"""Whose fault it is when NVIDIA's tools reject a kernel or crash on it: its inline asm's, or else ours."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from app.child.parent import Parent
from app.child.sandbox import no_new_files
from app.jobs.messages import IfItCrashes
from app.problems import Problem, ProblemError, invalid, our_bug, under
from app.toolchain.building import RejectedError
from app.toolchain.remarks import MAX_LOG_CHARS
from cubekiln.core.diagnostics import Diagnostic
from cubekiln.core.targets import Target
from ir import compiler
from ir.compiler import Kernel

_CRASHES = "NVIDIA's compiler crashes on this kernel, which has inline asm from here on. Simplify or remove that."


@contextmanager
def confined(parent: Parent, kernel: Kernel) -> Iterator[None]:
    """Around each tool that reads the kernel."""
    with ExitStack() as stack:
        if (first_asm := compiler.first_asm(kernel)) is not None:
            stack.enter_context(blamed_for_a_crash(parent, _asm_refusal(kernel, [(first_asm, _CRASHES)]).problem))
        stack.enter_context(no_new_files())
        yield


@contextmanager
def blamed_for_a_crash(parent: Parent, answer: Problem) -> Iterator[None]:
    """Only the parent outlives a crash, so it is told what to answer then."""
    parent.send(IfItCrashes(answer))
    try:
        yield
    finally:
        parent.send(IfItCrashes(None))


def refusal(rejection: RejectedError, kernel: Kernel, target: Target) -> ProblemError:
    if not rejection.complaints:
        return our_bug(f"{rejection.tool} rejected the generated code: {rejection.log[:MAX_LOG_CHARS]}")
    lead = f"{rejection.tool} rejects this inline asm for {target.name}"
    return _asm_refusal(kernel, [(number, f"{lead}: {text[:MAX_LOG_CHARS]}") for number, text in rejection.complaints])


def _asm_refusal(kernel: Kernel, messages: list[tuple[int, str]]) -> ProblemError:
    """Each message comes with the number of its op."""
    diagnostics = []
    for number, message in messages:
        site = compiler.locate(kernel, number)
        diagnostics.append(Diagnostic("asm-rejected", "error", message, site.pointer, site.line, site.op, site.source))
    return invalid(under("/kernel", dict.fromkeys(diagnostics)))
