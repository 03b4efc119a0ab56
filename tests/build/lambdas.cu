#include "build/lambdas.hpp"

namespace build_test {

void launch_portable_lambdas(const usher::participant& who, std::size_t count, index_sum sum) {
  who.launch(count, [sum] USHER_HOST_DEVICE(std::size_t i) { sum.fetch_add(i); });
  who.launch_team([sum, count] USHER_HOST_DEVICE(const usher::team& all) {
    for (std::uint64_t i = all.rank(); i < count; i += all.size()) sum.fetch_add(i);
  });
}

void launch_device_lambdas(const usher::participant& who, std::size_t count, index_sum sum) {
  who.launch(count, [sum] __device__(std::size_t i) { sum.fetch_add(i); });
  who.launch_team([sum, count] __device__(const usher::team& all) {
    for (std::uint64_t i = all.rank(); i < count; i += all.size()) sum.fetch_add(i);
  });
}

}  // namespace build_test
