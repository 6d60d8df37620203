"""NumPy files as a launch's buffers, and back."""

import base64
import io
import math
import re
from pathlib import Path
from types import MappingProxyType
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from app.models.answers import BufferAfter
from app.runtime import values
from ir.cuda.manifest import Binding, Manifest
from ir.diagnostics import Invalid, quote

_DTYPES = MappingProxyType(
    {
        **{
            f"{kind}{8 * size}": f"<{kind}{size}" for kind in "iuf" for size in (1, 2, 4, 8) if (kind, size) != ("f", 1)
        },
        "bool": "?",
        "f64": "<f8",
        "c32": "<c8",
        "c64": "<c16",
    }
)
"""NumPy's type for each of ours that it has. It holds the other floats as f32."""


def load(path: Path) -> NDArray[Any]:
    try:
        with path.open("rb") as file:
            _require_npy(path, file.peek())
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError) as fault:
        raise click.UsageError(f"{path} is not a .npy file of numbers: {fault}") from None
    if array.dtype.kind not in "biufc":
        raise click.UsageError(f"{path} holds {array.dtype}, and a buffer holds numbers.")
    return array


def _require_npy(path: Path, start: bytes) -> None:
    if start.startswith(b"PK"):
        remedy = 'Save one of its arrays by itself: numpy.save("x.npy", numpy.load(FILE)[NAME]).'
        raise click.UsageError(f"{path} is a .npz or other ZIP archive, and --buffer takes one .npy array. {remedy}")
    if not start.startswith(np.lib.format.MAGIC_PREFIX):
        remedy = 'Convert text, such as CSV, with numpy.save("x.npy", numpy.loadtxt(FILE, delimiter=",")).'
        raise click.UsageError(f"{path} is not a .npy file, which --buffer takes. {remedy}")


def as_buffers(arrays: list[NDArray[Any]], manifest: Manifest) -> list[dict[str, object]]:
    if len(arrays) != len(manifest.bindings):
        names = ", ".join(quote(binding.name) for binding in manifest.bindings)
        raise click.UsageError(f"Give one --buffer for each of the kernel's, in this order: {names}.")
    return [_as_buffer(array, binding, manifest) for array, binding in zip(arrays, manifest.bindings, strict=True)]


def _as_buffer(array: NDArray[Any], binding: Binding, manifest: Manifest) -> dict[str, object]:
    """An array of another type goes as numbers, which the service rounds or refuses, and never as its bytes."""
    shape = {"shape": list(array.shape)} if binding.kind == "tensor" else {}
    element = _element(binding, manifest)
    if element in _DTYPES and array.dtype == _DTYPES[element]:
        return {"data": base64.b64encode(array.tobytes()).decode(), **shape}
    flat = array.ravel()
    if flat.dtype.kind in "iu" and not re.fullmatch(r"bool|index|[iu]\d+", element):
        _require_exact(flat, element, binding)
    if element in ("c32", "c64"):
        flat = flat.astype(np.complex128).view(np.float64)
    elif flat.dtype.kind == "c":
        raise click.UsageError(f"{quote(binding.name)} holds {element}, and its file holds complex numbers.")
    return {
        "values": values.decode(flat.astype("<f8").tobytes(), "f64") if flat.dtype.kind == "f" else flat.tolist(),
        **shape,
    }


def _require_exact(integers: NDArray[Any], element: str, binding: Binding) -> None:
    """Floats are expected to round. An integer that does was probably saved with the wrong type."""
    distinct, part = np.unique(integers).tolist(), {"c32": "f32", "c64": "f64"}.get(element, element)
    try:
        held = values.decode(values.encode(distinct + distinct, part), part)  # Twice, since fp4 comes in pairs.
    except Invalid as misfit:
        raise click.UsageError(f"{quote(binding.name)}: {misfit}") from None
    for given, stored in zip(distinct, held, strict=False):
        if given != stored:
            raise click.UsageError(
                f"{quote(binding.name)} holds {element}, which would round its file's integer {given} to {stored}. "
                "Save the array as floats if that is meant."
            )


def cubes_to_cover(arrays: list[NDArray[Any]], manifest: Manifest) -> list[int]:
    """A unit for each item of the longest buffer."""
    items = max(
        (array.size // binding.lanes for array, binding in zip(arrays, manifest.bindings, strict=False)), default=1
    )
    x, y, z = manifest.cluster_dim
    return [math.ceil(items / math.prod(manifest.cube_dim) / x) * x, y, z]


def numbers_of(buffer: BufferAfter, binding: Binding, manifest: Manifest) -> NDArray[Any]:
    element = buffer.tensor_map.type if buffer.tensor_map else _element(binding, manifest)
    dtype = np.dtype(_DTYPES.get(element, "<f4"))
    if buffer.data is not None and element in _DTYPES:
        data = base64.b64decode(buffer.data)
        return np.frombuffer(data, dtype, len(data) // dtype.itemsize)
    numbers = buffer.values if buffer.data is None else values.decode(base64.b64decode(buffer.data), element)
    return (
        np.array(numbers, dtype=object).astype(f"<f{dtype.itemsize // 2}" if dtype.kind == "c" else dtype).view(dtype)
    )


def as_npy(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def _element(binding: Binding, manifest: Manifest) -> str:
    return manifest.address_type if binding.element in ("usize", "index") else binding.element or "u8"
