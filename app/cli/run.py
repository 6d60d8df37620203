"""`cubekiln run`."""

import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from app.cli import arrays, outputs, reports
from app.cli.flags import OUTPUT_FOLDER, backend_flags, checker_flags
from app.cli.launching import Run, input_files, launch_flags, runs
from cubekiln.client.run_fields import run_fields
from cubekiln.client.running import buffer_names
from cubekiln.core.text import counted, printable

SHOWN_VALUES = 32


@click.command("run", short_help="Run one kernel, with a launch file or .npy buffers.")
@launch_flags
@click.option("--device", type=click.Choice(["auto", "gpu", "simulator"]), default="auto", show_default=True)
@click.option("--out", type=OUTPUT_FOLDER, help="Write the buffers after the run there, as 0.npy, 1.npy and so on.")
@click.option("--json", "as_json", is_flag=True, help="Print the service's answer, on a line for each target.")
@checker_flags
@click.option("--uninitialised", metavar="NAME", multiple=True, help="Count this buffer as never written. Repeatable.")
@click.option("--check-overlap", is_flag=True, help="Report a launch that needs --overlapping-buffers.")
@backend_flags
def run_command(**flags: Any) -> None:
    """Run a kernel with a LAUNCH file, or with .npy buffers. Flags replace what the file says.

    With neither, it takes the NAME.launch beside the kernel NAME.json, NAME.cu or NAME.ptx.

    Exits with 0 after a whole run with no finding, and with 1 on a finding, an inconclusive run or an invalid input.
    2 and 3 are as for `compile`.
    """
    all_pass = True
    wants_checks = bool(flags["pedantic"] or flags["uninitialised"] or flags["check_overlap"])
    fields = run_fields(
        flags["device"], flags["validate"], flags["schedules"], flags["seed"], flags["quick_sums"], wants_checks
    )
    fields["check_overlap"] = flags["check_overlap"]
    with closing(runs(flags, fields, flags["uninitialised"], partial(_protect_inputs, flags))) as each_run:
        for run in each_run:
            _report(run, flags)
            all_pass &= run.answer.passes(flags["pedantic"])
    sys.exit(0 if all_pass else 1)


def _report(run: Run, flags: dict[str, Any]) -> None:
    results = [arrays.in_numpys_types(result) for result in run.results]
    reports.complain(run.answer.messages(flags["kernel"]))
    if flags["as_json"]:
        click.echo(run.reply.as_json())
    else:
        _print(run, results)
    for path, result in zip(_out_files(flags, run.answer.target, len(results)), results, strict=False):
        reports.write(path, arrays.as_npy(result))


def _protect_inputs(flags: dict[str, Any], own_target: str, count: int) -> None:
    """Only the launch tells how many files there will be."""
    files = [file for target in flags["target"] or [own_target] for file in _out_files(flags, target, count)]
    outputs.protect(input_files(flags), {"--out": files})


def _out_files(flags: dict[str, Any], target: str, count: int) -> list[Path]:
    if not flags["out"]:
        return []
    folder = flags["out"] / target if len(set(flags["target"])) > 1 else flags["out"]
    return [folder / f"{index}.npy" for index in range(count)]


def _print(run: Run, results: list[Any]) -> None:
    for line in run.answer.stdout.splitlines():
        click.echo(printable(line.expandtabs()))
    for name, buffer, result in zip(buffer_names(run.manifest, run.answer), run.answer.buffers, results, strict=False):
        shown = np.array2string(result, threshold=SHOWN_VALUES, separator=", ", floatmode="unique")
        click.echo(f"{printable(name)} = {shown}")
        if buffer.unwritten:
            size = counted(sum(end - start for start, end in buffer.unwritten), "byte")
            click.echo(f"    {size} never written, the first at byte {buffer.unwritten[0][0]:,}")
    click.echo(run.answer.summary())
