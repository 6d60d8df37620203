"""`cubekiln bundle`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import click
import msgspec

from app.cli import bundle_format, reports
from app.cli.backend import Backend, Order
from app.cli.bundle_format import Build, ExportedKernel
from app.cli.choose import open_backend
from app.cli.discovery import kernels_in
from app.cli.flags import KERNEL_PATH, OUTPUT_FILE, TARGET, backend_flags, from_flags
from app.cli.gate import protect_inputs, raise_service_faults
from app.cli.inputs import KernelFile
from app.cli.results import Result
from app.models.requests import CompileOptions
from cubekiln.client.connection import decode
from cubekiln.client.source_files import is_source
from cubekiln.core.diagnostics import quote, refusal
from cubekiln.core.errors import ServiceError
from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import DEFAULT_TARGET
from cubekiln.core.text import printable
from cubekiln.wire.compiles import FILE_NAMES, MANIFEST_FILE
from ir.cuda.emit.lexical import BLANK_HASH

_TOO_MUCH_FOR_A_TARGET = frozenset({"needs-architecture", "shared-memory"})
_CODE_FILES = MappingProxyType({"cubecl-0.11": FILE_NAMES["cubin"], "cubecl-0.12": FILE_NAMES["ptx"]})
"""What each version's CUDA runtime can load. 0.12 hands its compiler's output to the driver as PTX."""
_ONLY_EXPORTS = "A bundle takes only kernels that a Rust client wrote to CUBEKILN_EXPORT."


class _AnyKernel(msgspec.Struct):
    format: str


@dataclass(frozen=True, slots=True)
class _ExportedFile(KernelFile):
    """It is compiled under a name that no build of the program changes."""

    def kernel(self) -> ExportedKernel:
        text = KernelFile.read(self)
        try:
            form = msgspec.json.decode(text, type=_AnyKernel).format
            if form not in _CODE_FILES:
                raise refusal("not-exported", f"{_ONLY_EXPORTS} This is a {quote(form)} kernel.", "")
            kernel = msgspec.json.decode(text, type=ExportedKernel).with_blank_hash()
        except msgspec.DecodeError as fault:
            raise refusal("not-exported", f"{_ONLY_EXPORTS} {fault}.", "") from None
        if f"{BLANK_HASH}:" not in kernel.text:
            raise refusal("not-exported", "The kernel's name must end in CubeCL's hash, as in `scale_0123abcd`.", "")
        return kernel

    def read(self) -> bytes:
        return msgspec.json.encode(self.kernel())


@click.command("bundle", short_help="Compile exported kernels into one file, for a program with no service.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=KERNEL_PATH)
@click.option("--target", type=TARGET, multiple=True, default=[DEFAULT_TARGET], show_default=True, help="Repeatable.")
@click.option("--out", type=OUTPUT_FILE, required=True, help="The bundle to write.")
@click.option("--skip-unsupported", is_flag=True, help="Leave a kernel out for a target that cannot run it.")
@backend_flags
def bundle_command(paths: Sequence[Path], out: Path, skip_unsupported: bool, **flags: Any) -> None:
    """Compile the kernels that a Rust program exported into one file, which it loads with no service.

    Exits as `compile` does. If a kernel fails, nothing is written.
    """
    found = kernels_in(paths, out if _is_a_bundle(out) else None)
    protect_inputs(found, flags, [out])
    files = [_ExportedFile(file.path, file.stem) for file in found if file.path in paths or not is_source(file.path)]
    if not files:
        raise click.UsageError(f"{_ONLY_EXPORTS} The folders given have only .cu and .ptx files.")
    options = from_flags(CompileOptions, flags)
    targets = list(dict.fromkeys(flags["target"]))
    results, builds, compiler = _compile(files, targets, options, flags)

    compiled_somewhere = {result.file for result in results if result.ok}
    skipped = [r for r in results if skip_unsupported and r.file in compiled_somewhere and _lacks_a_feature(r)]
    shown = [result for result in results if result not in skipped]
    reports.complain([message for result in shown for message in result.messages()])
    raise_service_faults(results)
    if failed := [result for result in shown if not result.ok]:
        hint = " If the targets each have their own kernels, add --skip-unsupported."
        click.echo(f"No bundle was written.{hint if any(map(_lacks_a_feature, failed)) else ''}", err=True)
        sys.exit(1)

    data = bundle_format.encode(builds, options.model_dump(), compiler)
    reports.write(out, data)
    click.echo(f"Wrote {printable(out)}: {len(data):,} bytes.")
    for target in targets:
        count = len({build.identity for build in builds if build.manifest.target == target})
        left_out = sum(result.target == target for result in skipped)
        click.echo(f"{target}: {count} in it" + (f", {left_out} left out" if left_out else ""))


def _is_a_bundle(path: Path) -> bool:
    """An earlier bundle is no kernel, even if its name ends in `.json`."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(bundle_format.MAGIC)) == bundle_format.MAGIC
    return False


def _lacks_a_feature(result: Result) -> bool:
    codes = {diagnostic.code for diagnostic in result.diagnostics if diagnostic.severity == "error"}
    return bool(codes) and codes <= _TOO_MUCH_FOR_A_TARGET


def _compile(
    files: list[_ExportedFile], targets: list[str], options: CompileOptions, flags: dict[str, Any]
) -> tuple[list[Result], list[Build], str]:
    results: list[Result] = []
    builds: list[Build] = []

    def save(result: Result, outputs: dict[str, bytes]) -> None:
        kernel = _ExportedFile(result.file.path).kernel()
        manifest = decode(outputs[MANIFEST_FILE], Manifest)
        builds.append(Build(kernel.identity(), manifest, outputs[_CODE_FILES[kernel.format]]))

    with reports.progress(len(files) * len(targets)) as advance:

        def report(result: Result) -> None:
            results.append(result)
            advance(result)

        with open_backend(flags, len(files) * len(targets)) as backend:
            backend.compile_all(files, Order(targets, options.model_dump(exclude_defaults=True), [], report, save))
            return results, builds, _fingerprint(backend)


def _fingerprint(backend: Backend) -> str:
    """The releases that lack the route make wrong code for some kernels."""
    try:
        return backend.versions().compiler
    except ServiceError as fault:
        raise ServiceError(f"{fault} A server without /v1/versions is too old to compile for a bundle.") from None
