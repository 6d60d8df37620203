"""`cubekiln check`."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import click

from app.cli.choose import open_backend
from app.cli.discovery import kernels_in
from app.cli.figures import CONFLICTS, WASTED_SECTORS, Figures, of_run
from app.cli.flags import COUNT, backend_flags, checker_flags, compile_options, from_flags
from app.cli.gate import Gate, gate_flags, protect_inputs
from app.cli.inputs import KERNEL_SUFFIXES, LAUNCH_SUFFIX, KernelFile, beside, has_suffix, launch_beside, read_launch
from app.cli.results import Failure, Result, as_failure
from app.cli.texts import run_messages
from app.problems import error
from app.settings import Settings
from cubekiln.client import binary_runs
from cubekiln.client.connection import Session
from cubekiln.client.run_fields import Schedules, run_fields
from cubekiln.core.diagnostics import KernelError
from cubekiln.core.errors import InternalError
from cubekiln.core.text import counted, printable
from cubekiln.wire.profile_text import advice
from cubekiln.wire.runs import Verdict

ADVISED_OPS = 3


@dataclass
class Checked(Result):
    """Its diagnostics point into the run's request, since they may be about the launch."""

    launch: Path = field(kw_only=True)
    verdict: Verdict | None = None
    """None if the kernel or its launch was refused."""
    pedantic: bool = False

    @property
    def failure(self) -> Failure | None:
        if self.verdict and not self.verdict.passes(self.pedantic):
            faults = (Failure(fault.kind, fault.message) for fault in self.verdict.faults(self.pedantic))
            return next(faults, Failure(self.verdict.status, self.verdict.summary()))
        return super().failure

    @property
    def figures(self) -> Figures:
        return of_run(self.verdict) if self.verdict else {}

    @property
    def state(self) -> str:
        if self.verdict is None:
            return "refused"
        kinds = dict.fromkeys(fault.kind for fault in self.verdict.faults(self.pedantic))
        state = ", ".join(kinds) or (self.failure.code if self.failure else "ok")
        return f"{state} ({counted(len(self.verdict.warnings), 'warning')})" if self.verdict.warnings else state

    def messages(self) -> list[str]:
        path = self.file.path
        texts = run_messages(path, self.launch, self.diagnostics)
        if self.verdict:
            texts += self.verdict.messages(path)
            if self.diagnostics and self.verdict.counters:  # It is over a budget or its baseline.
                texts += advice(self.verdict.counters, path, ADVISED_OPS)
            if self.verdict.status not in ("ok", "fault"):
                texts.append(f"{printable(path)}: {self.verdict.summary()}")
        return texts

    def as_json(self) -> dict[str, object]:
        return {
            "file": str(self.file.path),
            "target": self.target,
            "status": "ok" if self.ok else "error",
            "diagnostics": [asdict(diagnostic) for diagnostic in self.diagnostics],
            "run": self.verdict and _for_json(self.verdict),
        }


@click.command("check", short_help="Run a folder of kernels on the simulator, and fail on findings.")
@gate_flags
@checker_flags
@click.option("--max-conflicts", type=COUNT, help="Fail a launch with more bank conflicts.")
@click.option("--max-wasted-sectors", type=COUNT, help="Fail a launch with more sectors above its ideal.")
@backend_flags
def check_command(paths: Sequence[Path], **flags: Any) -> None:
    """Run on the simulator each kernel NAME.json, .cu or .ptx that has a NAME.launch beside it, for every target.

    A kernel with atomics is run in several orders. Exits with 1 on a finding, an inconclusive run, a refused kernel or
    launch, or a failed budget. 0, 2 and 3 are as for `compile`.
    """
    kernels = kernels_in([_kernel_for(path) for path in paths], flags["baseline"], entry=flags["entry"])
    protect_inputs(kernels, flags)
    launches = {file: launch for file in kernels if (launch := launch_beside(file.path))}
    files = list(launches)
    if not files:
        raise click.UsageError(f"No kernel NAME.json has a NAME{LAUNCH_SUFFIX} beside it, so nothing can be checked.")
    if len(files) < len(kernels):
        first = next(file.path for file in kernels if file not in launches)
        passed_over = counted(len(kernels) - len(files), "file")
        click.echo(f"Passing over {passed_over} with no launch, such as {printable(first)}.", err=True)
    gate = Gate(files, {CONFLICTS: flags["max_conflicts"], WASTED_SECTORS: flags["max_wasted_sectors"]}, flags)
    _check_all(launches, gate, flags)
    gate.report_and_exit("cubekiln check")


def _kernel_for(path: Path) -> Path:
    """A launch that is named stands for its kernel."""
    if not (has_suffix(path.name, LAUNCH_SUFFIX) and path.is_file()):
        return path
    kernel = next(filter(None, (beside(path, suffix) for suffix in KERNEL_SUFFIXES)), None)
    if kernel is None:
        raise click.UsageError(f"The launch {printable(path)} has no kernel NAME.json beside it, nor a .cu or .ptx.")
    return kernel


def _check_all(launches: Mapping[KernelFile, Path], gate: Gate, flags: dict[str, Any]) -> None:
    schedules: Schedules | None = flags["schedules"] or ("auto" if flags["seed"] is None else None)
    fields = run_fields(
        "simulator", flags["validate"], schedules, flags["seed"], flags["quick_sums"], wants_checks=True
    )
    fields |= {"counters": True, "omit_buffers": True}
    options = compile_options(flags)

    def check(file: KernelFile, target: str) -> Checked:
        checked = Checked(file, target, [], launch=launches[file], pedantic=flags["pedantic"])
        try:
            reply = binary_runs.ask(session, file.subject(options, target), read_launch(launches[file]), fields)
            checked.verdict = reply.read(Verdict)
        except KernelError as refusal:
            checked.diagnostics, checked.truncated = as_failure(refusal.diagnostics, "refused"), refusal.truncated
        except InternalError as fault:
            checked.diagnostics = [error("internal-error", str(fault))]
        return checked

    threads = ThreadPoolExecutor(max(1, from_flags(Settings, flags).workers))
    # The back end closes before the threads are joined, which ends their calls.
    with gate.taking_results("Checking") as take, threads, open_backend(flags, gate.size) as backend:
        session = Session(backend)
        for checked in threads.map(lambda work: check(*work), product(launches, gate.targets)):
            take(checked)


def _for_json(verdict: Verdict) -> dict[str, Any]:
    """A baseline is kept in a repository, and needs only the totals of the counters."""
    counters = verdict.counters and replace(verdict.counters, ops=[])
    return replace(verdict, counters=counters, schedules=verdict.orders).to_dict()
