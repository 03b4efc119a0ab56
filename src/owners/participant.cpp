#include <usher/participant.hpp>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <functional>
#include <map>

#include <usher/detail/health.hpp>

#include "owners/launch.hpp"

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

}  // namespace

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

launch_shape participant::resident_shape(int fit, team_shape shape) const {
  // CUDA will refuse the launch, and say why. By then the stream waits for the default stream's
  // work, which `wait` must not take for the participant's own.
  if (fit == 0) backend_->expose();
  const unsigned most = shape.blocks_per_multiprocessor;
  const unsigned each = std::clamp(static_cast<unsigned>(fit), 1U, most == 0 ? ~0U : most);
  return {each * multiprocessors(), shape.threads_per_block, shape.shared_bytes};
}

void participant::watch_stream(CUstream_st* stream, bool zero_is_per_thread) const {
  backend_->watch(named_stream(stream, zero_is_per_thread));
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
