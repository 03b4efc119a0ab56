// The service behind each kind of object.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "services/service.hpp"

namespace usher::detail {

/// What a service is built from.
struct service_setup {
  object_spec spec{};
  char* pinned = nullptr;
  std::optional<u32> parent{};  // the machine above this one, if the object spans machines
  u32 machine = 0;
  const u64* attached = nullptr;  // a bit for each participant that mail may go to; null for all
};

std::unique_ptr<service> make_atomic_service(const object_spec& spec);
std::unique_ptr<service> make_range_service();
std::unique_ptr<service> make_mutex_service(const object_spec& spec);
std::unique_ptr<service> make_semaphore_service(const object_spec& spec);
std::unique_ptr<service> make_barrier_service(const object_spec& spec);
std::unique_ptr<service> make_queue_service(const service_setup& setup);

// These stand in for an object that lives further up the tree of machines.
std::unique_ptr<service> make_atomic_proxy(const object_spec& spec, u32 parent);
std::unique_ptr<service> make_mutex_proxy(const object_spec& spec, u32 machine, u32 parent);
std::unique_ptr<service> make_barrier_proxy(u32 parent);

/// Picks one of the above. The spec has passed `find_fault`.
std::unique_ptr<service> make_service(const service_setup& setup);

/// A work_range's counter stops at the largest size, so that late callers cannot wrap it round.
u64 advance_range(u64 next, u64 count);

/// What is wrong with a spec, or an empty string.
std::string find_fault(const object_spec& spec);

/// How two specs differ, or an empty string.
std::string find_difference(const object_spec& existing, const object_spec& wanted);

u64 pinned_bytes_for(const object_spec& spec);
std::string_view to_string(object_kind kind);

}  // namespace usher::detail
