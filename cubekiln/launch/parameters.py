"""The values of an entry's parameters. Every form of kernel has them in this one shape, on every device."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from cubekiln.core.manifest import Manifest, Parameter

HeldKind = Literal["pointer", "tensor_map", "metadata"]
HELD_BYTES: dict[HeldKind, int] = {"pointer": 8, "tensor_map": 128, "metadata": 8}


class Held(NamedTuple):
    """What only a device can fill in: the address of a binding or of the dynamic metadata, or a binding's map."""

    kind: HeldKind
    binding: int = 0
    offset: int = 0
    """Of a pointer from its binding's start, in bytes."""
    at: int = 0
    """Its first byte in the argument."""


class Argument(NamedTuple):
    data: bytes
    holds: tuple[Held, ...] = ()

    @classmethod
    def only(cls, held: Held) -> "Argument":
        return cls(bytes(HELD_BYTES[held.kind]), (held,))

    def filled(self, address_of: Callable[[int | None], int], descriptor_of: Callable[[int], bytes]) -> bytes:
        """Both take a binding. The metadata is the binding None."""
        data = bytearray(self.data)
        for held in self.holds:
            size = HELD_BYTES[held.kind]
            if held.kind == "tensor_map":
                value = descriptor_of(held.binding).ljust(size, b"\0")
            else:
                address = address_of(held.binding if held.kind == "pointer" else None)
                value = (address + held.offset).to_bytes(size, "little")
            data[held.at : held.at + size] = value
        return bytes(data)


def own_arguments(manifest: Manifest, info: bytes) -> tuple[Argument, ...]:
    """Of a kernel that we compiled, whose manifest says what each parameter is."""
    return tuple(_own_argument(parameter, info) for parameter in manifest.parameters)


def _own_argument(parameter: Parameter, info: bytes) -> Argument:
    if parameter.kind == "info":
        return Argument(info or b"\0")
    if parameter.binding is None:
        return Argument.only(Held("metadata"))
    return Argument.only(Held("pointer" if parameter.kind == "pointer" else "tensor_map", parameter.binding))
