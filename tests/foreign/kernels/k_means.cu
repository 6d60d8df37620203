#include <cfloat>

// One step of k-means in the plane: sums in shared memory first, and the worst distance by a loop of atomicCAS.
__device__ void atomic_max(float* address, float value) {
  int* bits = reinterpret_cast<int*>(address);
  int old = *bits, assumed;
  do {
    assumed = old;
    old = atomicCAS(bits, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (assumed != old);
}

__global__ void assign(const float2* points, int n, const float2* centres, int k, double* sums, int* counts, float* worst) {
  extern __shared__ float partial[];
  for (int j = threadIdx.x; j < 2 * k; j += blockDim.x) partial[j] = 0;
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned active = __ballot_sync(~0u, i < n);
  if (i < n) {
    float least = FLT_MAX;
    int nearest = 0;
    for (int j = 0; j < k; ++j) {
      float distance = hypotf(points[i].x - centres[j].x, points[i].y - centres[j].y);
      if (distance < least) least = distance, nearest = j;
    }
    atomicAdd(&partial[2 * nearest], points[i].x);
    atomicAdd(&partial[2 * nearest + 1], points[i].y);
    unsigned peers = __match_any_sync(active, nearest);
    if (__ffs(peers) - 1 == threadIdx.x % 32) atomicAdd(&counts[nearest], __popc(peers));
    atomic_max(worst, least);
  }
  __syncthreads();
  for (int j = threadIdx.x; j < 2 * k; j += blockDim.x) atomicAdd(&sums[j], (double)partial[j]);
}
