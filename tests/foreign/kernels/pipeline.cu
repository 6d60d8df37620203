#include <cooperative_groups.h>
#include <cuda/pipeline>

// Sums each tile's mirror image, while the next tile is on its way.
constexpr int STAGES = 2, TILE = 64;

__global__ void mirrored_sums(const int* in, int* out, int tiles) {
  auto block = cooperative_groups::this_thread_block();
  __shared__ alignas(16) int staged[STAGES][TILE];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, STAGES> state;
  auto pipeline = cuda::make_pipeline(block, &state);
  int sum = 0;
  for (int tile = 0, fetched = 0; tile < tiles; ++tile) {
    for (; fetched < tiles && fetched < tile + STAGES; ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, staged[fetched % STAGES], in + fetched * TILE, sizeof(int) * TILE, pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sum += staged[tile % STAGES][TILE - 1 - threadIdx.x];
    pipeline.consumer_release();
  }
  out[threadIdx.x] = sum;
}
