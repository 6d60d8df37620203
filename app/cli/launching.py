"""One kernel's run as the command's arguments describe it: a launch file, and flags that replace parts of it."""

import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from app.cli import arrays, reports
from app.cli.choose import open_backend
from app.cli.flags import COUNT, ENTRY, INPUT_FILE, TARGET, F, compile_options, together
from app.cli.inputs import KernelFile, has_suffix, launch_beside, read_launch
from app.cli.run_progress import RunProgress
from app.cli.texts import run_messages
from cubekiln.client import binary_runs
from cubekiln.client.connection import Session
from cubekiln.client.running import launch_for
from cubekiln.client.source_files import files_read_for
from cubekiln.core.diagnostics import KernelError
from cubekiln.core.manifest import Manifest
from cubekiln.launch.args import NUMBER_TYPES
from cubekiln.launch.arrays import Array
from cubekiln.launch.bindings import Buffers
from cubekiln.launch.extents import NO_CUBE_COUNT
from cubekiln.launch.python_args import ForeignLaunch, TypedNumber
from cubekiln.wire.runs import RunAnswer


@dataclass(frozen=True, slots=True)
class Run:
    manifest: Manifest
    reply: binary_runs.Reply
    answer: RunAnswer
    results: list[Array]
    """The buffers after the run."""


def launch_flags(command: F) -> F:
    flags: list[Callable[[F], F]] = [
        click.argument("kernel", type=INPUT_FILE),
        click.argument("launch", type=INPUT_FILE, required=False),
        click.option(
            "--buffer",
            "buffers",
            metavar="[NAME=]FILE",
            multiple=True,
            help="A .npy file. Give one for each buffer in binding order, or replace some of a LAUNCH's by name.",
        ),
        click.option("--scalar", "scalars", metavar="NAME=VALUE", multiple=True, help="Repeatable."),
        click.option(
            "--cube-count",
            metavar="X[,Y[,Z]]",
            help="With no LAUNCH, the default covers the longest buffer, if the kernel goes by AbsolutePos alone.",
        ),
        ENTRY,
        click.option(
            "--arg",
            "args",
            metavar="FILE|NUMBER|null",
            multiple=True,
            help="For a .cu or .ptx kernel, one for each parameter: a .npy file, or a number such as 5 or f32:0.5.",
        ),
        click.option(
            "--cube-dim", metavar="X[,Y[,Z]]", help="For such a kernel, the units (threads) of a cube (block)."
        ),
        click.option("--shared-bytes", type=COUNT, help="Its dynamic shared memory."),
        click.option("--cluster-dim", metavar="X[,Y[,Z]]", help="The cubes of its clusters."),
        click.option("--cooperative", is_flag=True, default=None, help="Run all its cubes at once."),
        click.option(
            "--target",
            type=TARGET,
            multiple=True,
            help="Repeatable. The default is the GPU's own, or sm_90 on the simulator.",
        ),
    ]
    return together(*flags)(command)


def runs(
    flags: dict[str, Any],
    fields: dict[str, Any],
    uninitialised: Sequence[str] = (),
    before_run: Callable[[str, int], None] = lambda _target, _buffers: None,
) -> Generator[Run]:
    """One for each target. `fields` go into each request. A refusal ends the command.

    `before_run` is told the target, and how many buffers the launch has.
    """
    buffers = _buffers(flags["buffers"])
    scalars = _scalars(flags["scalars"])
    cube_count = _dimensions(flags, "cube_count")
    args = [_arg(word) for word in flags["args"]] or None
    cube_dim, cluster_dim = _dimensions(flags, "cube_dim"), _dimensions(flags, "cluster_dim")
    foreign = ForeignLaunch(args, cube_dim, flags["shared_bytes"], cluster_dim, flags["cooperative"] or None)
    path = _launch_path(flags)
    with _refusals(flags["kernel"], path or Path("launch")):
        file = read_launch(path) if path else None
        subject = KernelFile(flags["kernel"], entry=flags["entry"]).subject(compile_options(flags))
        progress = RunProgress()
        may_use_gpu = fields["device"] != "simulator"
        with open_backend(flags, 1, may_use_gpu) as backend:
            session = Session(backend, may_use_gpu, progress.update)
            for target in dict.fromkeys(flags["target"] or [None]):
                subject = replace(subject, target=target)
                manifest = session.compile(subject).manifest
                with _misfits_of_flags(gives_buffers=bool(buffers) or not path, has_file=bool(path)):
                    launch = launch_for(manifest, file, buffers, scalars, cube_count, foreign)
                before_run(manifest.target, launch.buffer_count)
                launch.mark_uninitialised(uninitialised)
                reports.complain([f"warning: {note}" for note in launch.notes])
                with progress.shown():
                    reply = binary_runs.ask(session, subject, launch.document, fields)
                answer = reply.read(RunAnswer)
                yield Run(manifest, reply, answer, launch.results(answer.buffers, reply.contents(answer)))


def input_files(flags: dict[str, Any]) -> list[Path | None]:
    buffers = _named_files(flags["buffers"]).values() or map(Path, flags["buffers"])
    args = [Path(word) for word in flags["args"] if _is_a_file(word)]
    return [*files_read_for(flags["kernel"]), _launch_path(flags), *buffers, *args]


def _launch_path(flags: dict[str, Any]) -> Path | None:
    """With no LAUNCH and no buffers, it is the one that `check` would take."""
    given: Path | None = flags["launch"]
    return given if given or flags["buffers"] or flags["args"] else launch_beside(flags["kernel"])


def _named_files(words: Sequence[str]) -> dict[str, Path]:
    """Empty if the buffers are given in binding order."""
    pairs = [word.split("=", 1) for word in words if "=" in word and not Path(word).exists()]
    if pairs and len(dict(pairs)) != len(words):
        raise click.UsageError("Give every --buffer a name of its own, or none of them a name.")
    return {name: Path(file) for name, file in pairs}


def _buffers(words: Sequence[str]) -> Buffers:
    named = {name: arrays.load(file) for name, file in _named_files(words).items()}
    return named or [arrays.load(Path(word)) for word in words]


def _scalars(words: Sequence[str]) -> dict[str, object]:
    try:
        return {name: _number(text) for name, text in (word.rsplit("=", 1) for word in words)}
    except ValueError:
        raise click.UsageError("Write --scalar as NAME=VALUE, with a number.") from None


def _number(text: str) -> object:
    """An integer stays text, which the service takes for any type."""
    if text in ("true", "false"):
        return text == "true"
    return text if text.removeprefix("-").isdecimal() else float(text)


def _arg(word: str) -> object:
    """A number with no type takes its parameter's."""
    if _is_a_file(word):
        return arrays.load(Path(word))
    if word == "null":
        return None
    name, _, text = word.rpartition(":")
    try:
        number = _number(text)
    except ValueError:
        raise click.UsageError(f"--arg {word} is no .npy file, no number and not null.") from None
    if name and name not in NUMBER_TYPES:
        raise click.UsageError(f"--arg {word}: a number's type is one of {', '.join(NUMBER_TYPES)}.")
    if name:
        return TypedNumber(name, number)
    return int(number) if isinstance(number, str) else number


def _is_a_file(word: str) -> bool:
    return has_suffix(word, ".npy")


def _dimensions(flags: dict[str, Any], name: str) -> list[int] | None:
    if not (text := flags[name]):
        return None
    counts = text.split(",")
    if len(counts) > 3 or not all(count.strip().isdecimal() for count in counts):
        raise click.UsageError(f"Write --{name.replace('_', '-')} as X[,Y[,Z]], with whole numbers.")
    return [int(count) for count in counts]


@contextmanager
def _misfits_of_flags(gives_buffers: bool, has_file: bool) -> Iterator[None]:
    """A buffer that does not fit is wrong usage if a flag gave it."""
    try:
        yield
    except KernelError as refusal:
        misfit = refusal.diagnostics[0]
        if misfit.code == NO_CUBE_COUNT:
            raise click.UsageError(f"--cube-count: {misfit.message}") from None
        if misfit.pointer.startswith("/launch/args"):
            raise click.UsageError(f"--arg: {misfit.message}") from None
        if misfit.code == "launch-field":
            remedy = "--arg and --cube-dim are for a .cu or .ptx kernel, and --buffer and --scalar for the others."
            raise click.UsageError(f"{misfit.message} {remedy}") from None
        if gives_buffers and misfit.pointer.startswith("/launch/buffers"):
            other_way = " Or replace some of the launch's, as NAME=FILE." if has_file else " Or give a LAUNCH file."
            remedy = other_way if misfit.code == "launch-buffer-count" else ""
            raise click.UsageError(f"--buffer: {misfit.message}{remedy}") from None
        raise


@contextmanager
def _refusals(kernel: Path, launch: Path) -> Iterator[None]:
    try:
        yield
    except KernelError as refusal:
        reports.complain(run_messages(kernel, launch, refusal.diagnostics))
        sys.exit(1)
