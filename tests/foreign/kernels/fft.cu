#include <cuComplex.h>

// A radix-2 transform of 2^LOG points for each block.
template <int LOG>
__global__ void fft(cuDoubleComplex* data) {
  constexpr int N = 1 << LOG;
  __shared__ cuDoubleComplex tile[N];
  data += blockIdx.x * N;
  for (int i = threadIdx.x; i < N; i += blockDim.x) tile[__brev(i) >> (32 - LOG)] = data[i];
  for (int half = 1; half < N; half *= 2) {
    __syncthreads();
    int k = threadIdx.x % half, i = threadIdx.x / half * 2 * half + k;
    double s, c;
    sincos(-3.14159265358979323846 * k / half, &s, &c);
    cuDoubleComplex even = tile[i], odd = cuCmul(tile[i + half], make_cuDoubleComplex(c, s));
    tile[i] = cuCadd(even, odd);
    tile[i + half] = cuCsub(even, odd);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < N; i += blockDim.x) data[i] = tile[i];
}
