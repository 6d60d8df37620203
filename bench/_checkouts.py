"""This checkout beside an earlier one, and what their servers spend."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.daemons import Server

OURS = Path(__file__).parents[1]


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--before", type=Path, help="An earlier checkout to compare with, after `uv sync` there.")


def named(before: Path | None) -> dict[str, Path]:
    return {"before": before.resolve(), "now": OURS} if before else {"now": OURS}


@contextmanager
def server_of(checkout: Path) -> Iterator[Server]:
    """With one child, default limits and an empty cache."""
    with TemporaryDirectory() as folder:
        server = Server(Path(folder), "--workers", 1)
        if checkout != OURS:
            server.command[0] = str(checkout / ".venv" / "bin" / "cubekiln")
        try:
            yield server.start().wait()
        finally:
            server.kill()


def cpu_seconds(server: Server) -> tuple[float, float]:
    """Of the API's process, and of its children. The scheduler's figure is finer than the usual one."""

    def of(pid: int) -> float:
        return sum(int(file.read_text().split()[0]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9

    return of(server.process.pid), sum(of(child.pid) for child in server.children)
