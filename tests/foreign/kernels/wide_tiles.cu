#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

namespace cg = cooperative_groups;

// Each item's share of its tile so far. A tile is two warps.
__global__ void shares(const int* in, float* out) {
  __shared__ cg::block_tile_memory<128> scratch;
  auto tile = cg::tiled_partition<64>(cg::this_thread_block(scratch));
  int own = in[threadIdx.x];
  int so_far = cg::inclusive_scan(tile, own);
  int total = cg::reduce(tile, own, cg::plus<int>());
  tile.sync();
  out[threadIdx.x] = float(so_far - tile.shfl(own, 0)) / total;
}
