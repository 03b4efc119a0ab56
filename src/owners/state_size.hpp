// How much of a participant's own memory each kind of object needs.
#pragma once

#include <usher/detail/arrival.hpp>
#include <usher/detail/cohort.hpp>
#include <usher/detail/combine.hpp>
#include <usher/detail/object.hpp>
#include <usher/detail/queue_shelves.hpp>

#include "backends/backend.hpp"

namespace usher::detail {

struct state_size {
  u32 zeroed = 0;
  u64 least = zeroed;
  u64 wanted = least;
};

inline u32 shelves_of(const backend& who) {
  return smaller(who.facts().processors, who.is_gpu() ? 1024U : 32U);
}

inline state_size size_of_state(const object_spec& spec, const backend& who) {
  const port to = who.port_to(no_object);
  switch (spec.kind) {
    case object_kind::atomic:
    case object_kind::work_range:
      return {to.host != 0 ? u32{sizeof(cache_entry)} : atomic_state_bytes(to.funnels)};
    case object_kind::atomic_array:
      return {static_cast<u32>(smaller<u64>(spec.size, array_cache_entries) * sizeof(cache_entry))};
    case object_kind::mutex:
    case object_kind::mutex_array:
    case object_kind::counting_semaphore:
      return {static_cast<u32>(spec.size * sizeof(cohort))};
    case object_kind::barrier:
      return {team_gate_header_bytes, sizeof(team_gate)};
    case object_kind::work_queue: {
      const u64 shelves = shelves_of(who);
      const u64 header = round_up(sizeof(queue_state) + shelves * sizeof(shelf));
      return {static_cast<u32>(header), header + shelves * (stack_bytes / 2),
              header + shelves * (u64{256} << 10)};
    }
    default:
      return {};
  }
}

}  // namespace usher::detail
