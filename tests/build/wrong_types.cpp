// This file must not compile. check_messages.cmake looks for each "expect" text in the errors.
#include <array>
#include <string>

#include <usher/usher.hpp>

struct alignas(512) wide {
  char byte;
};

void misuse(usher::arbiter& arbiter, usher::atomic_ref<float> real, usher::barrier_ref meeting) {
  // expect: usher's atomics hold a 32- or 64-bit integer, float or double
  const usher::atomic<short> narrow{arbiter};

  // expect: fetch_and, fetch_or and fetch_xor need an integer type
  real.fetch_or(1.0F);

  // expect: a reduction needs a 32- or 64-bit integer, float or double
  meeting.arrive_and_reduce('x', usher::reduction::sum);

  // expect: a task must be trivially copyable
  const usher::work_queue<std::string> texts{arbiter};

  // expect: a task may have at most 256 bytes
  const usher::work_queue<std::array<char, 257>> pages{arbiter};

  // expect: a buffer's elements must be trivially copyable
  const usher::buffer<std::string> names{arbiter, 1};

  // expect: a buffer's elements may be aligned to at most 256 bytes
  const usher::buffer<wide> aligned{arbiter, 1};
}

void wrong_functions(const usher::participant& who, const usher::work_queue<int>& queue,
                     const usher::work_range& range, const usher::worker<int>& worker,
                     const usher::exchange_ref<double>& halo) {
  // expect: launch needs a function that takes an index
  who.launch(1, [](const usher::team&) {});

  // expect: launch_team needs a function that takes a const usher::team&
  who.launch_team([](std::size_t) {});

  // expect: drain needs a function that takes a const T& and an usher::worker<T>&
  queue.drain([](const int&) {});

  // expect: drain_rounds needs a second function, which takes nothing and returns a bool
  who.launch_team([](const usher::team& all) {
    usher::work_queue_ref<int>{}.drain_rounds(all, {}, [](int, usher::worker<int>&) {}, [] {});
  });

  // expect: push_n needs a function that takes an int and returns a task
  worker.push_n(2, [](int) {});

  // A function that could change the index would skip or repeat others.
  // expect: for_each needs a function that takes an index
  range.for_each([](std::uint64_t& index) { ++index; });

  // expect: for_each_chunk needs a function that takes two indices
  range.for_each_chunk([](std::uint64_t) {});

  // expect: share needs a function that takes an index and returns the exchange's type
  (void)halo.share([](std::uint64_t) { return "text"; });
}
