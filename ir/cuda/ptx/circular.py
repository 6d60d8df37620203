"""The CUDA source from which NVRTC prints an f32 sine, a cosine, or both.

CUDA's own functions reduce a large angle in an array on the stack, which a kernel pays for even if no angle is large.
So they get only small angles here, and a large one is first reduced by Payne and Hanek's method, in registers. The
reduced angle is the one that they would have found, so the results keep their bits.
"""

from functools import cache
from string import Template

from ir.cuda.machine.trigonometry import LARGE_ANGLE

_SOURCE = Template(r"""
__device__ const unsigned ck_two_over_pi[] = {
  0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};

__device__ __forceinline__ bool is_large(float angle) { return fabsf(angle) >= $large_angle.0f; }

__device__ __forceinline__ void of_large(float angle, float* sine, float* cosine) {
  unsigned bits = __float_as_uint(angle), mantissa = bits & 0x7fffff | 0x800000;
  // The bits of 2 / pi before this one add only whole turns.
  unsigned first = (bits >> 23 & 0xff) - 120;
  const unsigned* words = ck_two_over_pi + first / 32;
  unsigned high = __funnelshift_l(words[1], words[0], first);
  unsigned middle = __funnelshift_l(words[2], words[1], first);
  unsigned low = __funnelshift_l(words[3], words[2], first);
  // Quarter turns, with 62 bits after the point.
  unsigned long long turns = (unsigned long long)(high * mantissa) << 32;
  turns += (unsigned long long)middle * mantissa + __umulhi(low, mantissa);
  unsigned quadrant = ((unsigned)(turns >> 32) + 0x20000000) >> 30;
  float rest = (double)(long long)(turns << 2) * 0x1.921fb54442d19p-64;  // Half of pi, rounded up as CUDA has it.
  rest = __fmaf_rn(angle, 0.0f, rest);  // An infinite angle gives NaN.
  __builtin_assume(!is_large(rest));
  float s, c;
  sincosf(rest, &s, &c);
  *sine = __uint_as_float(__float_as_uint(quadrant & 1 ? c : s) ^ (quadrant << 30 ^ bits) & 0x80000000);
  *cosine = __uint_as_float(__float_as_uint(quadrant & 1 ? s : c) ^ (quadrant + 1) << 30 & 0x80000000);
}

extern "C" __global__ void ck_function() {
  float angle, sine, cosine;
  asm volatile("mov.b32 %0, $$$angle;" : "=f"(angle));
  if ($may_be_large && is_large(angle)) {
    of_large(angle, &sine, &cosine);
  } else {
    __builtin_assume(!is_large(angle));
    $of_small;
  }
  $results
}
""")
_OF_SMALL = {
    ("sine",): "sine = sinf(angle)",
    ("cosine",): "cosine = cosf(angle)",
    ("sine", "cosine"): "sincosf(angle, &sine, &cosine)",
}


@cache
def circular_source(wanted: tuple[str, ...], may_be_large: bool) -> str:
    """The results come first among its placeholders, and then the angle."""
    results = [f'asm volatile("mov.b32 ${number}, %0;" : : "f"({name}));' for number, name in enumerate(wanted)]
    return _SOURCE.substitute(
        large_angle=LARGE_ANGLE,
        angle=len(wanted),
        may_be_large=int(may_be_large),
        of_small=_OF_SMALL[wanted],
        results="\n  ".join(results),
    )
