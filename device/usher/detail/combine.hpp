// Operations on one atomic: the lanes of a warp combine first, then their leader joins a funnel.
#pragma once

#include <usher/detail/cache.hpp>
#include <usher/detail/funnel.hpp>
#include <usher/detail/setup.hpp>

namespace usher::detail {

// An atomic's local state has the entry of `load_cached`, and then an array of funnels:
//   0 to 5  one for each operation from `add` to `bit_xor`, used by funnel_update
//   6 on    pairs for small adds and loads, one relaxed and one ordered, used by funnel_add.
//           Multiprocessors are spread over the pairs, so that no one join word is a bottleneck.
inline constexpr u32 first_add_funnel = 6;
inline constexpr u32 funnels_at = sizeof(funnel) / 2;
static_assert(sizeof(cache_entry) <= funnels_at);

USHER_INLINE constexpr u32 atomic_state_bytes(u32 funnels) {
  return funnels_at + (first_add_funnel + 2 * funnels) * static_cast<u32>(sizeof(funnel));
}

USHER_INLINE funnel& funnel_at(const binding& at, u32 index) {
  return reinterpret_cast<funnel*>(at.state + funnels_at)[index];
}

USHER_INLINE funnel& nearest_add_funnel(const binding& at, bool ordered) {
  const u32 pair = processor_identity() / 2 % at.to.funnels;
  return funnel_at(at, first_add_funnel + 2 * pair + (ordered ? 1 : 0));
}

/// Makes one call on behalf of a group of lanes, by the cheapest way that suits it: a trip of its
/// own, funnel_add or funnel_update.
template <class T>
USHER_INLINE reply update_once(const binding& at, atomic_op code, u64 operand, memory_order order) {
  // Host threads share no batch, since a batch can only fail with its whole participant.
  if (at.to.host != 0 || code == atomic_op::exchange) return call(at.to, code, {0, operand}, order);
  const bool ordered = order != memory_order::relaxed;
  funnel& for_adds = nearest_add_funnel(at, ordered);
  const u64 amount = amount_of<T>(operand);
  const bool is_small = stl::is_integral_v<T> && amount + amount_bias < 2 * amount_bias;
  if (code == atomic_op::load || (code == atomic_op::add && is_small)) {
    reply answer = funnel_add(
        at.to, for_adds, stl::is_integral_v<T> ? atomic_op::add : atomic_op::load, amount, ordered);
    answer.value &= all_bits<T>;
    return answer;
  }
  const u32 which = static_cast<u32>(code) - static_cast<u32>(atomic_op::add);
  return funnel_update<T>(at.to, funnel_at(at, which), code, operand, ordered);
}

/// The leader's call, with its reply given to every lane.
template <class T, class Lanes>
USHER_INLINE reply update_by_leader(Lanes group, const binding& at, atomic_op code, u64 operand,
                                    memory_order order) {
  // A lone caller skips the collective steps. With no contention a batch would gain it nothing
  // either, and be most of what the call costs beyond its trip.
  const bool shared = !is_alone(group);
  if (!shared && at.to.host == 0) {
    const reply answer = try_lone_call(at.to, code, operand, order);
    if (answer.code != errc::busy) return answer;
  }
  const bool orders_lanes = shared && order != memory_order::relaxed;
  reply answer;
  if (orders_lanes) group.sync();  // the leader's fences then cover the lanes' earlier writes
  if (leads(group)) {
    answer.code = prepare(at);
    if (answer.code == errc::ok) answer = update_once<T>(at, code, operand, order);
  }
  if (orders_lanes) group.sync();  // and their later reads
  if (is_full_warp(group)) return from_leader(whole_warp::full(), answer);
  return shared ? from_leader(group, answer) : answer;
}

/// Applies each lane's operation and returns the value just before it. Lanes that share an object
/// take effect together, in lane order.
template <class T, class Lanes>
USHER_INLINE reply update(Lanes group, const binding& at, atomic_op code, u64 operand,
                          memory_order order) {
  // `through` folds the operands up to and including this lane's, and `before` those of the lanes
  // before it. A load joins a batch as an add of zero.
  u64 through = code == atomic_op::load ? 0 : operand;
  u64 before = 0;
  if (!is_alone(group)) {
    // Only lanes that ask the same of the same object combine. The state's address names both the
    // participant and the object, and is aligned, so the order and the code fit in its low bits.
    group = alike(group, reinterpret_cast<u64>(at.state) | static_cast<u32>(order) |
                             static_cast<u32>(code) << 3);
    if (stl::is_integral_v<T> && code == atomic_op::add &&
        alike(group, operand).mask == group.mask) {
      before = operand * rank_in(group);
      through = (before + operand) & all_bits<T>;
    } else if (code != atomic_op::load) {
      through =
          inclusive_scan(group, operand, [code](u64 a, u64 b) { return apply<T>(code, a, b); });
      before = group.shuffle(through, previous_lane(group));
    }
  }
  reply answer = update_by_leader<T>(group, at, code, through, order);
  if (members_before(group) != 0) answer.value = apply<T>(code, answer.value, before);
  return answer;
}

}  // namespace usher::detail
