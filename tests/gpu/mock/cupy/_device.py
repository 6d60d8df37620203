"""The mock's one context, with the rules that CUDA has for a real one."""

import ctypes
import functools
import inspect
from dataclasses import dataclass, field

STALE_BYTE = 0xA5
DEFAULT_SHARED_BYTES = 48 << 10
INVALID_VALUE = 1


@dataclass
class State:
    blocks: dict = field(default_factory=dict)
    shared_limits: dict = field(default_factory=dict)
    cluster_dims: dict = field(default_factory=dict)
    was_cooperative: bool = False
    fault: int = 0
    launches: int = 0
    clock_ms: float = 0
    device: int = 0
    current_stream: int = 0
    launched_on: tuple = ()
    """The device and the stream of the last launch."""
    waits: list = field(default_factory=list)
    """Each stream that was made to wait, and the one that it waits for."""


STATE = State()


def typed(function):
    """Cython refuses an argument of another type."""

    @functools.wraps(function)
    def checked(*arguments, **keywords):
        for name, value in inspect.signature(function).bind(*arguments, **keywords).arguments.items():
            if not isinstance(value, function.__annotations__.get(name, object)):
                raise TypeError(f"Argument '{name}' has incorrect type")
        return function(*arguments, **keywords)

    return checked


def allocate(size):
    block = ctypes.create_string_buffer(bytes([STALE_BYTE]) * size, size)
    STATE.blocks[ctypes.addressof(block)] = block
    return ctypes.addressof(block)


def holds(address, size):
    return any(start <= address <= start + len(block) - size for start, block in STATE.blocks.items())
