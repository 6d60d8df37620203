"""Flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from pydantic import BaseModel, ValidationError

from app.models.requests import MAX_SCHEDULES, CompileOptions
from app.runtime.limits import MAX_SEED
from app.settings import Settings
from cubekiln.client.connection import RETRY_SECONDS
from cubekiln.core.targets import TARGETS

M = TypeVar("M", bound=BaseModel)
F = TypeVar("F", bound=Callable[..., Any])

TARGET = click.Choice(list(TARGETS))
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
OUTPUT_FOLDER = click.Path(file_okay=False, writable=True, path_type=Path)
COUNT = click.IntRange(0)
KERNEL_PATH = click.Path(exists=True, path_type=Path)
ENTRY = click.option("--entry", metavar="NAME", help="Which kernel of a .cu or .ptx file, such as 'scale<float>'.")
LOCAL_SETTINGS = (
    "workers",
    "cache_dir",
    "compile_seconds",
    "run_seconds",
    "run_steps",
    "run_buffers_mb",
    "native_engine",
    "job_memory_mb",
    "gpu",
)


def flags_of(model: type[BaseModel], *names: str) -> Callable[[F], F]:
    """A flag for each field, or for the named ones. A setting is also an environment variable."""

    def decorate(command: F) -> F:
        for name in reversed(names or tuple(model.model_fields)):
            field = model.model_fields[name]
            flag = name.replace("_", "-")
            has_plain_default = isinstance(field.default, int | float | str)
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            command = click.option(
                f"--{flag}/--no-{flag}" if field.annotation is bool else f"--{flag}",
                default=field.default if has_plain_default else None,
                type=click.Choice(choices) if choices else bool if field.annotation is bool else str,
                multiple=get_origin(field.annotation) is tuple,
                metavar=None if choices else name.rpartition("_")[2].upper(),
                envvar=f"CUBEKILN_{name.upper()}" if issubclass(model, Settings) else None,
                show_envvar=True,
                show_default=has_plain_default,
                help=field.description,
            )(command)
        return command

    return decorate


def from_flags(model: type[M], flags: dict[str, Any]) -> M:
    try:
        return model.model_validate({name: flags[name] for name in model.model_fields if flags.get(name) is not None})
    except ValidationError as failure:
        faults = (
            f"--{str(fault['loc'][0]).replace('_', '-')}: {fault['msg'].removeprefix('Value error, ')}."
            for fault in failure.errors()
        )
        raise click.UsageError("\n".join(faults)) from None


def backend_flags(command: F) -> F:
    """Where the work is done, and with which compile options."""
    return together(
        flags_of(CompileOptions),
        click.option("--server", metavar="URL", envvar="CUBEKILN_SERVER", show_envvar=True, help="Use this server."),
        click.option("--token", envvar="CUBEKILN_TOKEN", show_envvar=True, help="The server's bearer token."),
        click.option(
            "--retry-seconds",
            type=click.FloatRange(0),
            default=RETRY_SECONDS,
            show_default=True,
            help="How long to go on trying a server that is busy or has gone away.",
        ),
        flags_of(Settings, *LOCAL_SETTINGS),
    )(command)


def schedules(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and 1 <= int(text) <= MAX_SCHEDULES):
        raise ValueError(f"Give a number from 1 to {MAX_SCHEDULES}, or auto.")
    return text if text == "auto" else int(text)


def checker_flags(command: F) -> F:
    """How hard the simulator looks."""
    return together(
        click.option("--pedantic", is_flag=True, help="Fail on warnings too."),
        click.option("--validate", is_flag=True, help="Report each access that a checked index's guard catches."),
        click.option(
            "--schedules",
            type=schedules,
            metavar="N|auto",
            help="Try N orders. auto tries several if the kernel has atomics.",
        ),
        click.option("--seed", type=click.IntRange(0, MAX_SEED), help="Replay the order that a finding names."),
        click.option("--quick-sums", is_flag=True, help="Round each matrix product once. Its last bits may differ."),
    )(command)


def together(*flags: Callable[[F], F]) -> Callable[[F], F]:
    """One decorator for several flags, which `--help` lists in this order."""

    def decorate(command: F) -> F:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


def compile_options(flags: dict[str, Any]) -> dict[str, Any]:
    """For a run. The simulator needs NVRTC's line info, so with it a manifest and the run share one compile."""
    options = from_flags(CompileOptions, flags).model_dump(exclude_defaults=True)
    return options | {"line_info": True} if options.get("backend") == "nvrtc" else options
