"""The whole corpus through one server: the code that it makes, and the memory that it holds afterwards."""

import base64
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean

import psutil

from bench._corpus import Case, compile_as_cubecl
from bench._processes import service
from bench.against_cubecl.client import Connection
from bench.against_cubecl.rows import Row
from bench.against_cubecl.sass import count_instructions

WORST_SHOWN = 5

Code = dict[str, int]


def is_compared(case: Case) -> bool:
    """A checked kernel does more here than in CubeCL, which checks no bounds."""
    return bool(case.peer) and (case.is_cubek or case.family == "burn") and case.kernel["mode"] == "unchecked"


def measure(cases: Sequence[Case]) -> tuple[list[tuple[Case, Code]], float]:
    """The code of the cases to compare, and the megabytes resident in the API and its two children."""
    with service(children=2) as server, ThreadPoolExecutor(2) as clients:

        def compile_one(case: Case) -> Code:
            answer = json.loads(Connection(server.url).compile(case.request))
            instructions = count_instructions(base64.b64decode(answer["cubin"])) if is_compared(case) else 0
            return dict(answer["resources"], instructions=instructions)

        results = list(zip(cases, clients.map(compile_one, cases), strict=True))
        resident = sum(process.memory_info().rss for process in (psutil.Process(server.process.pid), *server.children))
    return [(case, code) for case, code in results if is_compared(case)], resident / 1e6


def rows(results: Sequence[tuple[Case, Code]]) -> Iterator[Row]:
    for case, _ in [result for result in results if not result[0].needs_headers][::40]:
        counted = count_instructions(compile_as_cubecl(case.peer["cuda"]))
        assert counted == case.peer["instructions"], f"{case.name}: we do not count as the corpus does"
    for field, name, target in ("instructions", "SASS instructions", 0.88), ("registers", "Registers", 1):
        for measure, chosen, at_most in (
            (f"{name}, unchecked Burn and cubek kernels, geometric mean", results, target),
            ("... Burn", [result for result in results if not result[0].is_cubek], None),
            ("... cubek", [result for result in results if result[0].is_cubek], None),
        ):
            ours = geometric_mean(code[field] for _, code in chosen)
            peer = geometric_mean(case.peer[field] for case, _ in chosen)
            yield Row(measure, len(chosen), f"{ours:.1f}", f"{peer:.1f}", ours / peer, at_most)
    case, code = max(results, key=lambda result: result[1]["instructions"] / result[0].peer["instructions"])
    ours, peer = code["instructions"], case.peer["instructions"]
    yield Row("Of those, the worst kernel's SASS instructions", 1, str(ours), str(peer), ours / peer, 1.25)
    more = sum(code["stack_bytes"] > case.peer["stack_bytes"] for case, code in results)
    less = sum(code["stack_bytes"] < case.peer["stack_bytes"] for case, code in results)
    yield Row(
        "Of those, kernels with more stack than the other", len(results), str(more), str(less), more / len(results), 0
    )


def losses(results: Sequence[tuple[Case, Code]]) -> Iterator[str]:
    for field in "instructions", "registers", "stack_bytes":
        pairs = [(code[field], case.peer[field], case.name) for case, code in results if code[field] > case.peer[field]]
        worst = sorted(pairs, key=lambda pair: pair[1] / pair[0])[:WORST_SHOWN]
        shown = "".join(f"\n  {name}: {ours} to {peer}" for ours, peer, name in worst)
        yield f"More {field.replace('_', ' ')} than CubeCL in {len(pairs)} of {len(results)} kernels.{shown}"
