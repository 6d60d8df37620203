// A sparse matrix in CSR form times a vector, with a warp for each row.
__global__ void __launch_bounds__(128) spmv(int rows, const int* __restrict__ starts, const int* __restrict__ columns,
                                            const double* __restrict__ values, const double* __restrict__ x, double* y) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize, lane = threadIdx.x % warpSize;
  if (row >= rows) return;
  double sum = 0;
  for (int j = starts[row] + lane; j < starts[row + 1]; j += warpSize) sum += values[j] * __ldg(&x[columns[j]]);
  for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_down_sync(0xffffffff, sum, offset);
  if (lane == 0) y[row] = sum;
}
