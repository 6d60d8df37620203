// Two filters of an image, over a shared tile with a border.
#define TILE 8

__constant__ int BINOMIAL[3][3] = {{1, 2, 1}, {2, 4, 2}, {1, 2, 1}};

__global__ void filters(const unsigned char* image, unsigned char* blurred, unsigned char* medians, int2 size) {
  __shared__ unsigned char tile[TILE + 2][TILE + 2];
  for (int row = threadIdx.y; row < TILE + 2; row += TILE)
    for (int column = threadIdx.x; column < TILE + 2; column += TILE) {
      int y = min(max((int)blockIdx.y * TILE + row - 1, 0), size.y - 1);
      int x = min(max((int)blockIdx.x * TILE + column - 1, 0), size.x - 1);
      tile[row][column] = image[y * size.x + x];
    }
  __syncthreads();
  int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
  if (x >= size.x || y >= size.y) return;
  unsigned char sorted[9];
  int sum = 0;
#pragma unroll 1
  for (int k = 0; k < 9; ++k) {
    unsigned char pixel = tile[threadIdx.y + k / 3][threadIdx.x + k % 3];
    sum += pixel * BINOMIAL[k / 3][k % 3];
    int at = k;
    for (; at > 0 && sorted[at - 1] > pixel; --at) sorted[at] = sorted[at - 1];
    sorted[at] = pixel;
  }
  blurred[y * size.x + x] = sum / 16;
  medians[y * size.x + x] = sorted[4];
}
