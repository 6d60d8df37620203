"""`cubekiln convert`."""

import json
import sys
from pathlib import Path

import click

from app.cli import outputs, reports
from app.cli.flags import INPUT_FILE, OUTPUT_FILE
from app.cli.inputs import KernelFile
from app.cli.texts import messages
from cubekiln.core import documents
from cubekiln.core.diagnostics import KernelError

LINE_CHARS = 120


@click.command("convert", short_help="Write a kernel of any form as cubekiln-1.")
@click.argument("kernel", type=INPUT_FILE)
@click.option("--out", "-o", type=OUTPUT_FILE, help="Write here, and not to standard output.")
def convert_command(kernel: Path, out: Path | None) -> None:
    """Verify a kernel in any form, and write it as cubekiln-1 JSON. Exits with 1 if it is invalid."""
    from ir import compiler  # Late, to keep the other commands quick.

    outputs.protect([kernel], {"--out": [out]})
    try:
        written = compiler.with_locations(compiler.read(documents.parse(KernelFile(kernel).read())))
    except KernelError as refusal:
        reports.complain(messages(kernel, refusal.diagnostics, refusal.truncated))
        sys.exit(1)
    text = _laid_out(json.loads(written), "") + "\n"
    if out:
        reports.write(out, text.encode())
    else:
        click.echo(text, nl=False)


def _laid_out(value: object, indent: str) -> str:
    """Whatever fits on a line gets one, so a body reads as an op a line."""
    flat, inner = json.dumps(value), indent + "  "
    if len(flat) <= LINE_CHARS or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _laid_out(item, inner) for item in value) + "]"
    return "{" + ", ".join(f"{json.dumps(name)}: {_laid_out(item, indent)}" for name, item in value.items()) + "}"
