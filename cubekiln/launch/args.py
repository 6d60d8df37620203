"""The rules by which a launch's `args` must fit the parameters of a `ptx` or `cuda` kernel."""

from collections.abc import Sequence
from dataclasses import fields

from cubekiln.core.diagnostics import Invalid, Place, Report, quote
from cubekiln.core.elements import ELEMENTS
from cubekiln.core.manifest import Manifest, Parameter
from cubekiln.core.text import counted
from cubekiln.launch import values
from cubekiln.launch.parameters import HELD_BYTES, Argument, Held
from cubekiln.wire.launches import Arg, HeldArg

NUMBER_TYPES = tuple(field.name for field in fields(Arg) if field.name in ELEMENTS)

_MOST_NAMES = 16


def require_args(manifest: Manifest, given: int) -> None:
    if given != len(manifest.parameters):
        names = ", ".join(map(described, manifest.parameters[:_MOST_NAMES])) or "none"
        message = f"The kernel has {counted(len(manifest.parameters), 'parameter')}, and `args` has {given}."
        raise Invalid("launch-arg-count", f"{message} Give one for each, in this order: {names}.")


def described(parameter: Parameter) -> str:
    size = counted(parameter.bytes or 0, "byte")
    kind = {None: size, "struct": f"a struct of {size}", "pointer": "a pointer"}.get(parameter.type, parameter.type)
    return f"{quote(parameter.name)} ({kind})"


class ArgReader:
    """For the manifest that `launched` gave. `sizes` are the buffers' bytes."""

    def __init__(self, manifest: Manifest, sizes: Sequence[int]) -> None:
        self._manifest = manifest
        self._sizes = sizes

    def read(self, args: Sequence[Arg] | None, report: Report, root: Place) -> tuple[Argument, ...]:
        arguments = []
        with report.checking(root if args is None else root.at("args")):
            require_args(self._manifest, len(args or ()))
            for position, (parameter, arg) in enumerate(zip(self._manifest.parameters, args or (), strict=True)):
                with report.checking(root.at("args", position)):
                    arguments.append(self._argument(parameter, arg))
        return tuple(arguments)

    def _argument(self, parameter: Parameter, arg: Arg) -> Argument:
        given = [name for name in (*NUMBER_TYPES, "buffer", "tensor_map", "data") if getattr(arg, name) is not None]
        if len(given) != 1:
            raise Invalid("launch-arg", 'Give exactly one of `buffer`, `tensor_map`, `data` and a number: {"i32": 5}.')
        (field,) = given
        for extra, owner in (("offset", "buffer"), ("holds", "data")):
            if getattr(arg, extra) is not None and field != owner:
                raise Invalid("launch-arg", f"`{extra}` goes only with `{owner}`. Remove it.", extra)
        if arg.data is not None:
            argument = self._struct(values.from_base64(arg.data, "data"), arg.holds or [])
        elif field in NUMBER_TYPES:
            argument = Argument(_number(getattr(arg, field), field))
        else:
            argument = Argument.only(self._held(arg, 0))
        if len(argument.data) != parameter.bytes or not _is_of_its_kind(parameter, field):
            what = {"buffer": "a pointer", "tensor_map": "a tensor map", "data": "data"}.get(field, f"`{field}`")
            message = (
                f"The parameter {described(parameter)} cannot take {what} of {counted(len(argument.data), 'byte')}."
            )
            raise Invalid("launch-arg", f"{message} Give an argument of its type.", field)
        return argument

    def _struct(self, data: bytes, holds: Sequence[HeldArg]) -> Argument:
        held = []
        for position, entry in enumerate(holds):
            try:
                held.append(self._held(entry, entry.at))
                if not 0 <= entry.at <= len(data) - (size := HELD_BYTES[held[-1].kind]):
                    message = f"Its {size} bytes must lie within the struct's {len(data)}. Change `at`."
                    raise Invalid("launch-arg", message, "at")
            except Invalid as fault:
                raise Invalid(fault.code, fault.message, "holds", position, *fault.steps) from None
        return Argument(data, tuple(held))

    def _held(self, entry: Arg | HeldArg, at: int) -> Held:
        field, binding = ("tensor_map", entry.tensor_map) if entry.buffer is None else ("buffer", entry.buffer)
        if binding is None or (entry.tensor_map is not None and (entry.buffer, entry.offset) != (None, None)):
            raise Invalid("launch-arg", "Give either `buffer`, perhaps with `offset`, or `tensor_map`.")
        if not 0 <= binding < len(self._sizes):
            message = (
                f"The launch has {counted(len(self._sizes), 'buffer')}, numbered from 0, so none is {quote(binding)}."
            )
            raise Invalid("launch-arg", message, field)
        if field == "tensor_map":
            if self._manifest.bindings[binding].kind != "tensor_map":
                raise Invalid("launch-arg", f"Buffer {binding} has no `tensor_map`. Add one to its entry.", field)
            return Held("tensor_map", binding, at=at)
        if not 0 <= (offset := entry.offset or 0) <= self._sizes[binding]:
            message = f"`offset` must be within the buffer's {self._sizes[binding]:,} bytes. It is {quote(offset)}."
            raise Invalid("launch-arg", message, "offset")
        return Held("pointer", binding, offset, at)


def _number(value: int | float | str, name: str) -> bytes:
    try:
        return values.encode([value], ELEMENTS[name])
    except Invalid as fault:
        raise Invalid(fault.code, fault.message, name) from None


def _is_of_its_kind(parameter: Parameter, field: str) -> bool:
    """PTX tells floats from integers, but not signed integers from unsigned ones, nor always a pointer from either."""
    if field == "data" or parameter.type in (None, "struct"):
        return True
    given, wanted = (ELEMENTS[name].format if name in ELEMENTS else None for name in (field, parameter.type or ""))
    return given == wanted
