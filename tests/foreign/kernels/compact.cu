// Keeps the positive items in order. Each block waits for the total of the blocks before it.
#include <cuda/atomic>

__global__ void compact(const short* in, short* out, int n, int* totals, unsigned* tickets) {
  __shared__ int block, before, counts[32];
  int lane = threadIdx.x & 31, warp = threadIdx.x >> 5, warps = blockDim.x >> 5;
  if (threadIdx.x == 0) block = atomicInc(tickets, gridDim.x - 1);
  __syncthreads();
  int i = block * blockDim.x + threadIdx.x;
  bool keep = i < n && in[i] > 0;
  unsigned kept = __ballot_sync(~0u, keep);
  if (lane == 0) counts[warp] = __popc(kept);
  int total = __syncthreads_count(keep);
  if (warp == 0) {
    int own = lane < warps ? counts[lane] : 0, sum = own;
    for (int by = 1; by < warps; by *= 2) {
      int lower = __shfl_up_sync(~0u, sum, by);
      if (lane >= by) sum += lower;
    }
    counts[lane] = sum - own;
  }
  if (threadIdx.x == 0) {
    using Total = cuda::atomic_ref<int, cuda::thread_scope_device>;
    int seen;
    while ((seen = Total(totals[block]).load(cuda::memory_order_acquire)) < 0) __nanosleep(20);
    Total(totals[block + 1]).store(seen + total, cuda::memory_order_release);
    before = seen;
  }
  __syncthreads();
  if (keep) out[before + counts[warp] + __popc(kept & ((1u << lane) - 1))] = in[i];
}
