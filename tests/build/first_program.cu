// The smallest whole program. Users copy it, so it stays exactly as it is.
// clang-format off
// NOLINTBEGIN
#include <usher/usher.hpp>

struct take_ticket {
  usher::atomic_ref<std::uint64_t> next;
  USHER_HOST_DEVICE void operator()(std::size_t /*index*/) const { next.fetch_add(1); }
};

int main() {
  usher::arbiter arbiter;                          // starts the arbiter thread
  auto participants = arbiter.attach_all();        // every GPU; CPU threads where there is none
  usher::atomic<std::uint64_t> next{arbiter, 0};
  for (auto& p : participants) p.launch(100'000, take_ticket{next.ref(p)});
  arbiter.wait();                                  // throws usher::error if anything failed
  return next.load() == 100'000 * participants.size() ? 0 : 1;
}
// NOLINTEND
