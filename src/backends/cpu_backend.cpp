#include "backends/cpu_backend.hpp"

#include <cstring>

#include <usher/detail/health.hpp>

namespace usher::detail {
namespace {

thread_local backend* current_participant = nullptr;

}  // namespace

u64 cpu_thread_number() {
  static std::atomic<u64> last = 0;
  static thread_local const u64 mine = ++last;
  return mine;
}

u64 cpu_thread_identity() {
  static thread_local const u64 mine = os::thread_id();
  return mine;
}

void sleep_microseconds(u32 count) { os::sleep_for(std::chrono::microseconds{count}); }

bool is_participant_thread() { return current_participant != nullptr; }

void list_holder(const port& to, const task_holder& one) {
  static_cast<backend*>(to.self->process)->add_holder(one);
}

void unlist_holder(const port& to, const task_holder& one) noexcept {
  static_cast<backend*>(to.self->process)->remove_holder(one);
}

void raise(const port& to, failure cause) {
  // A GPU's ref points at memory that the host cannot read.
  const bool readable = to.self != nullptr && to.gpu == 0;
  const backend* who = readable ? static_cast<backend*>(to.self->process) : current_participant;
  if (to.self == nullptr) throw error{cause.code, "the ref refers to nothing"};
  if (who == nullptr) throw error{cause.code, "a GPU's ref was used on the host"};
  throw who->owner().explain(cause, who->info().name);
}

host_backend::host_backend(backend_owner& owner, participant_info info, u64 arena_bytes)
    : backend{owner, std::move(info), arena_bytes}, memory_{layout().bytes} {
  set_memory(memory_.data(), owner.shared().base());
  describe_to(*reinterpret_cast<local_state*>(memory_.data()));
}

void host_backend::renew_memory() {
  std::memset(memory_.data(), 0, layout().workspaces_at);
  describe_to(*reinterpret_cast<local_state*>(memory_.data()));
}

cpu_backend::cpu_backend(backend_owner& owner, participant_info info, u64 arena_bytes)
    : host_backend{owner, std::move(info), arena_bytes} {
  const os::core_list cores = os::cores_for_new_threads();
  try {
    for (u32 thread = 0; thread < this->info().processors; ++thread) {
      threads_.emplace_back("usher-cpu", [this, thread] { serve(thread); }, cores);
    }
  } catch (...) {
    cpu_backend::shut_down();
    throw;
  }
}

cpu_backend::~cpu_backend() { cpu_backend::shut_down(); }

backend* cpu_backend::of_this_thread() { return current_participant; }

void cpu_backend::run_on_all(std::function<void(u32)> body) {
  const std::shared_lock attached = keep_attached();
  const std::shared_lock launching{launch_gate};
  const std::lock_guard lock{mutex_};
  jobs_.push_back(std::move(body));
  note_started();
  changed_.notify_all();
}

std::shared_ptr<char> cpu_backend::allocate(u64 bytes) {
  std::shared_ptr<char> memory = backend::allocate(bytes);
  const std::lock_guard lock{mutex_};
  return arrays_.emplace_back(std::move(memory));
}

void cpu_backend::free_released() noexcept {
  const std::lock_guard lock{mutex_};
  free_released_if_idle();
}

void cpu_backend::free_released_if_idle() noexcept {
  if (jobs_.empty()) std::erase_if(arrays_, [](const auto& one) { return one.use_count() == 1; });
}

void cpu_backend::shut_down() noexcept {
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
    changed_.notify_all();
  }
  threads_.clear();
  const std::lock_guard lock{mutex_};
  arrays_.clear();  // those that are still in use have another holder
}

void cpu_backend::serve(u32 thread) noexcept {
  current_participant = this;
  std::unique_lock lock{mutex_};
  for (u64 next = 0;; ++next) {
    changed_.wait(lock, [&] { return jobs_done_ == next && (stopping_ || !jobs_.empty()); });
    if (jobs_.empty()) return;
    std::function<void(u32)>& body = jobs_.front();
    lock.unlock();
    run_guarded(body, thread);
    lock.lock();
    if (++threads_done_ != info().processors) continue;
    lock.unlock();
    body = nullptr;  // the destructors of what it captured may call this participant
    lock.lock();
    threads_done_ = 0;
    jobs_.pop_front();
    free_released_if_idle();
    ++jobs_done_;
    note_ended();
    changed_.notify_all();
  }
}

void cpu_backend::run_guarded(const std::function<void(u32)>& body, u32 thread) noexcept {
  const auto fail_with = [this](errc code, std::string_view detail, std::string object = {}) {
    fail_by_exception({code, detail, std::move(object), info().name});
  };
  try {
    if (has_failed()) return;
    const std::function<void(u32)> mine = body;
    mine(thread);
  } catch (const error& cause) {
    fail_with(status{cause.code()}.failed() ? cause.code() : errc::kernel_fault,
              status{cause.code()}.failed() ? cause.detail() : cause.what(), cause.object());
  } catch (const std::exception& cause) {
    fail_with(errc::kernel_fault, cause.what());
  } catch (...) {
    fail_with(errc::kernel_fault, "an exception that is not a std::exception");
  }
}

}  // namespace usher::detail
