"""CPU seconds of a ResNet block, a transformer layer and an embedding lookup in Burn, on the simulator.

Each is a debug build, as a test is, and runs twice on a new server: cold, and with its kernels in the cache. With
`--before`, that checkout's Rust client runs on that checkout's server. It needs cargo, and builds Burn for each
checkout, with autotune and without.
"""

import argparse
import json
import math
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from bench import _checkouts
from tests.support.daemons import Server, environment

PARTS = ("block", "layer", "lookup")
TOLERANCE = 1e-3
"""Some of autotune's candidates multiply as tf32."""


class Measure(NamedTuple):
    launches: int
    client_seconds: float
    server_seconds: float
    result: float


def build(checkout: Path, has_autotune: bool) -> Path:
    patch = f"patch.crates-io.cubecl-cuda.path={json.dumps(str(checkout / 'clients' / 'rust' / 'cubecl-cuda'))}"
    command = ["cargo", "build", "--quiet", "--message-format=json-render-diagnostics", "--config", patch]
    output = subprocess.check_output([*command, *["--features=autotune"] * has_autotune], cwd=Path(__file__).parent)
    return next(Path(path) for line in output.splitlines() if (path := json.loads(line).get("executable")))


def measure(program: Path, part: str, server: Server) -> Measure | None:
    """None if the program fails."""

    def so_far() -> tuple[float, float, float]:
        launches = server.metric("cubekiln_requests_total", route="/v1/run", status="200")
        times = os.times()
        return launches, times.children_user + times.children_system, sum(_checkouts.cpu_seconds(server))

    before = so_far()
    env = environment(CUBEKILN_URL=server.url, CUBEKILN_TIMEOUT_SECONDS="600", CUBECL_AUTOTUNE_LEVEL="full")
    ended = subprocess.run([program, part], env=env, stdout=subprocess.PIPE, check=False)
    launches, client, service = (now - then for then, now in zip(before, so_far(), strict=True))
    return None if ended.returncode else Measure(int(launches), client, service, float(ended.stdout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    _checkouts.add_flag(parser)
    parser.add_argument("--part", choices=PARTS, action="append", help="Repeatable. The default is all.")
    parser.add_argument("--autotune", choices=("off", "on"), action="append", help="The default is both.")
    flags = parser.parse_args()
    results: dict[str, float] = {}
    print("| Part | Autotune | Checkout | Cache | Launches | Client, s | Server, s |\n" + "|---" * 7 + "|")
    for name, checkout in _checkouts.named(flags.before).items():
        for autotune in flags.autotune or ("off", "on"):
            program = build(checkout, autotune == "on")
            for part in flags.part or PARTS:
                with _checkouts.server_of(checkout) as server:
                    for cache in "cold", "warm":
                        row = f"| {part} | {autotune} | {name} | {cache} |"
                        if run := measure(program, part, server):
                            print(f"{row} {run.launches} | {run.client_seconds:.1f} | {run.server_seconds:.1f} |")
                            assert math.isclose(run.result, results.setdefault(part, run.result), rel_tol=TOLERANCE)
                        else:
                            assert name == "before"
                            print(f"{row} It fails. | | |")


if __name__ == "__main__":
    main()
