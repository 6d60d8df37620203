"""`cubekiln compile`."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click

from app.cli import reports
from app.cli.backend import Order, Result, ServiceError
from app.cli.choose import open_backend
from app.cli.flags import OUTPUT_FILE, OUTPUT_FOLDER, TARGET, backend_flags, from_flags
from app.cli.inputs import KernelFile, find_kernels
from app.models.requests import CompileOptions
from app.problems import error
from ir.cuda.targets import DEFAULT_TARGET
from ir.diagnostics import Diagnostic

_SERVICE_FAULTS = ("internal-error", "batch-store-full")
_COUNT = click.IntRange(0)


@dataclass(frozen=True, slots=True)
class ResourceLimit:
    flag: str
    field: str
    unit: str
    most: int | None


@click.command("compile")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--target", type=TARGET, multiple=True, default=[DEFAULT_TARGET], show_default=True, help="Repeatable.")
@click.option("--out", type=OUTPUT_FOLDER, help="Write each kernel's outputs and manifest to DIRECTORY/NAME/TARGET.")
@click.option("--sass", is_flag=True, help="Write SASS too.")
@click.option("--junit", type=OUTPUT_FILE, help="Write a JUnit report.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
@click.option("--max-registers", type=_COUNT, help="Fail a kernel that uses more registers.")
@click.option("--max-stack-bytes", type=_COUNT, help="Fail a kernel that uses more stack.")
@click.option("--max-shared-bytes", type=_COUNT, help="Fail a kernel that uses more shared memory.")
@click.option("--no-spills", is_flag=True, help="Fail a kernel that spills registers.")
@backend_flags
def compile_command(paths: Sequence[Path], out: Path | None, junit: Path | None, as_json: bool, **flags: Any) -> None:
    """Compile kernel files, or the .json files in folders, for every target. With no --server it works in-process.

    Exits with 0 if all compiled, 1 if a kernel or a budget failed, 2 on wrong usage, and 3 if the service could not
    be reached, refused the token, or failed.
    """
    if not (files := find_kernels(paths, [out] if out else [])):
        raise click.UsageError("There is no .json file in the folders given.")
    results = _compile(files, list(dict.fromkeys(flags["target"])), out, flags)
    reports.complain([m for r in results for m in reports.messages(r.file.path, r.diagnostics, r.truncated)])
    if as_json:
        click.echo(reports.as_json(results))
    else:
        reports.print_table(results)
    if junit:
        reports.write(junit, reports.as_junit(results))
    if any(diagnostic.code in _SERVICE_FAULTS for result in results for diagnostic in result.diagnostics):
        raise ServiceError("The service failed on some of the kernels.")
    sys.exit(0 if all(result.ok for result in results) else 1)


def _compile(files: list[KernelFile], targets: list[str], out: Path | None, flags: dict[str, Any]) -> list[Result]:
    """In the order of the files, then of the targets."""
    results: dict[tuple[KernelFile, str], Result] = {}
    budgets = [
        ResourceLimit("--max-registers", "registers", "registers", flags["max_registers"]),
        ResourceLimit("--max-stack-bytes", "stack_bytes", "bytes of stack", flags["max_stack_bytes"]),
        ResourceLimit("--max-shared-bytes", "shared_bytes", "bytes of shared memory", flags["max_shared_bytes"]),
        ResourceLimit("--no-spills", "spill_bytes", "bytes of spills", 0 if flags["no_spills"] else None),
    ]
    with reports.progress(len(files) * len(targets)) as advance:

        def report(result: Result) -> None:
            result.diagnostics += _overruns(result, budgets)
            results[result.file, result.target] = result
            advance(result)

        async def work() -> None:
            options, save = from_flags(CompileOptions, flags), partial(_save, out) if out else None
            async with open_backend(flags, len(files) * len(targets)) as backend:
                await backend.compile_all(
                    files, Order(targets, options, ["sass"] if flags["sass"] else [], report, save)
                )

        asyncio.run(work())
    return [results[file, target] for file in files for target in targets]


def _overruns(result: Result, budgets: list[ResourceLimit]) -> Iterator[Diagnostic]:
    for budget in budgets:
        if (
            result.resources
            and budget.most is not None
            and (used := getattr(result.resources, budget.field)) > budget.most
        ):
            message = f"On {result.target} it uses {used} {budget.unit}, and {budget.flag} allows {budget.most}."
            yield error("over-budget", message)


def _save(out: Path, result: Result, files: dict[str, bytes]) -> None:
    for name, data in files.items():
        reports.write(out / result.file.stem / result.target / name, data)
