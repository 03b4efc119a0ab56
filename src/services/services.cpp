#include "services/services.hpp"

#include <array>
#include <cstring>

#include <usher/detail/queue_protocol.hpp>

#include "services/relay.hpp"

namespace usher::detail {
namespace {

struct kind_facts {
  std::string_view name;
  std::string_view size_is;
  u64 largest;
};

constexpr std::array<kind_facts, 9> kinds{{
    {"atomic", "size", 1},
    {"atomic_array", "size", u64{1} << 31},
    {"mutex", "size", 1},
    {"mutex_array", "size", u64{1} << 20},
    {"counting_semaphore", "size", 1},
    {"barrier", "number of parties", u64{1} << 20},
    {"buffer", "size", u64{1} << 46},
    {"work_range", "size", u64{1} << 63},
    {"work_queue", "capacity", u64{1} << 48},
}};

const kind_facts& facts(object_kind kind) { return kinds.at(static_cast<std::size_t>(kind)); }

std::string outside(std::string_view what, u64 value, u64 least, u64 most) {
  if (value >= least && value <= most) return {};
  return "the " + std::string{what} + " is " + std::to_string(value) + ", and must be from " +
         std::to_string(least) + " to " + std::to_string(most);
}

/// A buffer is only memory.
class buffer_service final : public service {
 public:
  std::optional<reply> handle(const request& /*asked*/, ticket /*from*/, outbox& /*out*/) override {
    return reply{errc::protocol_error};
  }
};

std::unique_ptr<service> make_proxy(const object_spec& spec, u32 machine, u32 parent) {
  switch (spec.kind) {
    case object_kind::atomic:
    case object_kind::atomic_array:
    case object_kind::work_range:
      return make_atomic_proxy(spec, parent);
    case object_kind::mutex:
    case object_kind::mutex_array:
      return make_mutex_proxy(spec, machine, parent);
    case object_kind::barrier:
      return make_barrier_proxy(parent);
    default:
      return std::make_unique<relay>(parent);
  }
}

}  // namespace

std::string_view to_string(object_kind kind) { return facts(kind).name; }

std::string find_fault(const object_spec& spec) {
  if (spec.kind > object_kind::work_queue || spec.type > scalar::float64) return "unknown kind";
  const kind_facts& kind = facts(spec.kind);
  u64 largest = kind.largest;
  if (spec.kind == object_kind::buffer) {
    if (spec.element_bytes == 0) return "the elements have no size";
    largest /= spec.element_bytes;
  }
  if (std::string fault = outside(kind.size_is, spec.size, 1, largest); !fault.empty())
    return fault;
  if (spec.kind == object_kind::counting_semaphore) {
    return outside("number of permits", spec.initial, 0, low_bits(32));
  }
  if (spec.kind != object_kind::work_queue) return {};
  if (spec.element_bytes < 4 || spec.element_bytes > max_task_bytes) return "bad size of task";
  return outside("number of pinned bytes", spec.pinned_bytes, u64{4} * chunk_bytes, u64{256} << 20);
}

std::string find_difference(const object_spec& existing, const object_spec& wanted) {
  if (existing.kind != wanted.kind) {
    return "it exists as " + std::string{to_string(existing.kind)} + ", not " +
           std::string{to_string(wanted.kind)};
  }
  const bool hashes_differ =
      existing.type_hash != wanted.type_hash && existing.type_hash != 0 && wanted.type_hash != 0;
  if (existing.type != wanted.type || existing.element_bytes != wanted.element_bytes ||
      hashes_differ) {
    return "it exists with another element type";
  }
  if (existing.size != wanted.size) {
    return "its " + std::string{facts(existing.kind).size_is} + " is " +
           std::to_string(existing.size) + ", not " + std::to_string(wanted.size);
  }
  return existing.pinned_bytes == wanted.pinned_bytes ? "" : "it exists with other pinned_bytes";
}

u64 pinned_bytes_for(const object_spec& spec) {
  if (spec.kind == object_kind::buffer) return spec.size * spec.element_bytes;
  return spec.kind == object_kind::work_queue ? board_bytes + spec.pinned_bytes : 0;
}

std::unique_ptr<service> make_service(const service_setup& setup) {
  const object_spec& spec = setup.spec;
  if (spec.kind == object_kind::work_queue) return make_queue_service(setup);
  if (setup.parent) return make_proxy(spec, setup.machine, *setup.parent);
  switch (spec.kind) {
    case object_kind::atomic:
    case object_kind::atomic_array:
      return make_atomic_service(spec);
    case object_kind::mutex:
    case object_kind::mutex_array:
      return make_mutex_service(spec);
    case object_kind::counting_semaphore:
      return make_semaphore_service(spec);
    case object_kind::barrier:
      return make_barrier_service(spec);
    case object_kind::work_range:
      return make_range_service();
    default:
      std::memset(setup.pinned, 0, pinned_bytes_for(spec));
      return std::make_unique<buffer_service>();
  }
}

}  // namespace usher::detail
