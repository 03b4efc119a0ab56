// The thin layer that differs between a GPU and a CPU. Everything above it is written once.
//
//   load, store, fetch_*, exchange, compare_swap   a participant's own memory, at device scope
//   wire_load, wire_store                          pinned memory, at system scope; never an RMW
//   fence_local, fence_system                      acquire-release fences at those two scopes
//   lanes, block                                   threads that act together
//   now, cycles, nap                               time
//
// On a GPU an access is relaxed unless its name says otherwise. On a CPU every access acquires and
// releases, and fences are empty, because ThreadSanitizer does not understand stand-alone fences.
#pragma once

#include <usher/detail/config.hpp>

#if defined(__CUDA_ARCH__)
#include <usher/detail/platform_cuda.hpp>
#else
#include <usher/detail/platform_cpu.hpp>
#endif
