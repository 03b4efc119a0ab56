// The kernels of arrays that check_registers.sh counts. A crowd's rate follows its size, and so the
// number of threads that a card holds.
#include <usher/device.cuh>

__global__ void draw(usher::atomic_array_ref<std::uint64_t> bins, std::uint64_t* places) {
  places[threadIdx.x] = bins[places[threadIdx.x]].fetch_add(1);
}

__global__ void count(usher::atomic_array_ref<unsigned> bins, const unsigned* keys) {
  bins[keys[threadIdx.x]].add(1);
}
