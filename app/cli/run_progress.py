"""How far a long run has come."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

SECONDS_A_LINE = 10


class RunProgress:
    """A bar on a terminal, else a line now and then. With no counts, as from a server, the bar only shows the time."""

    def __init__(self) -> None:
        columns = (TextColumn("Running"), BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
        self._bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
        self._next_line_at = 0.0

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._task = self._bar.add_task("", total=None)
        self._next_line_at = monotonic() + SECONDS_A_LINE
        with self._bar:
            yield
        self._bar.remove_task(self._task)

    def update(self, finished: int, cubes: int) -> None:
        count = f"{finished:,} of {cubes:,} cubes"
        self._bar.update(self._task, description=count, completed=finished, total=cubes)
        if self._bar.disable and monotonic() >= self._next_line_at:
            click.echo(f"Running: {count} have finished.", err=True)
            self._next_line_at += SECONDS_A_LINE
