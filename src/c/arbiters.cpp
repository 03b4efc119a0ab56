// The C interface to an arbiter and its participants.
#include <algorithm>
#include <chrono>
#include <limits>

#include <nlohmann/json.hpp>

#include "c/handles.hpp"
#include "support/backoff.hpp"

namespace usher::detail::c {
namespace {

template <class Field>
void read_option(nlohmann::json& given, const char* name, Field& field) {
  if (!given.contains(name)) return;
  const nlohmann::json value = given[name];
  given.erase(name);
  const auto refuse = [&](const char* wanted) {
    throw error{errc::invalid_argument,
                std::string{name} + " takes " + wanted + ", not " + value.dump()};
  };
  if constexpr (requires { field.count(); }) {
    if (!value.is_number() || value < 0 || value > 1e9) refuse("0 to 10^9 seconds");
    field = std::chrono::ceil<Field>(std::chrono::duration<double>{value.get<double>()});
  } else {
    if (std::is_same_v<Field, std::size_t> && !value.is_number_unsigned()) refuse("a count");
    value.get_to(field);
  }
}

arbiter_options options_in(const char* text) {
  nlohmann::json given = nlohmann::json::parse(text == nullptr ? "{}" : text);
  arbiter_options options;
  read_option(given, "pinned_bytes", options.pinned_bytes);
  read_option(given, "local_bytes", options.local_bytes);
  read_option(given, "spin_time", options.spin_time);
  read_option(given, "yield_time", options.yield_time);
  read_option(given, "longest_sleep", options.longest_sleep);
  read_option(given, "heartbeat_limit", options.heartbeat_limit);
  read_option(given, "stall_limit", options.stall_limit);
  read_option(given, "team_limit", options.team_limit);
  read_option(given, "join_limit", options.join_limit);
  read_option(given, "pin_near_gpus", options.pin_near_gpus);
  read_option(given, "trace_file", options.trace_file);
  if (!given.empty()) throw error{errc::invalid_argument, "no such option: " + given.dump()};
  return options;
}

std::vector<participant> attach(arbiter& to, int how, i64 what, std::span<const unsigned> sizes,
                                unsigned count) {
  const auto number = static_cast<int>(std::clamp<i64>(what, -1, std::numeric_limits<int>::max()));
  switch (how) {
    case USHER_ATTACH_ALL:
      return to.attach_all<cuda_compiler>();
    case USHER_ATTACH_CPU:
      return {to.attach_cpu(static_cast<unsigned>(std::max(number, 0)))};
    case USHER_ATTACH_PARTITIONS:
      return to.partition_gpu(number, {sizes.begin(), sizes.end()});
    case USHER_ATTACH_SPLIT:
      return to.split_gpu(number, count);
    case USHER_ATTACH_STREAM:
      return {to.attach_stream(reinterpret_cast<CUstream_st*>(what))};
    case USHER_ATTACH_RECOVERED:
      return to.recover();
    default:
      throw error{errc::invalid_argument, "no such way to attach"};
  }
}

/// Whether `wait` would now return or throw within its bound for failures.
bool is_about_to_end(const runtime& process, const backend_list& which) {
  return process.is_inherited() || have_ended(which) ||
         check_health(process.host()->port_to(no_object)) != errc::ok ||
         std::ranges::any_of(which,
                             [](const auto& one) { return one->has_failed() && !one->reported; });
}

}  // namespace
}  // namespace usher::detail::c

using usher::detail::c::as_text;
using usher::detail::c::guarded;

int usher_gpu_count(int* count) {
  return guarded([&] { *count = usher::gpu_count(); });
}

int usher_arbiter_open(const char* name, int joins, const char* options, usher_arbiter** made) {
  return guarded([&] {
    using usher::arbiter;
    const usher::arbiter_options chosen = usher::detail::c::options_in(options);
    if (name == nullptr) {
      *made = new usher_arbiter{arbiter{chosen}};
    } else {
      *made = new usher_arbiter{(joins != 0 ? arbiter::join : arbiter::create)(name, chosen)};
    }
  });
}

void usher_arbiter_close(usher_arbiter* arbiter, int failed) {
  arbiter->process->shut_down(failed != 0);
}

void usher_abort(usher_arbiter* arbiter, const char* reason) { arbiter->arbiter.abort(reason); }

int usher_snapshot(usher_arbiter* arbiter, const char** json) {
  return guarded([&] {
    nlohmann::json objects = nlohmann::json::array();
    for (const usher::object_state& one : arbiter->arbiter.snapshot().objects) {
      objects.push_back({{"name", one.name},
                         {"kind", one.kind},
                         {"holders", one.holders},
                         {"waiters", one.waiters},
                         {"depth", one.depth}});
    }
    *json = as_text({{"process_count", arbiter->arbiter.process_count()}, {"objects", objects}});
  });
}

int usher_wait(usher_arbiter* arbiter, const usher_participant* const* listed, double seconds) {
  using namespace usher::detail;
  return guarded([&] {
    runtime& process = *arbiter->process;
    backend_list which = listed == nullptr ? process.participants() : backend_list{};
    for (; listed != nullptr && *listed != nullptr; ++listed)
      which.push_back(access::backend_of((*listed)->who));
    const u64 deadline = now() + usher::duration::seconds(seconds).in_nanoseconds();
    for (backoff pace = patient_backoff(); !c::is_about_to_end(process, which); pace.rest(now())) {
      if (now() >= deadline && !std::ranges::all_of(which, &backend::turns_out_idle))
        throw usher::error{usher::errc::timed_out, {}};
    }
    process.wait(which);
  });
}

int usher_attach(usher_arbiter* arbiter, int how, int64_t what, const unsigned* sizes,
                 unsigned count, usher_participant** made) {
  return guarded([&] {
    for (const usher::participant& one : usher::detail::c::attach(
             arbiter->arbiter, how, what, {sizes, sizes == nullptr ? 0 : count}, count)) {
      *made++ = new usher_participant{one};
    }
    *made = nullptr;
  });
}

int usher_detach(usher_arbiter* arbiter, const usher_participant* who) {
  return guarded([&] { arbiter->arbiter.detach(who->who); });
}

int usher_describe(const usher_participant* who, const char** json) {
  return guarded([&] {
    *json = as_text({{"name", who->who.name()},
                     {"index", who->who.index()},
                     {"device", who->who.device()},
                     {"architecture",
                      who->who.is_gpu() ? usher::detail::architecture_of(who->who.device()) : 0},
                     {"multiprocessors", who->who.multiprocessors()}});
  });
}

int usher_stream(const usher_participant* who, void* earlier, void** stream) {
  return guarded([&] {
    const std::shared_ptr<void> attached = usher::detail::access::keep_attached(who->who);
    const usher::context_scope scope = who->who.make_current();
    CUstream_st* const own = who->who.stream();
    if (earlier != nullptr && earlier != own && who->who.is_gpu())
      usher::detail::follow_stream(own, static_cast<CUstream_st*>(earlier));
    *stream = own;
  });
}

int usher_watch(const usher_participant* who, void* stream) {
  return guarded([&] { who->who.watch(static_cast<CUstream_st*>(stream)); });
}
