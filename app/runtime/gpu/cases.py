"""Kernels that are compiled and packed ahead, with their expected results, for a machine that has only a GPU."""

import base64
import io
import json
import lzma
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from app.runtime.packing import PackedLaunch
from app.runtime.results import RunResult
from cubekiln.core.elements import ELEMENTS
from cubekiln.core.manifest import Manifest
from cubekiln.launch import values
from cubekiln.launch.parameters import own_arguments
from cubekiln.wire.binary import Bytes

Route = Literal["cubin", "ptx"]
"""What the driver is given. PTX goes through its own assembler, as it does from CubeCL 0.12."""

_MOVED = {"ir.cuda.manifest": "cubekiln.core.manifest", "cubekiln._gpu.layouts": "cubekiln.launch.layouts"}
"""The modules that the files of earlier releases name."""


@dataclass(frozen=True, slots=True)
class Expected:
    data: bytes
    type: str = "bytes"
    tolerance: float = 0
    """Both relative and absolute."""

    def difference(self, data: bytes) -> str | None:
        got, wanted = _numbers(data, self.type), _numbers(self.data, self.type)
        if got.size != wanted.size:
            return f"it has {got.size} values, not {wanted.size}"
        close = np.isclose(got, wanted, self.tolerance, self.tolerance, equal_nan=True)
        for position in np.flatnonzero(~close)[:1]:
            return f"{self.type}[{position}] is {got[position]}, not {wanted[position]}"
        return None


def expected_buffers(before: Sequence[Bytes], changes: Mapping[str, Any]) -> tuple[Expected, ...]:
    """`changes` is a case's `expect.buffers`. The other buffers must stay as they were."""
    expected = [Expected(bytes(data)) for data in before]
    for index, changed in changes.items():
        data = base64.b64decode(changed["data"])
        expected[int(index)] = Expected(data, changed.get("type", "bytes"), changed.get("tolerance", 0))
    return tuple(expected)


def first_difference(buffers: Sequence[Bytes], expected: Sequence[Expected]) -> str | None:
    for index, (data, wanted) in enumerate(zip(buffers, expected, strict=True)):
        if difference := wanted.difference(bytes(data)):
            return f"buffer {index}: {difference}"
    return None


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    cubin: bytes
    manifest: Manifest
    packed: PackedLaunch
    expected: tuple[Expected, ...]
    ptx: bytes | None = None
    """None in a file from a release that kept only the cubin."""

    def code(self, route: Route) -> bytes | None:
        return self.cubin if route == "cubin" else self.ptx

    def difference(self, result: RunResult) -> str | None:
        if result.status != "ok":
            return f"{result.status}: {result.reason or result.findings[0].message}"
        return first_difference(result.buffers, self.expected)


def read(path: Path) -> Iterator[Any]:
    """The cases in a file of JSON Lines, plain or .xz."""
    with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
        yield from map(json.loads, lines)


def has_values(case: Mapping[str, Any]) -> bool:
    """A kernel with a planted bug has no right values, and may hang a GPU."""
    expect = case.get("expect") or {}
    return "buffers" in expect and "finding" not in expect and "warning" not in expect


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MOVED.get(module, module), name)


def save(cases: list[Case], path: Path) -> None:
    path.write_bytes(lzma.compress(pickle.dumps(cases), preset=1))


def load(path: Path) -> list[Case]:
    """The file is a pickle, so load only your own. A field that its release did not have comes back unset."""
    cases: list[Case] = _Unpickler(io.BytesIO(lzma.decompress(path.read_bytes()))).load()
    return [replace(case, ptx=getattr(case, "ptx", None), packed=_with_arguments(case)) for case in cases]


def _with_arguments(case: Case) -> PackedLaunch:
    if hasattr(case.packed, "arguments"):
        return case.packed
    return replace(case.packed, arguments=own_arguments(case.manifest, case.packed.info))


def _numbers(data: bytes, kind: str) -> NDArray[np.float64]:
    if kind == "bytes":
        return np.frombuffer(data, np.uint8).astype(np.float64)
    return values.decode_reals(data, ELEMENTS[kind])
