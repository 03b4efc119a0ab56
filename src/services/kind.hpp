// What the rest of the library knows of a kind of object. Each kind defines its descriptor beside
// its service, and has a row in kinds.cpp.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <usher/detail/object_spec.hpp>

#include "services/service.hpp"

namespace usher::detail {

/// Which indices stand for a participant of this machine, with a bit for each.
struct roster {
  u64 expected = 0;  // one has it, or on an arbiter that processes share, may yet
  u64 attached = 0;  // one has it, or has had it
  u64 gone = 0;      // the last that had it has failed or left
};

/// What a service or a proxy is built from.
struct service_setup {
  object_spec spec{};
  char* pinned = nullptr;
  std::optional<u32> parent{};  // the machine above this one, if the object spans machines
  u32 machine = 0;
  const roster* participants = nullptr;
  bool spans_machines = false;
};

/// As much of a participant as decides how large an object's state in it is.
struct participant_shape {
  bool is_gpu = false;
  bool is_host = false;  // a process's host threads
  u32 processors = 1;
  u32 funnels = 1;
};

/// An object's state in a participant's own memory, in bytes.
struct state_size {
  u32 zeroed = 0;  // the front part, which the first caller sets up
  u64 least = zeroed;
  u64 wanted = least;
};

struct kind_descriptor {
  using factory = std::unique_ptr<service> (*)(const service_setup&);

  /// The owner's class. The owner gives the same text as its spec's `kind`.
  const char* name;

  /// What messages call the spec's `size`, which is from 1 to `largest_size`.
  const char* size_name = "size";
  u64 largest_size = 1;

  /// What else is wrong with a spec, or an empty string. Null if nothing can be.
  std::string (*validate)(const object_spec&) = nullptr;

  /// The memory that an object needs: pinned, and in each participant. Null for none.
  u64 (*pinned_bytes)(const object_spec&) = nullptr;
  state_size (*local_state)(const object_spec&, const participant_shape&) = nullptr;

  /// The service; and for an object that spans machines, what runs in its stead on all but the
  /// first. A kind without a proxy cannot span machines.
  factory make_service;
  factory make_proxy = nullptr;

  /// The request that gives back what a granted one took, if it took anything. A timed form needs
  /// this, since its grant may cross its withdrawal.
  std::optional<request> (*inverse)(const request&) = nullptr;

  /// Its pinned memory starts as zero bytes.
  bool starts_zeroed = false;

  /// The service must know who has a ref, in order to judge that participant's failure.
  bool tracks_members = false;

  /// A snapshot shows each holder and waiter with the index of its element.
  bool is_array = false;

  /// For a kind whose posts must have taken effect when `wait` returns: a harmless request, whose
  /// answer shows that earlier posts have reached the machine that has the service.
  std::optional<op> follows_posts{};
};

/// The descriptor of a spec's kind. Throws `invalid_argument` if there is none.
const kind_descriptor& kind_of(const object_spec& spec);

/// Throws `invalid_argument`, with the reason, unless an object can have this spec.
void validate(const object_spec& spec);

/// Says that `value` is outside its limits, or returns an empty string.
std::string check_limits(std::string_view what, u64 value, u64 least, u64 most);

/// How two specs differ, or an empty string.
std::string find_difference(const object_spec& existing, const object_spec& wanted);

/// An object's name, or for one that has none, its kind and a number.
std::string display_name(std::string_view name, const object_spec& spec, u32 handle);

/// The `factory` of a service that is constructed from its setup.
template <class Service>
std::unique_ptr<service> construct(const service_setup& setup) {
  return std::make_unique<Service>(setup);
}

}  // namespace usher::detail
