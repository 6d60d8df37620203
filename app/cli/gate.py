"""What `compile` and `check` have in common: each result meets its budgets and baseline, and all are reported."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

import click

from app.cli import markdown, outputs, reports
from app.cli.baseline import Baseline
from app.cli.budgets import Budgets
from app.cli.figures import Figure
from app.cli.flags import ENTRY, INPUT_FILE, KERNEL_PATH, OUTPUT_FILE, TARGET, F, together
from app.cli.inputs import KernelFile, launch_beside
from app.cli.results import Result
from cubekiln.client.source_files import files_read_for
from cubekiln.core.errors import ServiceError
from cubekiln.core.targets import DEFAULT_TARGET
from cubekiln.core.text import printable

_SERVICE_FAULTS = ("internal-error", "batch-store-full")


def gate_flags(command: F) -> F:
    flags: list[Callable[[F], F]] = [
        click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=KERNEL_PATH),
        click.option(
            "--target", type=TARGET, multiple=True, default=[DEFAULT_TARGET], show_default=True, help="Repeatable."
        ),
        ENTRY,
        click.option("--junit", type=OUTPUT_FILE, help="Write a JUnit report."),
        click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table."),
        click.option("--markdown", type=OUTPUT_FILE, help="Write a table of the changes, for a pull request."),
        click.option("--baseline", type=INPUT_FILE, help="Fail a kernel that costs more than in this --json output."),
        click.option("--budgets", type=INPUT_FILE, help="A TOML file of budgets for single kernels and targets."),
    ]
    return together(*flags)(command)


def protect_inputs(kernels: Sequence[KernelFile], flags: dict[str, Any], out: Iterable[Path] = ()) -> None:
    """`out` has the files that `--out` stands for. Launches count even for a command that does not read them."""
    inputs = chain(
        [flags.get("baseline"), flags.get("budgets")],
        (file for kernel in kernels for file in files_read_for(kernel.path)),
        (launch_beside(kernel.path) for kernel in kernels),
    )
    outputs.protect(inputs, {"--out": out, "--junit": [flags.get("junit")], "--markdown": [flags.get("markdown")]})


def raise_service_faults(results: Sequence[Result]) -> None:
    if any(diagnostic.code in _SERVICE_FAULTS for result in results for diagnostic in result.diagnostics):
        raise ServiceError("The service failed on some of the kernels.")


class Gate:
    def __init__(self, files: list[KernelFile], limits: Mapping[Figure, float | None], flags: dict[str, Any]) -> None:
        """`limits` has the flag's budget, or None, for each figure that the command measures."""
        self.targets = list(dict.fromkeys(flags["target"]))
        self.size = len(files) * len(self.targets)
        self._files = files
        self._flags = flags
        self._figures = list(limits)
        self._budgets = Budgets(limits, flags["budgets"])
        self._baseline = Baseline.read(flags["baseline"], files, self._figures) if flags["baseline"] else None
        self._results: dict[tuple[KernelFile, str], Result] = {}

    @contextmanager
    def taking_results(self, doing: str) -> Iterator[Callable[[Result], None]]:
        with reports.progress(self.size, doing) as advance:

            def take(result: Result) -> None:
                result.diagnostics += self._budgets.overruns(result)
                if self._baseline:
                    result.diagnostics += self._baseline.regressions(result)
                self._results[result.file, result.target] = result
                advance(result)

            yield take

    def report_and_exit(self, title: str) -> NoReturn:
        flags = self._flags
        results = [self._results[file, target] for file in self._files for target in self.targets]
        reports.complain([message for result in results for message in result.messages()])
        reports.complain(list(self._doubts(results)))
        if flags["as_json"]:
            click.echo(reports.as_json(results))
        else:
            reports.print_table(results, self._figures)
        if flags["junit"]:
            reports.write(flags["junit"], reports.as_junit(results))
        if flags["markdown"]:
            reports.write(flags["markdown"], markdown.changes(title, results, self._figures, self._baseline).encode())
        raise_service_faults(results)
        sys.exit(0 if all(result.ok for result in results) else 1)

    def _doubts(self, results: Sequence[Result]) -> Iterator[str]:
        """Where a guard has guarded nothing."""
        yield from self._budgets.unused(self._files)
        if self._baseline:
            new = sum(self._baseline.before(result) is None for result in results)
            if new:
                doubt = f"It has no figures for {new} of the {len(results)} results."
                yield f"{printable(self._baseline.path)}: warning: {doubt}"
