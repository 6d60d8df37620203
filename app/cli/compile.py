"""`cubekiln compile`."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import click

from app.cli import figures, reports
from app.cli.backend import Order
from app.cli.budgets import share
from app.cli.choose import open_backend
from app.cli.discovery import kernels_in
from app.cli.flags import COUNT, OUTPUT_FOLDER, backend_flags, from_flags
from app.cli.gate import Gate, gate_flags, protect_inputs
from app.cli.inputs import KernelFile
from app.cli.outputs import SAVED_NAMES
from app.cli.results import Result
from app.models.requests import CompileOptions


@click.command("compile", short_help="Compile files or folders for several targets, within budgets.")
@gate_flags
@click.option("--out", type=OUTPUT_FOLDER, help="Write each kernel's outputs and manifest to DIRECTORY/NAME/TARGET.")
@click.option("--sass", is_flag=True, help="Write SASS too.")
@click.option("--max-registers", type=COUNT, help="Fail a kernel that uses more registers.")
@click.option("--max-stack-bytes", type=COUNT, help="Fail a kernel that uses more stack.")
@click.option("--max-shared-bytes", type=COUNT, help="Fail a kernel that uses more shared memory.")
@click.option("--no-spills", is_flag=True, help="Fail a kernel that spills registers.")
@click.option("--min-occupancy", type=share, help="Fail a kernel that fills less of an SM's warps: 0.5, or 50%.")
@backend_flags
def compile_command(paths: Sequence[Path], **flags: Any) -> None:
    """Compile kernel files, or those in folders (.json, .cu and .ptx), for every target.

    With no --server it works in-process.

    Exits with 0 if all compiled, 1 if a kernel or a budget failed, 2 on wrong usage, and 3 if the service could not
    be reached, refused the token, or failed.
    """
    files = kernels_in(paths, flags["out"], flags["baseline"], entry=flags["entry"])
    limits = {
        figures.REGISTERS: flags["max_registers"],
        figures.STACK: flags["max_stack_bytes"],
        figures.SPILLS: 0 if flags["no_spills"] else None,
        figures.SHARED: flags["max_shared_bytes"],
        figures.OCCUPANCY: flags["min_occupancy"],
    }
    gate = Gate(files, limits, flags)
    saved = product(files, gate.targets, SAVED_NAMES) if flags["out"] else ()
    protect_inputs(files, flags, (_saved_path(flags["out"], *each) for each in saved))
    options = from_flags(CompileOptions, flags).model_dump(exclude_defaults=True)
    save = partial(_save, flags["out"]) if flags["out"] else None
    with gate.taking_results("Compiling") as take, open_backend(flags, gate.size) as backend:
        backend.compile_all(files, Order(gate.targets, options, ["sass"] if flags["sass"] else [], take, save))
    gate.report_and_exit("cubekiln compile")


def _save(out: Path, result: Result, files: dict[str, bytes]) -> None:
    for name, data in sorted(files.items()):  # The cubin, by which the folder is known as ours, precedes any JSON.
        reports.write(_saved_path(out, result.file, result.target, name), data)


def _saved_path(out: Path, file: KernelFile, target: str, name: str) -> Path:
    return out / file.stem / target / name
