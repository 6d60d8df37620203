// Each block sorts its keys, and moves their values with them.
__device__ __forceinline__ void swap_if(bool wrong, float& a, float& b, unsigned short& p, unsigned short& q) {
  if (wrong) {
    float key = a; a = b; b = key;
    unsigned short value = p; p = q; q = value;
  }
}

__global__ void bitonic_sort(float* keys, unsigned short* order) {
  extern __shared__ float tile[];
  unsigned short* from = reinterpret_cast<unsigned short*>(tile + blockDim.x);
  const unsigned t = threadIdx.x, at = blockIdx.x * blockDim.x + t;
  tile[t] = keys[at];
  from[t] = t;
  __syncthreads();
  for (unsigned size = 2; size <= blockDim.x; size <<= 1) {
    for (unsigned stride = size >> 1; stride > 0; stride >>= 1) {
      unsigned other = t ^ stride;
      if (other > t) swap_if((tile[t] > tile[other]) == !(t & size), tile[t], tile[other], from[t], from[other]);
      __syncthreads();  // After each exchange.
    }
  }
  keys[at] = tile[t];
  order[at] = from[t];
}
