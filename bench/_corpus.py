"""The corpus of CubeCL kernels, from the folder that CUBEKILN_CORPUS names, and CubeCL's own way to compile them."""

import hashlib
import json
import lzma
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from cuda.bindings import nvrtc

from app.toolchain.identity import NVRTC_WHEEL

DEFAULT_FOLDER = Path(__file__).parents[2] / "shared" / "corpus"
RECORDED_NVRTC = "13.0.88"


@dataclass
class Case:
    name: str
    tags: list[str]
    kernel: dict[str, Any]
    launch: dict[str, Any] | None
    peer: dict[str, Any]
    """CubeCL's own result. Empty where it fails."""

    @property
    def family(self) -> str:
        return self.name.partition("/")[2].partition(".")[0]

    @property
    def is_cubek(self) -> bool:
        return self.family in ("matmul", "conv")

    @property
    def needs_headers(self) -> bool:
        """CubeCL includes CUDA's barrier and cooperative-groups headers for these."""
        return not {"barrier", "tma", "cluster"}.isdisjoint(self.tags)

    @cached_property
    def request(self) -> bytes:
        return json.dumps({"kernel": self.kernel, "outputs": ["cubin"]}).encode()


def folder() -> Path:
    path = Path(os.environ.get("CUBEKILN_CORPUS", DEFAULT_FOLDER))
    if not path.is_dir():
        sys.exit("Set CUBEKILN_CORPUS to the corpus's folder.")
    return path


def load(versions: Sequence[str] = ("0.11",)) -> list[Case]:
    """All but the kernels that no GPU can launch."""
    return [case for version in versions for case in _read(f"cubecl-{version}")]


def burn_suite(everything: bool = False) -> list[Case]:
    """A third of the kernels of Burn's own tests. Tune the passes on the others, so that these stay unseen."""
    return [case for case in _read("sets/burn-suite") if everything or _is_kept_apart(case.name)]


def _is_kept_apart(name: str) -> bool:
    return hashlib.sha256(name.encode()).digest()[0] % 3 == 0


def _read(name: str) -> Iterator[Case]:
    with lzma.open(folder() / f"{name}.jsonl.xz", "rt", encoding="utf-8") as lines:
        for case in map(json.loads, lines):
            if not (case["expect"] or {}).get("refused"):
                yield Case(case["name"], case["tags"], case["kernel"], case["launch"], case.get("peer") or {})


def compile_as_cubecl(source: str, arch: str = "sm_90a") -> bytes:
    """The cubin, with the flags that CubeCL gives NVRTC. `--no-cache` matters only on a machine with a driver."""
    if (installed := distribution(NVRTC_WHEEL).version) != RECORDED_NVRTC:
        sys.exit(f"CubeCL's results are for NVRTC {RECORDED_NVRTC}, not {installed}. Install the `bench` extra.")
    include = distribution("nvidia-cuda-runtime").locate_file("nvidia/cu13/include")
    flags = [
        flag.encode() for flag in (f"-arch={arch}", "-lineinfo", "--no-cache", f"-I{include}", f"-I{include}/cccl")
    ]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"peer.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, status
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(program)
    return bytes(cubin)
