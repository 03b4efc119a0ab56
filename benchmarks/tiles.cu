// A tiled matrix product on unequal partitions, with a block for each tile.
#include "cases.hpp"
#include "cuda_support.cuh"

namespace bench {
namespace {

using usher::participant;

constexpr unsigned side = 2048;  // of the product. Tiles go round it again and again
constexpr unsigned tile_side = 64;
constexpr unsigned tiles_across = side / tile_side;
constexpr unsigned slab = 16;  // of the inner dimension, in shared memory at a time

/// C = Aᵀ B, where A and B have `depth` rows.
struct product {
  const float4* a;
  const float4* b;
  float4* c;
  unsigned depth;
  word* total;

  /// Each thread makes four rows of four.
  __device__ void make_tile(word tile) const {
    __shared__ float4 from_a[slab][tile_side / 4];
    __shared__ float4 from_b[slab][tile_side / 4];
    const unsigned x = threadIdx.x % 16;
    const unsigned y = threadIdx.x / 16;
    const unsigned row = static_cast<unsigned>(tile) / tiles_across % tiles_across * 16;
    const unsigned column = static_cast<unsigned>(tile) % tiles_across * 16;
    float4 sums[4]{};
    for (unsigned first = 0; first < depth; first += slab) {
      from_a[y][x] = a[(first + y) * (side / 4) + row + x];
      from_b[y][x] = b[(first + y) * (side / 4) + column + x];
      __syncthreads();
#pragma unroll
      for (unsigned k = 0; k < slab; ++k) {
        const float4 left = from_a[k][y];
        add_scaled(sums[0], left.x, from_b[k][x]);
        add_scaled(sums[1], left.y, from_b[k][x]);
        add_scaled(sums[2], left.z, from_b[k][x]);
        add_scaled(sums[3], left.w, from_b[k][x]);
      }
      __syncthreads();
    }
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) c[(4 * (row + y) + i) * (side / 4) + column + x] = sums[i];
    if (threadIdx.x == 0) atomicAdd(total, (tile + 1) * static_cast<word>(sums[0].x));
  }

  __device__ static void add_scaled(float4& sum, float scale, float4 values) {
    sum = {sum.x + scale * values.x, sum.y + scale * values.y, sum.z + scale * values.z,
           sum.w + scale * values.w};
  }
};

__global__ void __launch_bounds__(block_threads, 4)
    tiles_by_range(usher::work_range_ref range, product job) {
  range.for_each<usher::task_scope::block>([&](word tile) { job.make_tile(tile); });
}

__global__ void __launch_bounds__(block_threads, 4) tiles_by_grid(product job) {
  job.make_tile(blockIdx.x);
}

void compare_tiles(suite& run, const std::string& name, unsigned depth, unsigned tiles,
                   double goal) {
  cudaDeviceProp facts{};
  check(cudaGetDeviceProperties(&facts, 0));
  if (facts.multiProcessorCount < 120) {
    run.add({.name = name, .skipped = "it needs 120 multiprocessors"});
    return;
  }
  // Small whole numbers, so that every sum is exact.
  std::vector<float> values(std::size_t{depth} * side);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(1 + i % 7);
  const auto input = zeroed_on_device<float4>(values.size() / 4);
  check(cudaMemcpy(input.get(), values.data(), values.size() * 4, cudaMemcpyHostToDevice));
  const auto output = zeroed_on_device<float4>(std::size_t{side} * side / 4);
  const auto total = zeroed_on_device<word>(1);
  const product job{input.get(), input.get(), output.get(), depth, total.get()};

  usher::arbiter arbiter;
  const std::vector<participant> parts = arbiter.partition_gpu(0, {8, 16, 32, 64});
  const auto as_grid = [&](const participant& alone, unsigned count) {
    return time_kernels({alone}, [&](const participant& p) {
      tiles_by_grid<<<count, block_threads, 0, p.stream()>>>(job);
    });
  };
  as_grid(parts.back(), tiles);
  const word expected = read_back(total);
  int fit = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&fit, tiles_by_range, block_threads, 0));
  const usher::work_range range{arbiter, tiles};
  run.compare(
      name, "tiles/s",
      [&] {
        const word before = read_back(total);
        range.reset();
        const double seconds = time_kernels(parts, [&](const participant& p) {
          tiles_by_range<<<p.multiprocessors() * static_cast<unsigned>(fit), block_threads, 0,
                           p.stream()>>>(range.ref(p), job);
        });
        verify(read_back(total) - before == expected, "the sum over the tiles");
        return tiles / seconds;
      },
      [&] {
        double rate = 0;
        for (const participant& p : parts) {
          const unsigned count = tiles / 128 * p.multiprocessors();
          rate += count / as_grid(p, count);
        }
        return rate;
      },
      at_least(goal));
}

}  // namespace

void uneven_tiles(suite& run) { compare_tiles(run, "uneven_tiles", 768, 1U << 16, 0.92); }
void uneven_short_tiles(suite& run) { compare_tiles(run, "uneven_short_tiles", 80, 1U << 19, 0.8); }

}  // namespace bench
