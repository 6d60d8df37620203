"""`cubekiln run`."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np

from app.cli import arrays, reports
from app.cli.backend import ServiceError
from app.cli.choose import open_backend
from app.cli.flags import INPUT_FILE, OUTPUT_FOLDER, TARGET, backend_flags, from_flags
from app.cli.inputs import KernelFile, inside, read_bytes
from app.models import documents
from app.models.answers import RunAnswer
from app.models.requests import CompileOptions
from app.problems import ProblemError, refuse
from ir.cuda.manifest import Manifest

SHOWN_VALUES = 32


@click.command("run")
@click.argument("kernel", type=INPUT_FILE)
@click.argument("launch", type=INPUT_FILE, required=False)
@click.option("--buffer", "buffers", type=INPUT_FILE, multiple=True, help="A .npy file. Repeat it in binding order.")
@click.option("--scalar", "scalars", metavar="NAME=VALUE", multiple=True, help="Repeatable.")
@click.option("--cube-count", metavar="X[,Y[,Z]]", help="With no LAUNCH, the default covers the longest buffer.")
@click.option("--device", type=click.Choice(["auto", "gpu", "simulator"]), default="auto", show_default=True)
@click.option("--target", type=TARGET, help="The default is the GPU's own, or sm_90 on the simulator.")
@click.option("--out", type=OUTPUT_FOLDER, help="Write the buffers after the run there, as 0.npy, 1.npy and so on.")
@click.option("--json", "as_json", is_flag=True, help="Print the service's answer.")
@backend_flags
def run_command(kernel: Path, launch: Path | None, out: Path | None, as_json: bool, **flags: Any) -> None:
    """Run a kernel with a LAUNCH file, or with .npy buffers. Flags replace what the file says.

    Exits with 0 after a whole run with no finding, and with 1 on a finding, an inconclusive run or an invalid input.
    2 and 3 are as for `compile`.
    """
    inputs = [arrays.load(path) for path in flags["buffers"]]
    manifest, body = asyncio.run(_run(kernel, launch, inputs, flags))
    answer = RunAnswer.model_validate_json(body)
    results = [arrays.numbers_of(*pair, manifest) for pair in zip(answer.buffers, manifest.bindings, strict=False)]
    for index, given in enumerate(inputs[: len(results)]):
        results[index] = results[index].reshape(given.shape)
    reports.complain(reports.messages(kernel, inside("/kernel", answer.diagnostics)) + _findings(kernel, answer))
    if as_json:
        click.echo(body)
    else:
        _print(answer, manifest, results)
    for index, result in enumerate(results):
        if out:
            reports.write(out / f"{index}.npy", arrays.as_npy(result))
    sys.exit(0 if answer.status == "ok" and not answer.findings else 1)


async def _run(
    kernel: Path, launch_file: Path | None, inputs: list[Any], flags: dict[str, Any]
) -> tuple[Manifest, bytes]:
    launch = _read_launch(launch_file) if launch_file else {"buffers": []}
    launch |= _overrides(flags["cube_count"], flags["scalars"], launch.get("scalars"))
    options = from_flags(CompileOptions, flags).model_dump(exclude_defaults=True)
    if options.get("backend") == "nvrtc":  # The simulator needs it then, so the manifest and the run share one compile.
        options["line_info"] = True
    with _refusals(kernel, launch_file):
        request = {"kernel": KernelFile(kernel).read(), "options": options}
        request |= {"target": flags["target"]} if flags["target"] else {}
        async with open_backend(flags, jobs=1, wants_gpu=flags["device"] != "simulator") as backend:
            manifest = await backend.manifest(msgspec.json.encode(request | {"outputs": []}))
            if inputs:
                launch["buffers"] = arrays.as_buffers(inputs, manifest)
            if not launch_file:
                launch.setdefault("cube_count", arrays.cubes_to_cover(inputs, manifest))
            request |= {"launch": launch, "device": flags["device"]}
            return manifest, await backend.run(msgspec.json.encode(request))


def _read_launch(path: Path) -> dict[str, object]:
    with _refusals(path, path):
        launch = documents.parse(read_bytes(path))
        if not isinstance(launch, dict):
            raise refuse(422, "invalid-value", "Write a JSON object, with `cube_count` and `buffers`.")
    return launch


def _overrides(cube_count: str | None, scalars: Sequence[str], given: object) -> dict[str, object]:
    overrides: dict[str, object] = {}
    try:
        if cube_count:
            counts = [int(count) for count in cube_count.split(",")]
            overrides["cube_count"] = counts + [1] * (3 - len(counts))
        if scalars:
            pairs = {name: _number(text) for name, text in (scalar.rsplit("=", 1) for scalar in scalars)}
            overrides["scalars"] = (given if isinstance(given, dict) else {}) | pairs
    except ValueError:
        raise click.UsageError("Write --cube-count as X[,Y[,Z]], and --scalar as NAME=VALUE with a number.") from None
    return overrides


def _number(text: str) -> object:
    """As the service takes it: integers and what JSON lacks stay text."""
    if text in ("true", "false"):
        return text == "true"
    return text if text.removeprefix("-").isdecimal() or not np.isfinite(float(text)) else float(text)


@contextmanager
def _refusals(file: Path, launch_file: Path | None) -> Iterator[None]:
    """Show each diagnostic against the file that it is about, and exit."""
    try:
        yield
    except ProblemError as refusal:
        if refusal.problem.status >= 429:
            raise ServiceError(str(refusal)) from None
        for diagnostic in refusal.problem.diagnostics:
            path, root = (
                (launch_file or Path("launch"), "/launch")
                if diagnostic.pointer.startswith("/launch")
                else (file, "/kernel")
            )
            reports.complain(reports.messages(path, inside(root, [diagnostic])))
        sys.exit(1)


def _findings(kernel: Path, answer: RunAnswer) -> list[str]:
    def where(pointer: str | None, line: int | None) -> str:
        return reports.place(pointer and pointer.removeprefix("/kernel"), line)

    texts = []
    for finding in answer.findings:
        lines = [f"{kernel}: {where(finding.pointer, finding.line)}: {finding.kind}: {finding.message}"]
        lines += [f"    {a.action} at {where(a.pointer, a.line)}: {a.op}" for a in finding.accesses if a.op]
        texts.append("\n".join(map(reports.printable, lines)))
    return texts


def _print(answer: RunAnswer, manifest: Manifest, results: list[Any]) -> None:
    for line in answer.stdout.splitlines():
        click.echo(reports.printable(line.expandtabs()))
    for binding, result in zip(manifest.bindings, results, strict=False):
        shown = np.array2string(result, threshold=SHOWN_VALUES, separator=", ", floatmode="unique")
        click.echo(f"{reports.printable(binding.name)} = {shown}")
    count = len(answer.findings)
    summary = f"{answer.status} on the {answer.device} ({answer.target}), {count} finding{'' if count == 1 else 's'}."
    click.echo(f"{summary} {answer.reason or ''}".strip())
