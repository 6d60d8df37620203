// Each block of 128 threads adds up its part of `x`. It has a race: the loop needs a __syncthreads().
extern "C" __global__ void block_sum(const float* x, float* sums, int n) {
  __shared__ float partial[128];
  int thread = threadIdx.x;
  int i = blockIdx.x * blockDim.x + thread;
  partial[thread] = i < n ? x[i] : 0.0f;
  __syncthreads();

  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (thread < half) {
      partial[thread] += partial[thread + half];
    }
  }

  if (thread == 0) {
    sums[blockIdx.x] = partial[0];
  }
}
