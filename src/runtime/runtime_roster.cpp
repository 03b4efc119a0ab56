// Detaching participants, and going on after a failure.
#include <algorithm>

#include "backends/kernel_registry.hpp"
#include "runtime/runtime.hpp"
#include "support/backoff.hpp"

namespace usher::detail {

bool runtime::has_loaded_kernels() const {
  const u64 newest = newest_kernel();
  if (all_loaded_through_ == newest) return true;
  const std::lock_guard lock{mutex_};
  for (const auto& one : participants_) {
    if (one->is_gpu() && as_gpu(*one).lacks_kernels()) return false;
  }
  all_loaded_through_ = newest;
  return true;
}

backend_list runtime::on_card(int device) const {
  backend_list all = participants();
  std::erase_if(all, [device](const auto& one) { return one->info().device != device; });
  return all;
}

void runtime::if_card_is_idle(const backend& who, const std::function<void()>& free) const {
  const backend_list card = who.is_gpu() ? on_card(who.info().device) : backend_list{};
  if (const auto no_launches = hold_while_idle(card)) free();
}

std::vector<port> runtime::known_ports() const {
  const std::lock_guard lock{mutex_};
  std::vector<port> all = former_ports_;
  for (const auto& one : participants_) all.push_back(one->port_to(no_object));
  return all;
}

void runtime::detach(const std::shared_ptr<backend>& who) {
  if (&who->owner() != this)
    throw error{errc::wrong_participant, "it belongs to another arbiter", {}, who->info().name};
  if (who->is_detached()) return;
  if (cpu_backend::of_this_thread() == who.get())
    throw error{
        errc::unsupported, "a task cannot detach its own participant", {}, who->info().name};
  wait({who});
  const std::lock_guard attaching{attach_mutex_};
  if (!who->is_detached()) remove_participant(who);
  free_detached();
}

void runtime::recover() {
  require_running();
  if (const backend* mine = cpu_backend::of_this_thread();
      mine != nullptr && &mine->owner() == this)
    throw error{errc::unsupported, "a task cannot recover its own arbiter", {}, mine->info().name};
  const std::lock_guard attaching{attach_mutex_};
  // A fault ruins the context of every partition of its card, but only watched work shows that.
  for (const auto& one : participants()) {
    try {
      if (!one->is_gpu() || one->has_failed()) continue;
      one->expose();  // so that an event tells, as the query of an idle stream might not
      one->watch(one->stream());
    } catch (const error& refusal) {
      one->fail({refusal.code(), no_object, 0}, refusal);
    }
  }
  stop_running_work();
  control({.what = command::sync});
  for (const auto& one : participants()) check_for_abandoned_lock(*one);
  call_wait_listeners(participants());
  for (const auto& one : participants()) {
    const std::optional<error> cause = one->trouble();
    if (!cause) continue;
    try {
      if (is_consequence(cause->code())) revive(*one);
    } catch (const error& refusal) {
      one->fail({refusal.code(), no_object, 0}, refusal);
    }
    if (one->has_failed()) remove_participant(one);
  }
  free_detached();
  require_running();
}

void runtime::stop_running_work() {
  const u64 start = now();
  for (backoff pace = patient_backoff();; pace.rest(now())) {
    backend_list busy = participants();
    std::erase_if(busy, [](const auto& one) { return one->turns_out_idle(); });
    if (busy.empty()) return;
    const u64 waited = now() - start;
    if (waited < grace) continue;
    for (const auto& one : busy) one->fail({errc::peer_failed, no_object, 0});
    if (waited >= grace + stop_limit)
      throw error{errc::not_finished, "its work does not stop", {}, busy.front()->info().name};
  }
}

void runtime::revive(backend& who) {
  for (const auto& listener : live_listeners()) listener->before_revival(who);
  const std::lock_guard steady{roster_mutex_};
  const u32 index = who.info().index;
  control({.what = command::stopped, .participant = index, .number = who.failure_word()});
  control({.what = command::revive, .participant = index});
  who.revive();
}

void runtime::remove_participant(const std::shared_ptr<backend>& who) {
  const std::lock_guard unused{who->detach_gate};
  if (!who->is_idle()) throw error{errc::not_finished, "it is still at work", {}, who->info().name};
  for (const auto& listener : live_listeners()) listener->before_detach(*who);
  const std::lock_guard steady{roster_mutex_};
  const u64 cause = who->failure_word();
  // First, or a thread that waits for it would take the refusal of its channel for a failure.
  who->mark_detached();
  std::unique_lock lock{mutex_};
  std::erase(participants_, who);
  detached_.push_back(who);
  if (former_ports_.size() == max_participants) former_ports_.erase(former_ports_.begin());
  former_ports_.push_back(who->port_to(no_object));
  lock.unlock();
  control({.what = cause == 0 ? command::report : command::stopped,
           .participant = who->info().index,
           .number = cause});
}

/// Freeing device memory waits for the card's kernels, and so shows that no unwatched one is left
/// to write to the channel.
void runtime::free_detached() {
  std::unique_lock lock{mutex_};
  const backend_list waiting = detached_;
  lock.unlock();
  for (const auto& one : waiting) {
    if_card_is_idle(*one, [&] {
      lock.lock();
      const bool is_mine = std::erase(detached_, one) != 0;
      lock.unlock();
      if (!is_mine) return;
      one->shut_down();
      try_control({.what = command::detach, .participant = one->info().index});
    });
  }
}

}  // namespace usher::detail
