#include "runtime/runtime.hpp"

#include <algorithm>
#include <utility>

#include <usher/detail/health.hpp>

#include "engine/snapshots.hpp"
#include "support/backoff.hpp"

namespace usher::detail {
namespace {

using namespace std::chrono_literals;

bool is_withdrawing(const channel& wire) {
  return std::ranges::any_of(wire.parks, [](const park_slot& slot) {
    const line head = wire_load(&slot.head);
    return unpack_request_head(decode(head).meta).code == slot_op::withdraw &&
           !has_tag(wire_load(&slot.answer), static_cast<u32>(head.first >> 62));
  });
}

}  // namespace

std::shared_ptr<runtime> runtime::start(std::unique_ptr<arbiter_connection> connection,
                                        const arbiter_options& options) {
  return {new runtime{std::move(connection), options}, [](runtime* ended) {
            if (!ended->is_inherited() && !ended->left_running_) delete ended;
          }};
}

runtime::runtime(std::unique_ptr<arbiter_connection> connection, const arbiter_options& options)
    : connection_{std::move(connection)},
      local_bytes_{options.local_bytes},
      pin_near_gpus_{options.pin_near_gpus} {
  const u32 process = connection_->process_index();
  participant_info info{.name = shared().prefix(process) + "host",
                        .index = host_channel(process),
                        .processors = 4,
                        .workspaces = spare_workspaces};
  host_ = std::make_shared<host_backend>(*this, std::move(info), local_bytes_);
  monitor_ = {"usher-monitor", [this] { monitor(); }};
}

runtime::~runtime() { shut_down(); }

backend_list runtime::participants() const {
  const std::lock_guard lock{mutex_};
  return participants_;
}

void runtime::require_own_process() const {
  if (is_inherited())
    throw error{errc::unsupported, "a forked child cannot use its parent's arbiter"};
}

void runtime::require_running() const {
  require_own_process();
  const port to = host_->port_to(no_object);
  errc cause = unpack_failure(load(&to.self->failed)).code;
  if (cause == errc::ok) cause = shared().abort_code();
  if (cause != errc::ok) throw explain({cause, no_object, 0}, {});
}

void runtime::require_open() const {
  require_own_process();
  if (shut_) throw error{errc::aborted, "the arbiter was destroyed"};
}

reply runtime::control(const control_request& asked, std::span<std::byte> result,
                       const std::string& object, std::span<const std::byte> payload) {
  require_own_process();  // the mutex may have been held at the fork
  const std::lock_guard lock{control_mutex_};
  require_running();
  control_box& box = shared().boxes.at(connection_->process_index());
  box.request = asked;
  std::ranges::copy(payload, box.bytes.begin());
  const u64 number = load(&box.asked) + 1;
  store(&box.asked, number);  // pairs with the load in control_server::poll
  // A wait ends early only for a cause that is final, so the box is never used again after one.
  for (waiter wait; load(&box.answered) != number;) {
    const errc cause = wait.pause(host_->port_to(no_object), 0);
    if (cause != errc::ok) throw explain({cause, no_object, 0}, {});
  }
  const reply answer = box.answer;
  if (answer.code == errc::retry) return answer;
  if (answer.code == errc::ok) {
    std::copy_n(box.bytes.begin(), result.size(), result.begin());
    return answer;
  }
  require_running();
  const std::size_t length = std::min<std::size_t>(answer.extra, box.bytes.size());
  throw error{answer.code, {reinterpret_cast<const char*>(box.bytes.data()), length}, object};
}

void runtime::transfer(u32 handle, const bulk_request& asked, std::span<const std::byte> payload,
                       std::span<std::byte> result) {
  require_own_process();
  const std::lock_guard lock{transfer_mutex_};
  const std::string object = name_of(handle);
  control_request sent{.what = command::transfer,
                       .handle = handle,
                       .length = payload.size() + result.size(),
                       .bulk = asked};
  reply answer = control(sent, result, object, payload);
  sent.what = command::collect;
  for (backoff pace = patient_backoff(); answer.code == errc::retry; pace.rest(now()))
    answer = control(sent, result, object);
}

std::optional<u64> runtime::try_control(const control_request& asked) noexcept {
  try {
    return control(asked).value;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

snapshot runtime::take_snapshot() {
  const std::lock_guard lock{snapshot_mutex_};
  constexpr std::size_t page = sizeof(control_box::bytes);
  byte_vector bytes;
  for (u64 length = 1; bytes.size() < length;) {
    const std::size_t from = bytes.size();
    bytes.resize(from + page);
    length =
        control({.what = command::snapshot, .number = from}, std::span{bytes}.subspan(from)).value;
    bytes.resize(std::min<u64>(bytes.size(), length));
  }
  return read_snapshot(bytes);
}

void runtime::report_failure(u32 channel_index, failure cause) noexcept {
  try_control({.what = command::report, .participant = channel_index, .number = pack(cause)});
}

void runtime::remember(u32 handle, const std::string& name, std::optional<op> follows_posts,
                       bool lasts) {
  if (follows_posts) may_have_posted_updates_ = true;
  const std::lock_guard lock{mutex_};
  objects_[directory_index(handle)] = {handle, name, lasts ? follows_posts : std::nullopt};
}

std::string runtime::name_of(u32 handle) const {
  const std::lock_guard lock{mutex_};
  const auto found = objects_.find(directory_index(handle));
  return found != objects_.end() && found->second.handle == handle ? found->second.name : "";
}

error runtime::explain(failure cause, const std::string& participant) const {
  std::string detail;
  if (cause.code == shared().abort_code()) {
    detail = shared().abort_text();
  } else if (cause.culprit != 0) {
    detail = "it was " + shared().name_of(cause.culprit);
  }
  return {cause.code, detail, name_of(cause.handle), participant};
}

/// Tells this process's kernels to stop, and the others what that means for them.
void runtime::stop_work(bool unwinding) noexcept {
  const failure cause{errc::aborted, no_object, 0};
  const bool alone = shared().host.shared == 0;
  if (alone || (unwinding && connection_->local_thread() != nullptr)) {
    shared().abort(errc::aborted, "the arbiter was destroyed");
  }
  backend_list all = participants();
  all.push_back(host_);  // last, since the reports go through it
  const u64 deadline = now() + nanoseconds_in(500ms);
  backoff pace = patient_backoff();
  for (const auto& one : all) {
    const bool failed = unwinding || !one->turns_out_idle();
    // A grant that crossed a withdrawal goes back first, or leaving would poison the lock.
    while (!failed && shared().abort_code() == errc::ok && now() < deadline &&
           is_withdrawing(shared().wire(one->info().index))) {
      pace.rest(now());
    }
    try_control({.what = command::report,
                 .participant = one->info().index,
                 .number = failed ? pack(cause) : 0});
  }
  record(host_->port_to(no_object), cause);
  for (const auto& one : all) store(&shared().wire(one->info().index).closing, 1);
}

void runtime::shut_down(bool failed) noexcept {
  if (is_inherited() || shut_.exchange(true)) return;
  if (const backend* mine = cpu_backend::of_this_thread();
      mine != nullptr && &mine->owner() == this) {
    // A task has called `exit`. It cannot wait for itself, and an abort would make other threads
    // throw while the process ends.
    connection_->remove_name();
    left_running_ = true;
    return;
  }
  const profiler_range range{"usher::~arbiter"};
  release_adopted_listeners();
  stop_work(failed || std::uncaught_exceptions() > exceptions_);
  stop_.raise();
  monitor_.join();
  for (const auto& one : participants()) one->shut_down();
  std::unique_lock lock{mutex_};
  const backend_list detached = std::exchange(detached_, {});
  lock.unlock();
  for (const auto& one : detached) one->shut_down();
  connection_->report_work_ended();
  pinning_.reset();
  connection_->await_other_processes();
  if (network_) network_->finish();
  network_.reset();
  connection_->leave();
}

}  // namespace usher::detail
