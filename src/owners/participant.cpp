#include <usher/participant.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <utility>

#include <usher/detail/health.hpp>

#include "backends/kernel_registry.hpp"
#include "runtime/runtime.hpp"

namespace usher {
namespace {

using namespace detail;

/// Finds an object for which a functor holds another participant's ref and none of its own. A ref
/// is known by its port: two addresses that only usher hands out, then a handle.
std::optional<u32> find_foreign_ref(std::span<const std::byte> functor, port mine,
                                    const runtime& process) {
  if (functor.size() < sizeof(port)) return std::nullopt;
  const std::vector<port> all = process.known_ports();
  std::map<u32, bool> has_own;
  for (std::size_t at = 0; at + sizeof(port) <= functor.size(); at += alignof(port)) {
    port seen{};
    std::memcpy(&seen, &functor[at], sizeof seen);
    const auto is_seen = [&seen](port one) {
      return one.self == seen.self && one.wire == seen.wire;
    };
    if (std::ranges::none_of(all, is_seen)) continue;
    // All local buffers have this handle, and no kernel has a use for another's.
    if (seen.handle == no_object && !is_seen(mine)) return no_object;
    has_own[seen.handle] |= is_seen(mine);
  }
  for (const auto& [handle, own] : has_own) {
    if (!own) return handle;
  }
  return std::nullopt;
}

gpu_backend& as_gpu(backend& who) { return static_cast<gpu_backend&>(who); }

/// Whether a participant on the card is `busy`, even after a fresh look at its work.
template <class Test>
bool any_is_still(const runtime& process, int card, Test busy) {
  const auto is_busy_there = [&](backend& one) {
    return one.info().device == card && busy(as_gpu(one));
  };
  if (!process.any_participant(is_busy_there)) return false;
  return std::ranges::any_of(process.on_card(card), [&](const auto& one) {
    if (is_busy_there(*one)) as_gpu(*one).update_ended();
    return is_busy_there(*one);
  });
}

/// Orders the next launch behind the default stream. Kernels that a participant launches or watches
/// there must run beside the others'. So they all take their places before its first launch, and
/// none does until that work has ended.
void follow_default_streams(const runtime& process, const gpu_backend& launcher) {
  const int card = launcher.info().device;
  if (process.has_used_default_stream &&
      any_is_still(process, card, std::mem_fn(&gpu_backend::fills_default_stream))) {
    return;
  }
  if (!launcher.uses_default_stream()) {
    launcher.follow_default_streams();
    return;
  }
  for (const auto& one : process.on_card(card)) {
    one->expose();  // its stream now waits for more than its own launches
    as_gpu(*one).follow_default_streams();
  }
}

CUstream_st* stream_for_launch(const runtime& process, backend& who) {
  if (who.is_gpu()) {
    follow_default_streams(process, as_gpu(who));
    as_gpu(who).expect_launch();
  }
  return who.stream();
}

/// Loads the kernels of plugins that came after the participants. Loading waits for a card's
/// running kernels, which may wait for this launch, so a busy card is left to load them lazily.
void load_late_kernels(const runtime& process) {
  if (process.has_loaded_kernels()) return;
  for (const auto& one : process.participants()) {
    if (!one->is_gpu() || !as_gpu(*one).lacks_kernels() || one->has_failed()) continue;
    if (!any_is_still(process, one->info().device, std::not_fn(&backend::is_idle)))
      as_gpu(*one).load_kernels();
  }
}

}  // namespace

detail::launch_scope::launch_scope(const runtime& process, backend& who)
    : process_{process}, who_{who} {
  process.require_open();
  std::shared_lock attached = who.keep_attached();
  has_turn_ = who.enter_context();
  attached.release();
}

detail::launch_scope::~launch_scope() {
  if (is_admitted_) who_.launch_gate.unlock_shared();
  who_.leave_context(has_turn_);
  who_.detach_gate.unlock_shared();
}

int& detail::launch_scope::known_fit(const void* kernel, unsigned threads) const {
  struct question {
    const void* kernel;
    u64 newest_kernel;  // a plugin may bring another kernel to the same address
    const CUctx_st* context;
    int device;
    int cache_preference;
    unsigned threads;

    bool operator==(const question&) const = default;
  };
  thread_local std::array<std::pair<question, int>, 8> known{};
  const question asked{
      kernel, newest_kernel(), who_.context(), who_.info().device, as_gpu(who_).cache_preference(),
      threads};
  auto& [last, fit] = known.at(who_.info().index % known.size());
  if (std::exchange(last, asked) != asked) fit = -1;
  return fit;
}

CUstream_st* detail::launch_scope::admit() {
  CUstream_st* const stream = stream_for_launch(process_, who_);
  who_.launch_gate.lock_shared();
  is_admitted_ = true;
  return stream;
}

const std::string& participant::name() const { return backend_->info().name; }
unsigned participant::index() const { return backend_->info().index; }
bool participant::is_gpu() const { return backend_->is_gpu(); }
int participant::device() const { return backend_->info().device; }
unsigned participant::multiprocessors() const { return backend_->info().processors; }

CUctx_st* participant::context() const {
  backend_->require_attached();
  if (!runtime_->is_inherited()) backend_->expose();
  return backend_->context();
}

CUstream_st* participant::stream() const {
  backend_->require_attached();
  if (!runtime_->is_inherited()) backend_->expose();
  return stream_for_launch(*runtime_, *backend_);
}

context_scope participant::make_current() const {
  runtime_->require_open();
  backend_->require_attached();
  backend_->expose();
  return detail::access::make<context_scope>(backend_->make_current());
}

port participant::own_port() const { return backend_->port_to(no_object); }

std::shared_ptr<void> participant::keep_attached() const {
  runtime_->require_open();
  return std::make_shared<std::shared_lock<gate>>(backend_->keep_attached());
}

void participant::watch_stream(CUstream_st* stream, bool zero_is_per_thread) const {
  constexpr std::uintptr_t per_thread = 2;  // cudaStreamPerThread
  backend_->watch(stream == nullptr && zero_is_per_thread
                      ? reinterpret_cast<CUstream_st*>(per_thread)
                      : stream);
}

void participant::check_last_launch(last_error_reader read) const {
  as_gpu(*backend_).check_last_launch(read);
}

void participant::wait() const {
  const profiler_range range{"usher::wait"};
  runtime_->wait({backend_});
}

void participant::check_launch(const void* function, std::size_t bytes,
                               bool compiled_for_this) const {
  const profiler_range range{"usher::launch"};
  runtime_->require_running();
  if (std::optional<error> cause = backend_->trouble()) throw error{*cause};
  if (!compiled_for_this) {
    throw error{errc::unsupported,
                is_gpu() ? "a launch on a GPU must be in a file that nvcc compiles"
                         : "a __device__ lambda cannot run on CPU threads",
                {},
                name()};
  }
  if (const auto handle = find_foreign_ref({static_cast<const std::byte*>(function), bytes},
                                           own_port(), *runtime_)) {
    throw runtime_->explain({errc::wrong_participant, *handle, 0}, name());
  }
  if (is_gpu()) load_late_kernels(*runtime_);
}

void participant::check_shared_bytes(std::size_t bytes, std::size_t most) const {
  if (bytes <= most) return;
  throw error{errc::invalid_argument,
              "a block can have " + std::to_string(most) + " bytes of dynamic shared memory, not " +
                  std::to_string(bytes),
              {},
              name()};
}

void participant::check_shape(team_shape shape) const {
  check_shared_bytes(shape.shared_bytes, std::size_t{1} << 20);
  if (shape.threads_per_block == 0 || shape.threads_per_block > 1024) {
    throw error{errc::invalid_argument,
                "a block has 1 to 1,024 threads, not " + std::to_string(shape.threads_per_block),
                {},
                name()};
  }
}

void participant::launch_on_threads(std::size_t count,
                                    std::function<void(std::size_t, std::size_t)> run) const {
  const std::size_t step =
      std::clamp<std::size_t>(count / (std::size_t{8} * multiprocessors()), 1, 1024);
  auto next = std::make_shared<std::atomic<std::size_t>>(0);
  static_cast<cpu_backend&>(*backend_).run_on_all(
      [count, step, next, who = backend_.get(), visit = std::move(run)](u32 /*thread*/) {
        while (!who->has_failed()) {
          const std::size_t begin = next->fetch_add(step);
          if (begin >= count) return;
          require(who->port_to(no_object), who->owner().shared().abort_code());
          visit(begin, begin + std::min(step, count - begin));
        }
      });
}

void participant::launch_team_on_threads(std::size_t shared_bytes,
                                         std::function<void(const team&)> run) const {
  static_cast<cpu_backend&>(*backend_).run_on_all([threads = multiprocessors(), shared_bytes,
                                                   to = own_port(),
                                                   visit = std::move(run)](u32 thread) {
    std::vector<line> shared((shared_bytes + sizeof(line) - 1) / sizeof(line));
    visit(team_on(detail::access::make<team>(thread, threads), to,
                  reinterpret_cast<char*>(shared.data())));
    u32* departures = &to.self->team_departures;
    if (fetch_add(departures, 1U) + 1 == threads) store(departures, 0U);
  });
}

}  // namespace usher
