"""The ways from a kernel to machine code."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from app import simulator
from app.runtime.packing import pack
from app.runtime.results import RunResult
from app.toolchain.building import MachineCode, machine_code
from cubekiln.core.manifest import Manifest
from cubekiln.core.targets import TARGETS
from cubekiln.wire.launches import Launch
from ir import compiler
from ir.options import Options
from tests.sass import launching, old_assembler
from tests.sass.scheduler import Program


class Loaded(NamedTuple):
    manifest: Manifest
    code: MachineCode
    program: Program

    def execute(self, launch: Launch, most_steps: int = launching.MOST_STEPS) -> list[bytes]:
        return launching.execute(self.program, self.manifest, pack(self.manifest, launch), most_steps).buffers

    def simulate(self, launch: Launch) -> RunResult:
        """The PTX that the machine code was made from."""
        return simulator.simulate(self.code.ptx, self.manifest, pack(self.manifest, launch), table=self.code.table)


@dataclass(frozen=True)
class Toolchain:
    target: str = "sm_90"
    options: Options = field(default_factory=Options)
    has_old_assembler: bool = False

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--target", choices=TARGETS, default="sm_90")
        parser.add_argument("--options", type=json.loads, default={}, help="""such as '{"backend": "nvrtc"}'""")
        parser.add_argument("--old-assembler", action="store_true", help=f"after `{old_assembler.INSTALL}`")

    @staticmethod
    def from_flags(flags: argparse.Namespace) -> "Toolchain":
        return Toolchain(flags.target, Options(**flags.options), flags.old_assembler)

    def with_options(self, **options) -> "Toolchain":
        return replace(self, options=replace(self.options, **options))

    def build(self, document: dict) -> tuple[Manifest, MachineCode]:
        kernel, target = compiler.read(document), TARGETS[self.target]
        compiler.check(kernel, target)
        build = compiler.build(kernel, target, self.options)
        code = machine_code(build)
        if self.has_old_assembler:
            code = replace(code, cubin=old_assembler.assemble(code.ptx, target))
        return build.manifest, code

    def load(self, documents: Sequence[dict]) -> list[Loaded]:
        return load(list(map(self.build, documents)))


def load(builds: Sequence[tuple[Manifest, MachineCode]]) -> list[Loaded]:
    """Many at once cost little more than one."""
    programs = launching.load([(code.cubin, manifest) for manifest, code in builds]) if builds else []
    return [Loaded(*build, program) for build, program in zip(builds, programs, strict=True)]
