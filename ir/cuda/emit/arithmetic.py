"""Scalar arithmetic, comparisons, bits and casts. Each expression has exactly the type of its result."""

from ir.core import Op
from ir.cuda import ops
from ir.cuda.emit.instructions import wrapped
from ir.cuda.emit.writer import Emit, Writer
from ir.cuda.legalise.legal import LIBRARY
from ir.declare import OpDef
from ir.dialects import bitwise, cmp, general, math
from ir.types import U16, U32, Kind, Pointer, Scalar, Type, unsigned

_FLOAT_FUNCTIONS = {
    **LIBRARY,
    math.SQRT: "sqrt",
    math.RSQRT: "rsqrt",
    math.FLOOR: "floor",
    math.CEIL: "ceil",
    math.TRUNC: "trunc",
    math.ROUND: "rint",
    math.F_ABS: "fabs",
    math.FMA: "fma",
    cmp.F_MIN: "fmin",
    cmp.F_MAX: "fmax",
}
FUNCTIONS = tuple(name + suffix for name in _FLOAT_FUNCTIONS.values() for suffix in ("", "f"))


def _on_unsigned(form: str) -> Emit:
    """In C++ only unsigned integers wrap."""

    def emit(w: Writer, op: Op) -> str:
        ty = op.result.scalar
        text = form.format(*(w(w.converted(value, unsigned(value.scalar.bits))) for value in op.operands))
        return f"{ty}({text})" if ty.kind is Kind.SIGNED else text

    return emit


def _by_width(narrow: str, wide: str) -> Emit:
    return lambda w, op: (wide if op.operands[0].scalar.bits == 64 else narrow).format(*map(w, op.operands))


def _float_function(w: Writer, op: Op) -> str:
    return w.call(_FLOAT_FUNCTIONS[op.definition] + ("f" if op.result.scalar.bits == 32 else ""), *op.operands)


def _cast(w: Writer, op: Op) -> str:
    (value,), target = op.operands, op.result.scalar
    if value.scalar.bits >= 32 > target.bits:
        # Seeing a plain cast, NVRTC would do the arithmetic before it on 16 bits.
        return f"{target}({wrapped(w, 'cvt.u16.u32 $0, $1;', [w.converted(value, U32)], U16)})"
    return f"{target}({w(value)})"


def _is_plain_integer(ty: Type) -> bool:
    """Whether C++ holds it as an integer."""
    return isinstance(ty, Scalar) and (ty.is_integer or ty.bits < 32)


def _reinterpret(w: Writer, op: Op) -> str:
    (value,), ty = op.operands, w.types.name(op.result.type)
    if isinstance(value.type, Pointer):
        return f"reinterpret_cast<{ty}>({w(value)})"
    if w.types.name(value.type) == ty:
        return w(value)
    if _is_plain_integer(value.type) and _is_plain_integer(op.result.type):
        return f"{ty}({w(value)})"
    return f"__builtin_bit_cast({ty}, {w(value)})"


TABLE: dict[OpDef, Emit] = {
    **dict.fromkeys(_FLOAT_FUNCTIONS, _float_function),
    **dict.fromkeys((cmp.I_EQUAL, cmp.F_EQUAL), "{0} == {1}"),
    **dict.fromkeys((cmp.I_NOT_EQUAL, cmp.F_NOT_EQUAL, cmp.BOOL_NOT_EQUAL), "{0} != {1}"),
    **dict.fromkeys((cmp.S_LESS_THAN, cmp.U_LESS_THAN, cmp.F_LESS_THAN), "{0} < {1}"),
    **dict.fromkeys((cmp.S_LESS_THAN_OR_EQUAL, cmp.U_LESS_THAN_OR_EQUAL, cmp.F_LESS_THAN_OR_EQUAL), "{0} <= {1}"),
    **dict.fromkeys((cmp.S_GREATER_THAN, cmp.U_GREATER_THAN, cmp.F_GREATER_THAN), "{0} > {1}"),
    **dict.fromkeys(
        (cmp.S_GREATER_THAN_OR_EQUAL, cmp.U_GREATER_THAN_OR_EQUAL, cmp.F_GREATER_THAN_OR_EQUAL), "{0} >= {1}"
    ),
    **dict.fromkeys((cmp.S_MIN, cmp.U_MIN), "min({0}, {1})"),
    **dict.fromkeys((cmp.S_MAX, cmp.U_MAX), "max({0}, {1})"),
    math.I_ADD: _on_unsigned("{0} + {1}"),
    math.I_SUB: _on_unsigned("{0} - {1}"),
    math.I_MUL: _on_unsigned("{0} * {1}"),
    math.S_NEG: _on_unsigned("0 - {0}"),
    ops.QUOTIENT: "{0} / {1}",
    ops.REMAINDER: "{0} % {1}",
    math.S_MUL_HI: _by_width("__mulhi({0}, {1})", "__mul64hi({0}, {1})"),
    math.U_MUL_HI: _by_width("__umulhi({0}, {1})", "__umul64hi({0}, {1})"),
    math.DP4A: "__dp4a({0}, {1}, {2})",
    math.F_ADD: "{0} + {1}",
    math.F_SUB: "{0} - {1}",
    math.F_MUL: "{0} * {1}",
    math.F_DIV: "{0} / {1}",
    math.F_NEG: "-{0}",
    bitwise.AND: "{0} & {1}",
    bitwise.OR: "{0} | {1}",
    bitwise.XOR: "{0} ^ {1}",
    bitwise.NOT: "~{0}",
    bitwise.SHL: _on_unsigned("{0} << {1}"),
    bitwise.SHR: "{0} >> {1}",
    bitwise.COUNT_ONES: _by_width("u32(__popc({0}))", "u32(__popcll({0}))"),
    bitwise.LEADING_ZEROS: _by_width("u32(__clz({0}))", "u32(__clzll({0}))"),
    bitwise.REVERSE_BITS: _by_width("__brev({0})", "__brevll({0})"),
    general.BOOL_AND: "{0} && {1}",
    general.BOOL_OR: "{0} || {1}",
    general.BOOL_NOT: "!{0}",
    general.SELECT: "{0} ? {1} : {2}",
    general.CAST: _cast,
    general.REINTERPRET_CAST: _reinterpret,
}
