#include <cuda_fp16.h>
#include <cuda_fp8.h>

// silu(gate) * up on eight halves at a time, also rounded to fp8.
union Packet {
  uint4 bits;
  half2 pairs[4];
};

__global__ void swiglu(const half* gate, const half* up, half* out, __nv_fp8_e4m3* narrow, int n) {
  int i = (blockIdx.x * blockDim.x + threadIdx.x) * 8;
  if (i >= n) return;
  Packet g{__ldcs(reinterpret_cast<const uint4*>(gate + i))}, u{*reinterpret_cast<const uint4*>(up + i)};
  const half2 one = __float2half2_rn(1.0f);
  for (int j = 0; j < 4; ++j) {
    g.pairs[j] = __hmul2(__h2div(g.pairs[j], __hadd2(one, h2exp(__hneg2(g.pairs[j])))), u.pairs[j]);
    reinterpret_cast<__nv_fp8x2_e4m3*>(narrow + i)[j] = __nv_fp8x2_e4m3(g.pairs[j]);
  }
  *reinterpret_cast<uint4*>(out + i) = g.bits;
}
