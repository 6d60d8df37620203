"""The architectures that we compile for, and what each can do. The Rust clients' table is generated from this one."""

from dataclasses import dataclass
from types import MappingProxyType

from cubekiln.core.chips import CHIPS

MAX_CUBE_DIM = (1024, 1024, 64)


class FirstSm:
    """The oldest architecture that has each feature."""

    ASYNC_COPY = 80
    BF16 = 80
    """Conversions and matrix products."""
    DEEP_MMA = 80
    """Products of halves with a depth of 16, and of bytes."""
    MBARRIER = 80
    NAN_MIN_MAX = 80
    TF32 = 80
    WARP_REDUCE = 80
    FP8 = 89
    ASYNC_PROXY = 90
    BF16_ATOMICS = 90
    CLUSTERS = 90
    ELECT = 90
    OWN_INSTRUCTIONS = 90
    """Those that later chips lack. The suffix `a` unlocks them."""
    STMATRIX = 90
    TMA = 90
    TRY_WAIT = 90
    VECTOR_ATOMICS = 90
    WGMMA = 90
    """No later one has it."""
    BYTE_TILES = 100
    """The forms of `ldmatrix` and `stmatrix` for elements of 8 bits or fewer."""
    SWIZZLE_ATOMS = 100
    TMA_OF_PAIRS = 100
    MINIFLOAT_MMA = 120
    """Products of 4-bit and 6-bit floats, and those with block scales."""


@dataclass(frozen=True, slots=True)
class Target:
    sm: int
    max_shared_bytes: int
    """The most that one cube can opt in to."""

    @property
    def name(self) -> str:
        return f"sm_{self.sm}"

    @property
    def nvrtc_arch(self) -> str:
        return self.name + ("a" if self.sm >= FirstSm.OWN_INSTRUCTIONS else "")

    def runs(self, built_for: "Target") -> bool:
        """A cubin runs on later chips of its family, unless it was built for one chip's own instructions."""
        is_later_in_family = self.sm // 10 == built_for.sm // 10 and self.sm > built_for.sm
        return self == built_for or (is_later_in_family and built_for.sm < FirstSm.OWN_INSTRUCTIONS)


TARGETS = MappingProxyType(
    {
        name: Target(int(name.removeprefix("sm_")), chip.sm.shared_bytes - chip.sm.reserved_bytes)
        for name, chip in CHIPS.items()
    }
)
DEFAULT_TARGET = "sm_90"
