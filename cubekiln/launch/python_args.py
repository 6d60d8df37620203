"""A caller's values as the `args` of a launch, wherever its arrays are."""

import base64
import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cubekiln.core.diagnostics import refusal, refusing
from cubekiln.core.elements import ELEMENTS
from cubekiln.core.manifest import Manifest, Parameter
from cubekiln.launch.args import NUMBER_TYPES, described, require_args
from cubekiln.launch.arrays import MisfitError, element_of, plain_number
from cubekiln.launch.extents import grid
from cubekiln.launch.mapped_array import TensorMap

Dim = int | Sequence[int]
AddBuffer = Callable[[Any, Parameter], int]
"""Takes an array or a `TensorMap`, and gives its position among the launch's buffers."""


@dataclass(frozen=True, eq=False)
class Struct:
    """The argument for a struct that holds pointers or tensor maps."""

    data: Any
    """Its bytes: `bytes`, a NumPy record or a ctypes structure."""
    holds: Mapping[int, Any] = field(default_factory=dict)
    """From a byte's offset to the array or `TensorMap` that goes there."""


@dataclass(frozen=True)
class TypedNumber:
    type: str
    value: object
    """As a launch has it."""


@dataclass(frozen=True)
class ForeignLaunch:
    """What a caller says of a launch that only a `ptx` or `cuda` kernel takes."""

    args: Sequence[Any] | None = None
    cube_dim: Dim | None = None
    shared_bytes: int | None = None
    cluster_dim: Dim | None = None
    cooperative: bool | None = None

    def values(self) -> list[Any]:
        """The arguments, with what their structs hold."""
        args = self.args if isinstance(self.args, list | tuple) else ()
        return [*args, *(held for arg in args if isinstance(arg, Struct) for held in arg.holds.values())]

    def geometry(self) -> dict[str, Any]:
        """As a launch has it."""
        given = {name: value for name, value in vars(self).items() if value is not None and name != "args"}
        return {name: grid(value) if name.endswith("_dim") else plain_number(value) for name, value in given.items()}

    def check(self, manifest: Manifest, buffers: object, scalars: object) -> None:
        """Refuses the arguments that are for the other kind of kernel."""
        if manifest.takes_args and (scalars or not isinstance(buffers, Sequence | Mapping) or len(buffers)):
            message = f"A `{manifest.abi}` kernel takes its arrays and numbers in `args`, in the parameters' order."
            raise refusal("launch-field", message, "/launch/scalars" if scalars else "/launch/buffers")
        given = next((name for name, value in vars(self).items() if value is not None), None)
        if given and not manifest.takes_args:
            raise refusal("launch-field", f"Remove `{given}`: it is for a `ptx` or `cuda` kernel.", f"/launch/{given}")


def launch_args(manifest: Manifest, args: Sequence[Any], add_buffer: AddBuffer) -> list[dict[str, Any]]:
    if not isinstance(args, list | tuple):
        raise refusal("launch-arg-count", "`args` is a list with a value for each parameter.", "/launch/args")
    with refusing("/launch/args"):
        require_args(manifest, len(args))
    entries = []
    for position, (parameter, value) in enumerate(zip(manifest.parameters, args, strict=True)):
        with _fitting(parameter, position):
            entries.append(_entry(parameter, value, add_buffer))
    return entries


@contextmanager
def _fitting(parameter: Parameter, position: int) -> Iterator[None]:
    try:
        yield
    except MisfitError as misfit:
        raise refusal("launch-arg", f"{described(parameter)} {misfit}", f"/launch/args/{position}") from None


def _entry(parameter: Parameter, value: Any, add_buffer: AddBuffer) -> dict[str, Any]:
    if value is None:
        return {"u64": 0}
    if isinstance(value, TypedNumber):
        return {value.type: plain_number(value.value)}
    if isinstance(value, Struct):
        holds = [{"at": at, **_held(held, Parameter("arg"), add_buffer)} for at, held in value.holds.items()]
        return {"data": _base64(value.data), "holds": holds}
    if isinstance(value, bytes | np.void | ctypes.Structure):
        return {"data": _base64(value)}
    if isinstance(value, np.generic):
        name = element_of(value.dtype).name
        return {name: plain_number(value)} if name in NUMBER_TYPES else {"data": _base64(value)}
    if isinstance(value, int | float):
        return {_type_for(parameter, value): plain_number(value)}
    return _held(value, parameter, add_buffer)


def _held(value: Any, parameter: Parameter, add_buffer: AddBuffer) -> dict[str, int]:
    return {"tensor_map" if isinstance(value, TensorMap) else "buffer": add_buffer(value, parameter)}


def _type_for(parameter: Parameter, number: int | float) -> str:
    """Python's numbers have no size, so they take the parameter's. PTX gives every integer as unsigned."""
    bits = 8 * (parameter.bytes or 0)
    if parameter.type in NUMBER_TYPES and (number >= 0 or ELEMENTS[parameter.type].format):
        return parameter.type
    integer = "i" if number < 0 else "u"
    name = f"f{bits}" if isinstance(number, float) else f"{integer}{bits}"
    if name not in NUMBER_TYPES or parameter.type in ("struct", "pointer") or (parameter.type, name) == (None, "f16"):
        raise MisfitError("cannot take a plain number. Give an array, None, bytes or a NumPy scalar.")
    return name


def _base64(struct: Any) -> str:
    return base64.b64encode(struct.tobytes() if hasattr(struct, "tobytes") else bytes(struct)).decode()
