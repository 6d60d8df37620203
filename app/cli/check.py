"""`cubekiln check`."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import click
import msgspec

from app.cli.backend import Backend, Failure, Result, ServiceError
from app.cli.choose import open_backend
from app.cli.flags import backend_flags, compile_options, from_flags
from app.cli.gate import Gate, gate_flags, kernels_in
from app.cli.inputs import KernelFile, read_launch
from app.cli.texts import run_messages
from app.problems import ProblemError
from app.settings import Settings
from cubekiln._records import Verdict
from cubekiln._text import counted, printable

LAUNCH_SUFFIX = ".launch"


@dataclass
class Checked(Result):
    """Its diagnostics point into the run's request, since they may be about the launch."""

    verdict: Verdict | None = None
    """None if the kernel or its launch was refused."""

    @property
    def failure(self) -> Failure | None:
        verdict = self.verdict
        if verdict and verdict.findings:
            return Failure(verdict.findings[0].kind, verdict.findings[0].message)
        if verdict and not verdict.passes():
            return Failure(verdict.status, verdict.summary())
        return super().failure

    @property
    def state(self) -> str:
        if self.verdict is None:
            return "refused"
        kinds = dict.fromkeys(finding.kind for finding in self.verdict.findings)
        failure = self.failure
        return ", ".join(kinds) or (failure.code if failure else "ok")

    def messages(self) -> list[str]:
        path = self.file.path
        texts = run_messages(path, _launch_of(path), self.diagnostics)
        if self.verdict:
            texts += self.verdict.messages(path)
            if self.verdict.status == "inconclusive":
                texts.append(f"{printable(path)}: {self.verdict.summary()}")
        return texts

    def as_json(self) -> dict[str, object]:
        return {
            "file": str(self.file.path),
            "target": self.target,
            "status": "ok" if self.ok else "error",
            "diagnostics": [asdict(diagnostic) for diagnostic in self.diagnostics],
            "run": self.verdict and self.verdict.to_dict(),
        }


@click.command("check")
@gate_flags
@backend_flags
def check_command(paths: Sequence[Path], **flags: Any) -> None:
    """Run on the simulator each kernel NAME.json that has a NAME.launch beside it, for every target.

    Exits with 1 on a finding, an inconclusive run, a refused kernel or launch, or a failed budget. 0, 2 and 3 are as
    for `compile`.
    """
    named = [path.with_suffix(".json") if path.suffix == LAUNCH_SUFFIX and path.is_file() else path for path in paths]
    kernels = kernels_in(named, flags)
    files = [file for file in kernels if _launch_of(file.path).exists()]
    if not files:
        raise click.UsageError(f"No kernel NAME.json has a NAME{LAUNCH_SUFFIX} beside it, so nothing can be checked.")
    if len(files) < len(kernels):
        first = next(file.path for file in kernels if not _launch_of(file.path).exists())
        passed_over = counted(len(kernels) - len(files), "file")
        click.echo(f"Passing over {passed_over} with no launch, such as {printable(first)}.", err=True)
    gate = Gate(files, {}, flags)
    asyncio.run(_check_all(files, gate, flags))
    gate.report_and_exit("cubekiln check")


async def _check_all(files: list[KernelFile], gate: Gate, flags: dict[str, Any]) -> None:
    fields = {"device": "simulator", "options": compile_options(flags)}
    work = product(files, gate.targets)
    with gate.taking_results("Checking") as take:
        async with open_backend(flags, gate.size) as backend:

            async def take_turns() -> None:
                for file, target in work:
                    take(await _check(backend, file, target, fields))

            at_once = max(1, from_flags(Settings, flags).workers)
            await asyncio.gather(*(take_turns() for _ in range(at_once)))


async def _check(backend: Backend, file: KernelFile, target: str, fields: dict[str, Any]) -> Checked:
    try:
        request = {"kernel": file.read(), "launch": read_launch(_launch_of(file.path)), "target": target, **fields}
        answer = await backend.run(msgspec.json.encode(request))
    except ProblemError as refusal:
        if refusal.problem.status > 500:
            raise ServiceError(str(refusal)) from None
        return Checked(file, target, list(refusal.problem.diagnostics), refusal.problem.truncated)
    return Checked(file, target, [], verdict=msgspec.json.decode(answer, type=Verdict))


def _launch_of(kernel: Path) -> Path:
    return kernel.with_suffix(LAUNCH_SUFFIX)
