"""Runs a launch with the native engine forced on, and without it, and requires the same answer."""

import re
import tempfile
from collections import Counter
from dataclasses import fields
from functools import cache
from pathlib import Path

from app import simulator
from app.runtime.results import RunResult
from app.simulator.schedules import simulate

_BARRIER = re.compile(r"^\s*(?:bar|barrier)\.[^;\n]*;", re.MULTILINE)


class DisagreementError(AssertionError):
    pass


@cache
def forced() -> simulator.Simulator:
    """One for the process. Processes share their machine code, as that is most of the cost."""
    return simulator.Simulator("always", Path(tempfile.gettempdir()) / "cubekiln-tests-native")


def on_both(ptx, manifest, launch, budget=None, table=None, plan=None, native=None) -> tuple[RunResult, str]:
    """Also says what became of the native engine's try: `clean`, or why it left the launch to NumPy."""
    native = native or forced()
    native.engine.tally.clear()
    result = native.simulate(ptx, manifest, launch, budget, table, plan)
    verdict = next(iter(native.engine.tally), "not supported")
    assert not verdict.startswith("error"), verdict
    has_native_sums = bool(re.search(r"\bw?g?mma(_async)?\.", ptx))
    if verdict == "clean" or has_native_sums:
        plain = simulate(ptx, manifest, launch, budget, table, plan)
        if differing := [
            each.name for each in fields(RunResult) if getattr(result, each.name) != getattr(plain, each.name)
        ]:
            raise DisagreementError(f"the engines differ in {differing}; NumPy has {plain.status} {plain.findings}")
    return result, verdict


def without_each_barrier(ptx: str):
    """Lines keep their numbers."""
    for barrier in _BARRIER.finditer(ptx):
        yield ptx[: barrier.start()] + "\n" * barrier[0].count("\n") + ptx[barrier.end() :]


class Comparer:
    """Stands in for a child's simulator. Where the native engine gives up, the answer is NumPy's own."""

    def __init__(self, mutants: int = 0) -> None:
        self.mutants = mutants
        self.tally = Counter()

    def simulate(self, ptx, *rest, **named) -> RunResult:
        result, verdict = on_both(ptx, *rest, **named)
        self.tally[verdict] += 1
        if verdict == "clean" and self.mutants:
            mutants = list(without_each_barrier(ptx))
            for mutant in mutants[:: -(-len(mutants) // self.mutants) or 1]:
                changed, verdict = on_both(mutant, *rest, **named)
                self.tally[f"mutant with {'findings' if changed.findings else 'none'}: {verdict}"] += 1
        return result
