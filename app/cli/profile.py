"""`cubekiln profile`."""

import sys
from contextlib import closing
from typing import Any

import click
import msgspec

from app.cli import reports
from app.cli.flags import COUNT, backend_flags
from app.cli.launching import Run, launch_flags, runs
from app.models.requests import MAX_SAMPLE
from cubekiln.client.run_fields import profile_fields
from cubekiln.wire import profile_text


@click.command("profile", short_help="Count a launch's sectors and bank conflicts, with advice.")
@launch_flags
@click.option(
    "--sample", type=click.IntRange(1, MAX_SAMPLE), help="Run only this many cubes, and scale their counts up."
)
@click.option("--ops", type=COUNT, default=profile_text.SHOWN_OPS, show_default=True, help="The most ops to show.")
@click.option("--json", "as_json", is_flag=True, help="Print the service's answer, less its buffers, for each target.")
@backend_flags
def profile_command(**flags: Any) -> None:
    """Count a launch's sectors, bank conflicts and instructions on the simulator, and show the worst ops first.

    The arguments and the exit codes are those of `run`. Waste is no failure: `check` has budgets for that.
    """
    all_pass = True
    with closing(runs(flags, profile_fields(flags["sample"]) | {"omit_buffers": True})) as each_run:
        for run in each_run:
            reports.complain(run.answer.messages(flags["kernel"]))
            click.echo(_without_buffers(run) if flags["as_json"] else run.answer.profile(flags["kernel"], flags["ops"]))
            all_pass &= run.answer.passes()
    sys.exit(0 if all_pass else 1)


def _without_buffers(run: Run) -> bytes:
    answer = msgspec.json.decode(run.reply.json, type=dict[str, msgspec.Raw])
    return msgspec.json.encode({field: value for field, value in answer.items() if field != "buffers"})
