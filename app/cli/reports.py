"""Results for people and for CI. Text from a kernel or a file name is only ever text here."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table
from rich.text import Text

from app.cli.backend import Result
from app.toolchain.resources import Resources
from ir.diagnostics import Diagnostic


def printable(text: object) -> str:
    """With no character that a terminal would obey or that XML forbids."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def place(pointer: str | None, line: int | None) -> str:
    return f"line {line}" if line else pointer or "/"


def describe(path: Path, diagnostic: Diagnostic) -> str:
    severity = "warning: " if diagnostic.severity == "warning" else ""
    lines = [f"{path}: {place(diagnostic.pointer, diagnostic.line)}: {severity}{diagnostic.message}"]
    return "\n".join(map(printable, [*lines, f"    {diagnostic.op}"] if diagnostic.op else lines))


def messages(path: Path, diagnostics: Sequence[Diagnostic], truncated: bool = False) -> list[str]:
    return [describe(path, d) for d in diagnostics] + ([f"{printable(path)}: and more"] if truncated else [])


def complain(lines: Sequence[str]) -> None:
    for line in dict.fromkeys(lines):  # Most errors are the same for every target.
        click.echo(line, err=True)


@contextmanager
def progress(total: int) -> Iterator[Callable[[Result], None]]:
    """A bar on a terminal, else a line for each result."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Compiling", total=total)

        def advance(result: Result) -> None:
            bar.advance(task)
            if bar.disable:
                state = "ok" if result.ok else "failed"
                click.echo(
                    f"[{bar.tasks[0].completed}/{total}] {printable(result.file.path)} {result.target} {state}",
                    err=True,
                )

        yield advance


def print_table(results: Sequence[Result]) -> None:
    figures = [Column(name, justify="right") for name in ("registers", "stack", "spills", "shared", "occupancy")]
    table = Table(Column("file", overflow="fold"), "target", *figures, "result", box=None, pad_edge=False)
    for result in results:
        row = _figures(result.resources) if result.resources else "-" * len(figures)
        verdict = Text("ok", "green") if result.ok else Text("failed", "red")
        table.add_row(Text(printable(result.file.path)), result.target, *row, verdict)
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)
    failed = sum(not result.ok for result in results)
    click.echo(f"{len(results) - failed} ok, {failed} failed")


def _figures(used: Resources) -> list[str]:
    counts = (used.registers, used.stack_bytes, used.spill_bytes, used.shared_bytes)
    return [*map(str, counts), f"{used.occupancy.fraction:.0%}" if used.occupancy else "-"]


def as_json(results: Sequence[Result]) -> str:
    rows = [
        asdict(result) | {"file": str(result.file.path), "status": "ok" if result.ok else "error"} for result in results
    ]
    return json.dumps({"version": 1, "ok": all(result.ok for result in results), "results": rows}, indent=1)


def as_junit(results: Sequence[Result]) -> bytes:
    counts = {"tests": str(len(results)), "failures": str(sum(not result.ok for result in results)), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", {"name": "cubekiln", **counts})
    for result in results:
        path = printable(result.file.path)
        case = ElementTree.SubElement(suite, "testcase", classname=path, name=f"{path} [{result.target}]", file=path)
        text = "\n".join(messages(result.file.path, result.diagnostics, result.truncated))
        if errors := [d for d in result.diagnostics if d.severity == "error"]:
            summary = {"type": printable(errors[0].code), "message": printable(errors[0].message)}
            ElementTree.SubElement(case, "failure", summary).text = text
        elif text:
            ElementTree.SubElement(case, "system-err").text = text
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document


def write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as fault:
        raise click.UsageError(f"{printable(path)} cannot be written: {fault.strerror}.") from None
