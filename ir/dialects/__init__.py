"""Every op that a kernel may hold. Each module declares one dialect, or one part of a large one."""

from types import MappingProxyType
from typing import Final

from ir.declare import OpDef
from ir.dialects import (
    atomic,
    barrier,
    bitwise,
    branch,
    cmp,
    general,
    launch,
    math,
    matrix,
    memory,
    mma,
    pending,
    plane,
    sync,
    text,
    tile,
    tma,
    vector,
    wgmma,
)

_MODULES = (
    general,
    launch,
    memory,
    branch,
    math,
    cmp,
    bitwise,
    vector,
    sync,
    atomic,
    plane,
    barrier,
    tma,
    matrix,
    mma,
    wgmma,
    pending,
    tile,
    text,
)
DIALECTS: Final = MappingProxyType(
    {module: tuple(value for value in vars(module).values() if isinstance(value, OpDef)) for module in _MODULES}
)
OPS: Final = MappingProxyType({op.name: op for ops in DIALECTS.values() for op in ops})
