#include <cassert>
#include <cstdint>
#include <cstdio>

// Counts keys in a table with linear probing. Zero marks a free slot.
struct Slot {
  unsigned long long key;
  unsigned count;
};

__device__ std::uint64_t mix(std::uint64_t key) {
  key = (key ^ key >> 33) * 0xff51afd7ed558ccdULL;
  return key ^ key >> 33;
}

__global__ void count_keys(Slot* table, size_t capacity, const uint64_t* keys, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    uint64_t key = keys[i];
    assert(key != 0);
    for (size_t slot = mix(key) % capacity;; slot = (slot + 1) % capacity) {
      unsigned long long found = atomicCAS(&table[slot].key, 0ULL, key);
      if (found == 0 || found == key) {
        atomicAdd(&table[slot].count, 1);
        break;
      }
    }
    if (i == n - 1) printf("%d keys in %llu slots, %5.1f%% %s\n", n, (unsigned long long)capacity, 100.0f * n / capacity, "full");
  }
}
