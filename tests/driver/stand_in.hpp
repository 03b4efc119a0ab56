// The controls of a stand-in for the driver. It has any number of cards and runs no kernels: it
// keeps books on contexts, memory and streams, and refuses a call that breaks one of CUDA's rules.
// It shows what usher asks of a driver, and nothing about how real cards behave together.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace stand_in {

struct card {
  int capability = 90;
  unsigned processors = 132;
  std::size_t memory = std::size_t{8} << 30;
  CUresult on_open = CUDA_SUCCESS;  // what retaining its primary context returns
  std::string pci_address = "ffff:ff:00.0";
};

struct machine {
  std::vector<card> cards{};
  int version = 13000;
  CUresult on_init = CUDA_SUCCESS;
};

/// Forgets everything, and becomes this machine. No arbiter may be alive.
void install(const machine& wanted);

/// The calls that were refused for breaking a rule, a line each.
std::string violations();

/// What exists now: memory, streams, events and green contexts, and pinned ranges.
std::size_t live_resources();

bool was_opened(int device);
std::size_t allocations_on(int device);

/// Each card sees pinned memory at an address of its own. Returns the card, or -1.
int card_that_sees(const void* address);

/// Queues work that runs until `finish`, and returns its number. A default stream is that of the
/// current context.
int enqueue(CUstream stream);
void finish(int work);

/// Whether work that is queued now in this stream would wait for that one.
bool follows(CUstream stream, int work);

bool was_queried(CUstream stream);
std::size_t queries_of_events();

/// The next thread to call the driver function with this name calls `pause` first. The name
/// "return of cuEventQuery" stands for the moment when that has its result.
void before_next(const std::string& name, std::function<void()> pause);

/// Makes every event and stream of the card report an illegal address.
void fault(int device);

/// Starts or ends a capture in the default mode.
void set_capturing(CUstream stream, bool capturing);

}  // namespace stand_in
