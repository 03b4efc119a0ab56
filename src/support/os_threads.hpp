// The library's calls to the operating system for its threads, which live in someone else's
// process.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace usher::detail::os {

using core_list = std::vector<unsigned>;

/// The cores that the calling thread may use.
core_list allowed_cores();

/// The cores for threads that the caller starts. They are its own, unless it is bound to a single
/// core, as OpenMP binds its threads; then they are all that the process is known to have.
core_list cores_for_new_threads();

/// The cores nearest to a PCI device such as "0000:3b:00.0", or none if the system does not say.
core_list cores_near(std::string_view pci_address);

void confine_this_thread(const core_list& cores);
void name_this_thread(const char* name);

/// Unlike the standard sleep on Windows, it does not last until the next tick of 15.6 ms.
void sleep_for(std::chrono::nanoseconds length);

/// Sleeps if the word has this value, until `wake_sleepers` or the limit. It may return early.
void sleep_while(std::uint32_t* word, std::uint32_t value, std::chrono::milliseconds limit);
void wake_sleepers(std::uint32_t* word);

/// Offers the core to other threads. Returns whether any has had it since the last offer.
bool yield();

/// Calls `start`. A thread that it starts takes none of the signals that are sent to the process.
void with_signals_blocked(const std::function<void()>& start);

/// Keeps the module that holds usher's code mapped, even if it is a plugin that is unloaded.
void keep_this_module_loaded();

/// A number that no other live thread on this machine has.
unsigned thread_id();
unsigned process_id();

/// Rises in a child with each `fork`. Unlike the process's id, it costs no system call.
unsigned fork_depth();

}  // namespace usher::detail::os
