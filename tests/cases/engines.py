"""Judges cases by whether the simulator's two engines agree, on the path that a child process takes."""

import json
from collections import Counter

from app.child import running
from app.child.compiling import ArtifactMaker
from app.jobs.messages import Job, Limits
from app.problems import ProblemError
from app.toolchain import assembler
from tests.support.engines import Comparer, DisagreementError

_LIMITS = Limits(True, 120, 600, 5_000_000, 4 << 30, 256 << 20)


class _NoParent:
    def send(self, message) -> None:
        pass

    def lookup(self, name, meanwhile=None) -> None:
        if meanwhile:
            meanwhile()


def compare(options: dict, mutants: int, cases: list[dict]) -> tuple[list[str | None], Counter]:
    """What is wrong with each case, and how the native engine's tries ended. Each runs in one order."""
    assembler.load()
    comparer = Comparer(mutants)
    builder = ArtifactMaker(_NoParent(), _LIMITS, "", comparer)
    problems = []
    for case in cases:
        given = {name: case[name] for name in ("kernel", "target", "launch") if name in case}
        body = json.dumps(
            {**given, "options": options, "device": "simulator", "count_instructions": len(problems) % 2 == 1}
        ).encode()
        problems.append(None)
        try:
            running.run(builder, Job("run", body))
        except ProblemError:
            comparer.tally["refused by the service"] += 1
        except DisagreementError as error:
            problems[-1] = str(error)[:500]
    return problems, comparer.tally
