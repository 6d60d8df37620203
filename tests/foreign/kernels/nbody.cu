struct Physics {
  float softening;
  int bodies;
  double gravity;
};

__device__ __noinline__ float3 pull(float4 on, float4 by, float softening, float3 sum) {
  float3 r = make_float3(by.x - on.x, by.y - on.y, by.z - on.z);
  float inverse = rsqrtf(r.x * r.x + r.y * r.y + r.z * r.z + softening);
  float scale = by.w * inverse * inverse * inverse;
  return make_float3(sum.x + r.x * scale, sum.y + r.y * scale, sum.z + r.z * scale);
}

__global__ void nbody(const float4* bodies, float3* accelerations, Physics physics) {
  __shared__ float4 tile[32];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 own;
  if (i < physics.bodies) own = bodies[i];
  float3 sum = {0, 0, 0};
  for (int first = 0; first < physics.bodies; first += 32) {
    if (first + threadIdx.x < physics.bodies) tile[threadIdx.x] = bodies[first + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < min(32, physics.bodies - first); ++j) sum = pull(own, tile[j], physics.softening, sum);
    __syncthreads();  // Before the next tile.
  }
  float g = physics.gravity;
  if (i < physics.bodies) accelerations[i] = make_float3(g * sum.x, g * sum.y, g * sum.z);
}
