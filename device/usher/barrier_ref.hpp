// The kernel's view of a barrier.
#pragma once

#include <usher/detail/arrival.hpp>
#include <usher/reduction.hpp>
#include <usher/team.hpp>

namespace usher {

/// One participant's handle on a `barrier`. What a party wrote to buffers before it arrived is
/// visible to every party afterwards.
class barrier_ref {
 public:
  /// Refers to nothing, until a ref is assigned to it.
  barrier_ref() = default;

  /// The calling thread arrives as one party, and waits for the others.
  USHER_INLINE void arrive_and_wait() const {
    detail::require_own_kind(at_.to);
    detail::require(at_.to, detail::arrive(at_.to, 0, 0));
  }

  /// Every thread of the team calls this, and together they are one party. The team's blocks must
  /// all be resident, and a participant brings one team at a time to a barrier.
  USHER_INLINE void arrive_and_wait(const team& all) const {
    detail::arrive_as_team<detail::u64>(at_, all.block_, all.blocks_, patience_,
                                        detail::atomic_op::load, 0);
  }

  /// Arrives with a value, and returns the reduction of every party's. The result does not depend
  /// on the order of arrival. All parties pass the same type and `how`.
  template <class T>
  USHER_INLINE T arrive_and_reduce(T value, reduction how) const {
    detail::require_own_kind(at_.to);
    const detail::u32 kind = detail::reduction_kind(detail::code_for<T>(how), detail::scalar_of<T>);
    return detail::from_bits<T>(
        detail::require(at_.to, detail::arrive(at_.to, kind, detail::to_bits(value))));
  }

  /// The same for a team: each thread brings a value. The order of folding is fixed by the shape
  /// of the launch.
  template <class T>
  USHER_INLINE T arrive_and_reduce(const team& all, T value, reduction how) const {
    return detail::from_bits<T>(detail::arrive_as_team<T>(
        at_, all.block_, all.blocks_, patience_, detail::code_for<T>(how), detail::to_bits(value)));
  }

 private:
  friend struct detail::access;
  template <class T>
  friend class exchange_ref;
  template <class T>
  friend class work_queue_ref;
  friend class work_range_ref;
  USHER_INLINE barrier_ref(const detail::binding& at, detail::u64 patience, detail::u64 identity)
      : at_{at}, patience_{patience}, identity_{identity} {}

  /// The calling thread arrives, and once all parties have, asks `work` for its next round. Either
  /// object's error stops the thread.
  [[nodiscard]] USHER_INLINE detail::reply arrive_and_vote(detail::port work,
                                                           detail::op code) const {
    using namespace detail;
    require_own_kind(at_.to);
    require_own_kind(work);
    const bool shares_channel = at_.to.wire == work.wire;
    if (!shares_channel) require(work, flush_posts(work));  // an arrival follows only its own
    reply answer = arrive(at_.to, 0, identity_, {shares_channel ? work.handle : no_object, code});
    if ((answer.extra & from_sequel) == 0) {
      require(at_.to, answer);
      answer = call(work, code, {0, identity_}, memory_order::acquire);
    }
    answer.extra &= ~from_sequel;
    require(work, answer);
    return answer;
  }

  /// Once the whole team has come, one thread calls `arrive` for it, and all get that value.
  template <class Arrive>
  USHER_INLINE detail::u64 gather(const team& all, Arrive arrive) const {
    using namespace detail;
    require_resident(at_.to, all.blocks_);
    require_whole_block(at_.to);
    auto& state = *reinterpret_cast<team_meeting*>(at_.state);
    block_arrival mine;
    if (block::rank() == 0) {
      require(at_.to, prepare(at_));
      mine = check_in(state, all.blocks_);
    }
    return check_out(at_.to, state, mine, all.blocks_, patience_,
                     [&] { return reply{errc::ok, 0, arrive()}; });
  }

  detail::binding at_{};
  detail::u64 patience_ = 0;
  detail::u64 identity_ = 0;  // for `round_vote`
};

}  // namespace usher
