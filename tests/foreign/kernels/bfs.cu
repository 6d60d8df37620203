#include <cooperative_groups.h>

namespace cg = cooperative_groups;

// The threads that are here together share one atomic.
__device__ int reserve(int* counter) {
  cg::coalesced_group active = cg::coalesced_threads();
  int first;
  if (active.thread_rank() == 0) first = atomicAdd(counter, active.size());
  return active.shfl(first, 0) + active.thread_rank();
}

// One level of a breadth-first search.
__global__ void expand(const int* starts, const int* edges, int* depths, const int* frontier, int size, int* next,
                       int* next_size, int depth) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  int node = frontier[i];
  for (int edge = starts[node]; edge < starts[node + 1]; ++edge) {
    int neighbour = edges[edge];
    if (atomicCAS(&depths[neighbour], -1, depth) == -1) next[reserve(next_size)] = neighbour;
  }
}
