#include <cuda_bf16.h>
#include <cuda_runtime.h>

// Welford's running mean and variance, merged by shuffles.
struct Moments {
  float mean = 0, m2 = 0, count = 0;

  __device__ void merge(const Moments& other) {
    if (other.count == 0) return;
    float total = count + other.count, delta = other.mean - mean, share = __fdividef(other.count, total);
    mean += delta * share;
    m2 += other.m2 + delta * delta * count * share;
    count = total;
  }
};

__device__ Moments warp_merge(Moments own) {
#pragma unroll
  for (int by = 16; by > 0; by >>= 1)
    own.merge({__shfl_down_sync(~0u, own.mean, by), __shfl_down_sync(~0u, own.m2, by), __shfl_down_sync(~0u, own.count, by)});
  return own;
}

__global__ void layer_norm(const __nv_bfloat16* x, __nv_bfloat16* out, int columns, float epsilon) {
  __shared__ float parts[32][3], mean, scale;
  auto row = reinterpret_cast<const __nv_bfloat162*>(x + blockIdx.x * columns);
  Moments own;
  for (int i = threadIdx.x; i < columns / 2; i += blockDim.x) {
    float2 pair = __bfloat1622float2(row[i]);
    own.merge({pair.x, 0, 1});
    own.merge({pair.y, 0, 1});
  }
  own = warp_merge(own);
  if (threadIdx.x % 32 == 0) {
    float* part = parts[threadIdx.x / 32];
    part[0] = own.mean, part[1] = own.m2, part[2] = own.count;
  }
  __syncthreads();
  if (threadIdx.x < 32) {
    float* part = parts[threadIdx.x];
    own = warp_merge(threadIdx.x < blockDim.x / 32 ? Moments{part[0], part[1], part[2]} : Moments{});
    if (threadIdx.x == 0) mean = own.mean, scale = rsqrtf(own.m2 / own.count + epsilon);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < columns; i += blockDim.x)
    out[blockIdx.x * columns + i] = __float2bfloat16((__bfloat162float(x[blockIdx.x * columns + i]) - mean) * scale);
}
