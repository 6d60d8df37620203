"""The arithmetic that an instruction does, by unit and type. A multiply-add counts as two."""

from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple

from app.simulator.instructions.decoded import Instruction
from app.simulator.numerics.reals import REALS

SCALAR_COUNTERS = MappingProxyType({"f16": "f16_ops", "bf16": "bf16_ops", "f32": "f32_ops", "f64": "f64_ops"})
TENSOR_COUNTERS = MappingProxyType(
    {
        "f64": "tensor_f64_ops",
        "tf32": "tensor_tf32_ops",
        "f16": "tensor_f16_ops",
        "bf16": "tensor_bf16_ops",
        "fp8": "tensor_fp8_ops",
        "fp6": "tensor_fp6_ops",
        "fp4": "tensor_fp4_ops",
        "i8": "tensor_i8_ops",
        "i4": "tensor_i4_ops",
        "b1": "tensor_b1_ops",
    }
)
"""Both go by the names under which a chip has its rates."""
_TENSOR_FAMILIES = MappingProxyType(
    {
        **dict.fromkeys(["e4m3", "e5m2"], "fp8"),
        **dict.fromkeys(["e3m2", "e2m3"], "fp6"),
        **dict.fromkeys(["s8", "u8"], "i8"),
        **dict.fromkeys(["s4", "u4"], "i4"),
        "e2m1": "fp4",
    }
)
_ARITHMETIC = MappingProxyType(
    {
        **dict.fromkeys(["add", "addc", "sub", "subc", "mul", "mul24"], 1),
        **dict.fromkeys(["fma", "mad", "mad24", "madc"], 2),
        "dp2a": 4,
        "dp4a": 8,
    }
)
_SPECIAL = frozenset(["div", "rem", "rcp", "sqrt", "rsqrt", "sin", "cos", "ex2", "lg2", "tanh"])
_ON_BITS = frozenset(
    ["and", "or", "xor", "not", "lop3", "shl", "shr", "shf", "bfe", "bfi", "prmt", "popc", "clz", "brev", "bfind"]
)


class Operations(NamedTuple):
    counter: str
    amount: int
    by_plane: bool = False
    """The count is a whole plane's, and not each lane's."""


def operations_of(instruction: Instruction) -> Operations | None:
    if work := instruction.traits.tensor_work:
        family = _TENSOR_FAMILIES.get(work.inputs, work.inputs)
        return Operations(TENSOR_COUNTERS[family], 2 * work.products, by_plane=True)
    return _by_mnemonic(instruction.statement.mnemonic)


@lru_cache(maxsize=1024)
def _by_mnemonic(mnemonic: str) -> Operations | None:
    opcode, *modifiers = mnemonic.split(".")
    real = REALS.get(modifiers[-1]) if modifiers else None
    if opcode in _ARITHMETIC:
        count = _ARITHMETIC[opcode]
        return (
            Operations(SCALAR_COUNTERS[real.scalar], count * real.lanes) if real else Operations("integer_ops", count)
        )
    if opcode in _SPECIAL:
        return Operations("special_ops", real.lanes if real else 1)
    if opcode in _ON_BITS and "pred" not in modifiers:
        return Operations("integer_ops", 1)
    return Operations("conversion_ops", 1) if opcode == "cvt" else None
