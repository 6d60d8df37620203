"""Removes each barrier, wait and fence from each of cubek's kernels in turn, and counts how often a run says so.

A mutant is caught if it has a finding or a warning that the original lacks. The op becomes a comment, so that the
others keep their numbers. The survivors are listed, since a kernel, or this launch of it, may not need the op.
"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from app import simulator
from app.runtime.launch import Launch
from app.runtime.packing import pack
from app.runtime.results import RunResult
from app.toolchain.building import remembered_maths
from bench import _corpus
from ir import compiler
from ir.cuda.targets import TARGETS
from ir.options import Options

Json = dict[str, Any]
REMOVED = (
    "sync.sync",
    "sync.sync_async_proxy",
    "barrier.wait",
    "barrier.wait_parity",
    "barrier.arrive_and_wait",
    "tma.wait_group",
    "tma.wait_group_read",
)
TARGET = TARGETS["sm_90"]


def removable(node: object, pointer: str = "") -> Iterator[tuple[str, Json]]:
    if isinstance(node, dict) and node.get("op") in REMOVED:
        yield pointer, node
    elif isinstance(node, dict | list):
        for step, inner in node.items() if isinstance(node, dict) else enumerate(node):
            yield from removable(inner, f"{pointer}/{step}")


def run(document: Json, launch: Launch) -> RunResult:
    build = compiler.build(compiler.read(document), TARGET, Options())
    ptx = build.ptx(lambda source: remembered_maths(source, TARGET, Options()))
    return simulator.simulate(ptx.text, build.manifest, pack(build.manifest, launch), table=ptx.table)


def complaints(result: RunResult) -> set[object]:
    return {(each.kind, *(access.op for access in each.accesses)) for each in result.findings + result.warnings}


def main() -> None:
    made: Counter[str] = Counter()
    survivors: list[tuple[str, str, str]] = []
    for case in _corpus.load():
        if not (case.is_cubek and case.launch):
            continue
        launch = TypeAdapter(Launch).validate_python(case.launch)
        document = json.loads(compiler.canonical(compiler.read(case.kernel)))
        original = run(document, launch)
        for pointer, op in removable(document) if original.status == "ok" else ():
            kept = dict(op)
            op.clear()
            op.update(op="cube.comment", comment="removed")
            made[kept["op"]] += 1
            if complaints(run(document, launch)) <= complaints(original):
                survivors.append((kept["op"], case.name, pointer))
            op.clear()
            op.update(kept)
    survived = Counter(name for name, _, _ in survivors)
    print("| Removed | Mutants | Caught |\n|---|---|---|")
    for name, count in made.items():
        print(f"| `{name}` | {count} | {count - survived[name]} |")
    print("\n| Survivor | Kernel | At |\n|---|---|---|")
    for survivor in survivors:
        print("| `{}` | `{}` | `{}` |".format(*survivor))


if __name__ == "__main__":
    main()
