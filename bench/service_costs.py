"""The CPU time of a hit, a miss and a run in the API and in its child, and the memory that a large launch takes.

With `--before`, the two servers take turns in short rounds. Each figure is the median of the rounds.
"""

import argparse
import base64
import json
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import cubekiln
from bench import _checkouts
from bench.against_cubecl.client import Connection
from tests.support.daemons import Server
from tests.support.kernels import example, launch, launch_of, scale

ROUNDS = 7
LARGE_ITEMS = 4 << 20
TABLE_SHAPE = (30_522, 768)


class Kind(NamedTuple):
    route: bytes
    body: Callable[[], bytes]
    count: int
    """In a round."""


def constant(**request: Any) -> Callable[[], bytes]:
    body = json.dumps(request).encode()
    return lambda: body


def kinds() -> dict[str, Kind]:
    saxpy = example("saxpy_cubecl_0_11")
    large = [{"data": base64.b64encode(np.ones(LARGE_ITEMS, np.float32).tobytes()).decode()}]
    return {
        "A hit": Kind(b"compile", constant(kernel=saxpy), 500),
        "A small miss": Kind(b"compile", lambda: json.dumps({"kernel": scale(), "outputs": ["cubin"]}).encode(), 15),
        "A tiny launch": Kind(b"run", constant(kernel=saxpy, launch=launch_of("saxpy_cubecl_0_11")), 30),
        "One cube on 16 MB, as JSON": Kind(b"run", constant(kernel=scale(), launch=launch() | {"buffers": large}), 1),
    }


def one_round(server: Server, connection: Connection, kind: Kind) -> list[float]:
    """The API's and the child's milliseconds for one request."""
    before = _checkouts.cpu_seconds(server)
    for _ in range(kind.count):
        connection.send(kind.body(), kind.route)
        connection.receive()
    time.sleep(0.05)  # For what is done after the answer, such as writing to the cache.
    return [(now - then) * 1e3 / kind.count for then, now in zip(before, _checkouts.cpu_seconds(server), strict=True)]


def print_times(servers: dict[str, Server]) -> None:
    connections = {name: Connection(server.url) for name, server in servers.items()}
    print("| CPU ms |", " | ".join(f"{part}, {name}" for name in servers for part in ("API", "Child")), "|")
    print("|---" * (1 + 2 * len(servers)) + "|")
    for title, kind in kinds().items():
        rounds = [
            [ms for name, server in servers.items() for ms in one_round(server, connections[name], kind)]
            for _ in range(1 + ROUNDS)
        ]
        print(f"| {title} |", " | ".join(f"{median(column):.3g}" for column in zip(*rounds[1:], strict=True)), "|")


def lookup() -> dict[str, Any]:
    """Each cube copies the row that `rows` names for it."""
    width = TABLE_SHAPE[1]
    params = [{"name": "table", "buffer": "f32"}, {"name": "rows", "buffer": "u32"}, {"name": "out", "buffer": "f32"}]
    body = [
        {"result": "i", "op": "cube.read_builtin", "builtin": "AbsolutePos"},
        {"result": "cube", "op": "cube.read_builtin", "builtin": "CubePosX"},
        {"result": "column", "op": "cube.read_builtin", "builtin": "UnitPos"},
        {"result": "row_at", "op": "memory.index", "base": "rows", "index": "cube"},
        {"result": "row", "op": "memory.load", "ptr": "row_at"},
        {"result": "start", "op": "math.i_mul", "lhs": "row", "rhs": width},
        {"result": "at", "op": "math.i_add", "lhs": "start", "rhs": "column"},
        {"result": "source", "op": "memory.index", "base": "table", "index": "at"},
        {"result": "value", "op": "memory.load", "ptr": "source"},
        {"result": "target", "op": "memory.index", "base": "out", "index": "i"},
        {"op": "memory.store", "ptr": "target", "value": "value"},
    ]
    return scale("lookup") | {"cube_dim": [width, 1, 1], "params": params, "body": body}


def resident_bytes(pid: int, field: str) -> int:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) << 10


def print_memory() -> None:
    table = np.random.default_rng(0).random(TABLE_SHAPE, np.float32)
    rows, out = np.uint32([0, 1234, len(table) - 1]), np.zeros((3, TABLE_SHAPE[1]), np.float32)
    runs: dict[str, Callable[[cubekiln.Client, Any], cubekiln.Result]] = {
        "Three rows are read": lambda client, array: client.run(lookup(), [array, rows % len(array), out], {}, 3),
        "One cube writes to it": lambda client, array: client.run(scale("k"), [array], {"factor": 2}, 1),
    }
    print(f"\n| A buffer of {table.nbytes >> 20} MB | The API's growth, in buffers | The child's |\n|---|---|---|")
    for title, run in runs.items():
        with _checkouts.server_of(_checkouts.OURS) as server, cubekiln.Client(server.url) as client:
            run(client, table[:1]).check()
            processes = [server.process.pid, *(child.pid for child in server.children)]
            resting = [resident_bytes(pid, "VmRSS") for pid in processes]
            run(client, table).check()
            api, *children = (resident_bytes(pid, "VmHWM") - rest for pid, rest in zip(processes, resting, strict=True))
            print(f"| {title} | {api / table.nbytes:.2f} | {max(children) / table.nbytes:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    _checkouts.add_flag(parser)
    checkouts = _checkouts.named(parser.parse_args().before)
    with ExitStack() as stack:
        print_times({name: stack.enter_context(_checkouts.server_of(path)) for name, path in checkouts.items()})
    print_memory()


if __name__ == "__main__":
    main()
