"""The entry point."""

import atexit
import gc
from pkgutil import resolve_name
from types import MappingProxyType
from typing import Any

import click

from cubekiln.core.errors import ServiceError

_COMMANDS = MappingProxyType(
    {
        "bundle": "app.cli.bundle:bundle_command",
        "check": "app.cli.check:check_command",
        "compile": "app.cli.compile:compile_command",
        "convert": "app.cli.convert:convert_command",
        "prepare-gpu-cases": "app.cli.gpu_cases:prepare_gpu_cases_command",
        "profile": "app.cli.profile:profile_command",
        "run": "app.cli.run:run_command",
        "serve": "app.cli.daemons:serve_command",
        "worker": "app.cli.daemons:worker_command",
    }
)


class _LazyGroup(click.Group):
    """Imports only the command that is asked for. Imports are most of the time that a cached compile takes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = resolve_name(_COMMANDS[cmd_name])
        gc.freeze()  # Modules are no garbage, and scanning them is slow.
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ServiceError as fault:
            click.echo(f"Error: {fault}", err=True)
            ctx.exit(3)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="cubekiln")
def main() -> None:
    """Verify, compile and run CubeCL, CUDA C++ and PTX kernels, with or without a GPU."""
    atexit.register(gc.freeze)
