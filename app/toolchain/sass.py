"""A cubin as SASS. It costs ten times a compile, so it is made only on request."""

import subprocess
from importlib.metadata import distribution
from tempfile import NamedTemporaryFile

WHEEL = "nvidia-cuda-nvdisasm"


def disassemble(cubin: bytes, *flags: str) -> str:
    program = distribution(WHEEL).locate_file("nvidia/cu13/bin/nvdisasm")
    with NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [str(program), "--print-code", *flags, file.name]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
