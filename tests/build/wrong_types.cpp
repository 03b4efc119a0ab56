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

  // expect: a barrier reduces a 32- or 64-bit integer, float or double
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
