"""Local arrays that stay in the same registers, since a warpgroup's product uses them long after its instruction.

As values they would be copied between registers at the edges of regions. So each register is a variable of its own, and
the kernel's loads and stores stay where they are, as moves.
"""

from ir.builder import Builder
from ir.core import Value
from ir.declare import Effects, Given, Like, OpDef, Operand
from ir.dialects.classes import DATA
from ir.passes.places import Items, Journal, PromotedPointer
from ir.types import F32, U32, Array, Type, Vector, scalar_of

_REGISTER = Operand("register", DATA, "The result of a `pinned.register`.")

REGISTER = OpDef(
    "pinned.register",
    "A register that is no SSA value: an instruction that takes it may change it.",
    Effects(allocates=True),
    result=Given("`f32` or `u32`"),
)
READ = OpDef(
    "pinned.read",
    "What the register holds now.",
    Effects(allocates=True),
    (_REGISTER,),
    result=Like("register"),
    plane_uniform=False,
)
WRITE = OpDef(
    "pinned.write", "Sets the register.", Effects(observable=True), (_REGISTER, Operand("value", Like("register")))
)


class PinnedWord(PromotedPointer):
    """One register, seen as an item or as a vector of narrow ones."""

    __slots__ = ("register",)

    def __init__(self, pointee: Type, variable: int, register: Value) -> None:
        super().__init__(pointee, variable)
        self.register = register

    def read(self, b: Builder) -> Value:
        return b.bits_as(b(READ, self.register), self.pointer.pointee)

    def write(self, b: Builder, value: Value, journal: Journal) -> None:
        b.do(WRITE, self.register, b.bits_as(value, self.register.type))


class PinnedItems(Items):
    __slots__ = ("_per_word", "_words", "registers")

    def __init__(self, b: Builder, ty: Array, variable: int, name: str | None) -> None:
        super().__init__(ty, [], variable, 0)
        self.name = name
        self.registers = [b(REGISTER, ty=F32 if ty.item is F32 else U32) for _ in range(ty.size // U32.size)]
        for number, register in enumerate(self.registers):
            register.name = f"{name}_{number}"
        self._per_word = U32.size // ty.item.size
        seen_as = ty.item if self._per_word == 1 else Vector(scalar_of(ty.item), self._per_word)
        self._words = [PinnedWord(seen_as, variable, register) for register in self.registers]

    def _member(self, index: int) -> PromotedPointer:
        word, lane = divmod(index, self._per_word)
        return self._words[word] if self._per_word == 1 else self._words[word].member(lane)

    def _items(self) -> list[PromotedPointer]:
        return [self.member(index) for index in range(len(self._words) * self._per_word)]
