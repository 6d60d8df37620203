"""What a request may ask of the compiler. Every option is part of the artifact key."""

from dataclasses import dataclass
from typing import Literal

Backend = Literal["ptx", "nvrtc"]


@dataclass(frozen=True, slots=True)
class Options:
    optimize: bool = True
    """Run the optional passes."""
    fma: bool = True
    """Let a multiply and an add contract into one fused multiply-add, which rounds once."""
    fast_math: bool = False
    """Use approximate f32 division, square roots and transcendentals, and flush subnormals to zero."""
    line_info: bool = False
    """Record in the PTX and the cubin which line of the CUDA source each instruction comes from."""
    overlapping_buffers: bool = False
    """Allow a launch to bind buffers that overlap. Without it the compiler assumes that none do."""
    backend: Backend = "ptx"
    """Who makes the PTX: we print it, or NVRTC compiles our CUDA."""
    marks_guards: bool = False
    """Mark where a checked index drops an access. No request names it: a run with `validate` turns it on."""
