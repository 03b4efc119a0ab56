// A tally that no other process can open stays in its shares, and each read folds them. In any
// other, `wait` hands the shares in to the arbiter's total and zeroes them, and reads come from
// there. The share of a participant that is detached goes to that total too.
#include <usher/tally.hpp>

#include <algorithm>

#include "owners/tally_shares.hpp"
#include "runtime/open_object.hpp"
#include "services/scalar.hpp"
#include "services/tally_service.hpp"

namespace usher::detail {
class tally_owner::state final : public wait_listener {
 public:
  state(arbiter& owner, const object_name& name, const object_spec& spec)
      : entry{owner, name, spec}, shares_{owner, entry.owner(), spec} {}

  [[nodiscard]] bool is_shared() const { return entry.live().lasts(); }

  share share_of(const participant& who) {
    const port to = entry.bind(who).to;
    return {to, shares_.data_of(who), shares_.shape()};
  }

  void read(u64 first, u64 count, void* into) {
    if (first > entry.spec().size || count > entry.spec().size - first) {
      entry.fail(errc::out_of_range, std::to_string(count) + " elements from " +
                                         std::to_string(first) + " do not fit into " +
                                         std::to_string(entry.spec().size));
    }
    const held_users held = settled_users();
    const bool has_total = is_shared() || has_handed_in_;
    const std::size_t bytes = has_total ? count * entry.spec().element_bytes : 0;
    entry.read({atomic_op::load, first}, {static_cast<std::byte*>(into), bytes});
    if (!is_shared()) shares_.fold(held.users, first, count, into, has_total);
  }

  void clear() {
    const held_users held = settled_users();
    const std::lock_guard lock{mutex_};
    if (!is_shared()) {
      for (const participant& who : held.users) shares_.zero(who);
    }
    entry.write({atomic_op::fill}, {});
    has_handed_in_ = false;
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): `entry` throws only once it has been moved from
  bool after_wait(const backend_list& waited) noexcept override {
    if (!is_shared()) return true;
    if (entry.owner().host()->has_failed() || entry.owner().shared().abort_code() != errc::ok)
      return true;
    const held_users held = hold_healthy(shares_.users());
    const std::lock_guard lock{mutex_};
    bool all_idle = true;
    for (const participant& who : held.users) {
      const std::shared_ptr<backend>& its_backend = access::backend_of(who);
      if (std::ranges::find(waited, its_backend) == waited.end()) continue;
      try {
        all_idle &= hand_in_if_idle(who);
      } catch (const error& cause) {
        its_backend->fail({cause.code(), entry.host().to.handle, 0}, cause);
      } catch (const std::bad_alloc&) {
        its_backend->fail({errc::out_of_memory, entry.host().to.handle, 0});
      }
    }
    return all_idle;
  }

  void before_detach(const backend& leaving) override {
    const std::lock_guard lock{mutex_};
    for (const participant& who : shares_.users()) {
      if (access::backend_of(who).get() != &leaving || leaving.has_failed()) continue;
      if (hand_in_if_idle(who)) has_handed_in_ = true;
    }
  }

  void before_revival(const backend& returning) override {
    const std::lock_guard lock{mutex_};
    for (const participant& who : shares_.users()) {
      if (access::backend_of(who).get() == &returning) shares_.zero(who);
    }
  }

  const object entry;

 private:
  struct held_users {
    std::vector<participant> users;
    std::vector<std::shared_lock<gate>> attached;
    std::optional<std::vector<std::unique_lock<gate>>> no_launches;
  };

  static backend_list backends_of(const std::vector<participant>& all) {
    backend_list backends(all.size());
    std::ranges::transform(all, backends.begin(),
                           [](const auto& who) { return access::backend_of(who); });
    return backends;
  }

  /// Those that are attached and have not failed. None is detached while the result lives, so each
  /// share is either in its participant or in the total.
  static held_users hold_healthy(const std::vector<participant>& all) {
    held_users held;
    for (const participant& who : all) {
      backend& its_backend = *access::backend_of(who);
      std::shared_lock attached{its_backend.detach_gate};
      if (its_backend.is_detached() || its_backend.has_failed()) continue;
      held.users.push_back(who);
      held.attached.push_back(std::move(attached));
    }
    return held;
  }

  /// Waits for this process's participants that have a share. Elements and their bytes agree only
  /// between launches, so a share with bytes is kept from those too.
  held_users settled_users() const {
    entry.owner().require_open();
    for (;;) {
      const std::vector<participant> users = shares_.users();
      entry.owner().wait(backends_of(users));
      held_users held = hold_healthy(users);
      if (is_shared() || !shares_.shape().has_bytes) return held;
      held.no_launches = hold_while_idle(backends_of(held.users));
      if (held.no_launches) return held;
    }
  }

  [[nodiscard]] bool hand_in_if_idle(const participant& who) const {
    backend& its_backend = *access::backend_of(who);
    const auto no_launches = hold_while_idle({access::backend_of(who)});
    if (!no_launches) return false;
    const u64 launches = its_backend.started();
    if (its_backend.ended() != launches) return false;
    const atomic_op code = entry.spec().fold;
    bool was_used = false;
    with_scalar(entry.spec().type, [&]<class T>(T) {
      const auto is_used = [code](T value) { return to_bits(value) != identity_of<T>(code); };
      constexpr u64 piece_size = read_buffers::bytes_each / sizeof(T);
      std::vector<T> piece;
      for (u64 first = 0; first < entry.spec().size; first += piece_size) {
        piece.resize(std::min(entry.spec().size - first, piece_size));
        shares_.fold({who}, first, piece.size(), piece.data(), false);
        if (std::ranges::none_of(piece, is_used)) continue;
        was_used = true;
        entry.write({code, first}, std::as_bytes(std::span{piece}));
      }
    });
    if (!was_used) return true;
    shares_.zero(who);
    if (its_backend.started() != launches)
      entry.fail(errc::mismatch, "a thread launched and watched while another waited");
    return true;
  }

  tally_shares shares_;
  std::mutex mutex_;  // a share is handed in once
  std::atomic<bool> has_handed_in_ = false;
};

tally_owner::tally_owner(arbiter& owner, const object_name& name, const object_spec& spec)
    : state_{std::make_shared<state>(owner, name, spec)} {
  state_->entry.owner().add_wait_listener(state_);
  if (!state_->is_shared()) return;
  // Work that is still running when the owner goes has its share handed in by a later `wait`.
  state_ = {state_.get(), [kept = state_](state* /*same*/) {
              runtime& process = kept->entry.owner();
              if (!process.is_inherited() && !kept->after_wait(process.participants()))
                process.adopt_wait_listener(kept);
            }};
}

tally_owner::state& tally_owner::live() const {
  if (!state_) throw error{errc::invalid_argument, "the object was moved from"};
  return *state_;
}

const object_spec& tally_owner::spec() const { return live().entry.spec(); }
tally_owner::share tally_owner::share_of(const participant& who) const {
  return live().share_of(who);
}
void tally_owner::read(u64 first, u64 count, void* into) const { live().read(first, count, into); }
void tally_owner::clear() const { live().clear(); }

}  // namespace usher::detail
