"""`atomic`: indivisible accesses to global or shared memory.

They are relaxed: they order no other access, for which there is `sync.sync`. On a vector each lane is atomic, but not
the whole. Each update gives the value that it replaced.
"""

from ir.declare import Effects, OpDef, Operand, TypeClass
from ir.dialects.classes import is_data, pointee_of, pointer
from ir.types import Kind, Type, scalar_of

_UPDATES = Effects(reads=("ptr",), writes=("ptr",), exact=True, orders=True)


def _target(description: str, *kinds: Kind) -> TypeClass:
    def accepts(ty: Type) -> bool:
        return is_data(ty) and scalar_of(ty).kind in kinds and scalar_of(ty).bits >= 16

    return pointer(f"{description} of 16 bits or more, or a vector of them,", accepts, "Global", "Shared")


_NUMBER = _target("an integer or float", Kind.SIGNED, Kind.UNSIGNED, Kind.FLOAT)
_INTEGER = _target("an integer", Kind.SIGNED, Kind.UNSIGNED)
_SIGNED = _target("a signed integer", Kind.SIGNED)
_UNSIGNED = _target("an unsigned integer", Kind.UNSIGNED)
_FLOAT = _target("a float", Kind.FLOAT)
_VALUE = Operand("value", pointee_of("ptr"))
_FLUSHES = "In global memory the device flushes `f32` subnormals to zero."


def _update(name: str, doc: str, target: TypeClass) -> OpDef:
    return OpDef(name, doc, _UPDATES, (Operand("ptr", target), _VALUE), result=pointee_of("ptr"))


LOAD = OpDef(
    "atomic.load",
    "Reads the value. It is read anew each time.",
    Effects(reads=("ptr",), exact=True, orders=True),
    (Operand("ptr", _NUMBER),),
    result=pointee_of("ptr"),
)
STORE = OpDef(
    "atomic.store",
    "Writes the value.",
    Effects(writes=("ptr",), exact=True, orders=True),
    (Operand("ptr", _NUMBER), _VALUE),
)
EXCHANGE = _update("atomic.exchange", "Replaces the value.", _NUMBER)
COMPARE_EXCHANGE_WEAK = OpDef(
    "atomic.compare_exchange_weak",
    "Replaces the value if it has the bits of `cmp`. It never fails spuriously.",
    _UPDATES,
    (Operand("ptr", _NUMBER), Operand("cmp", pointee_of("ptr")), _VALUE),
    result=pointee_of("ptr"),
)
I_ADD = _update("atomic.i_add", "Adds, wrapping.", _INTEGER)
I_SUB = _update("atomic.i_sub", "Subtracts, wrapping.", _INTEGER)
F_ADD = _update("atomic.f_add", f"Adds. {_FLUSHES}", _FLOAT)
F_SUB = _update("atomic.f_sub", f"Subtracts. {_FLUSHES}", _FLOAT)
S_MIN = _update("atomic.s_min", "Keeps the lower one.", _SIGNED)
U_MIN = _update("atomic.u_min", "Keeps the lower one.", _UNSIGNED)
F_MIN = _update("atomic.f_min", "Keeps the lower one, as `cmp.f_min` does.", _FLOAT)
S_MAX = _update("atomic.s_max", "Keeps the higher one.", _SIGNED)
U_MAX = _update("atomic.u_max", "Keeps the higher one.", _UNSIGNED)
F_MAX = _update("atomic.f_max", "Keeps the higher one, as `cmp.f_max` does.", _FLOAT)
AND = _update("atomic.and", "Bitwise and.", _INTEGER)
OR = _update("atomic.or", "Bitwise or.", _INTEGER)
XOR = _update("atomic.xor", "Bitwise exclusive or.", _INTEGER)

ACCESSES = tuple(value for value in list(vars().values()) if isinstance(value, OpDef))
