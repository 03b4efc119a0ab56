// Each way to launch, for check_module_calls.sh.
#include <usher/participant.hpp>

namespace {

struct nothing {
  USHER_HOST_DEVICE void operator()(std::size_t /*index*/) const {}
  USHER_HOST_DEVICE void operator()(const usher::team& /*all*/) const {}
};

}  // namespace

void launch_each_way(const usher::participant& who) {
  who.launch(1, nothing{});
  who.launch_team(nothing{}, {});
  who.watch(who.stream());
}
