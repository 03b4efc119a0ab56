// One thread's part in a phase of a mailbox. See mailbox_protocol.hpp.
#pragma once

#include <usher/detail/mailbox_receiver.hpp>

namespace usher::detail {

/// `produce` gets this, for its `send`.
template <class T, class Handle>
class mailbox_phase {
 public:
  /// Sends a message to a party, which may be this one. Any thread may call it, from any branch.
  /// It may run the handler on messages that have arrived, and it waits if the pipe is full.
  USHER_INLINE void send(unsigned party, const T& message) {
    require_index(m_.at.to, party, m_.shape.parties);
    ++sent_;
    const lanes group = lanes::active();
    const u32 peer = peer_of(party, m_.me);
    bool pending = party != m_.me;
    if (!any_of(group, uses_trays_)) {
      if (any_of(group, place_in_front(group, m_, pending, peer, message))) in_.report_front(group);
      uses_trays_ = any_of(group, pending);
    }
    send_in_trays(group, pending, peer, message);
    if (party == m_.me) in_.handle(message);
    group.sync();  // or the lanes drift apart, and each claims its places alone
  }

  mailbox_phase(const mailbox_phase&) = delete;
  mailbox_phase& operator=(const mailbox_phase&) = delete;
  ~mailbox_phase() = default;

  /// Runs a whole phase, and returns how many messages all parties sent.
  template <class Produce>
  USHER_INLINE static u64 run(const mailbox_port& m, u32 block_index, u32 blocks, Produce& produce,
                              Handle& handle) {
    USHER_BLOCK_SHARED mailbox_block shared;
    const port to = m.at.to;
    mailbox_state& state = m.state();
    require_own_kind(to);
    const bool is_ready = is_set_up(m.at);  // this load overlaps the next
    require_resident(to, blocks);
    if (block::rank() == 0) {
      if (!is_ready) {
        // After `recover` the state is new, and would take the pipes' old messages for new ones.
        require(to, read_mailbox_status(to, m.pinned));
        require(to, set_up(m.at, 0));
      }
      add(&state.started, 1U);
      shared.finished_warps = shared.news = 0;
      shared.began = now();
      shared.sent = 0;
    }
    if (block::rank() < warps_in_block()) shared.trays[block::rank()] = {};
    require_whole_block(to);

    // A phase that was left half way can never end, so the participant fails with it.
    unwinding_guard guard{[to] { record(to, {errc::peer_failed, to.handle, 0}); }};
    mailbox_phase out{m, shared, blocks, handle};
    produce(out);
    if (!on_gpu) require(to, check_health(to));
    out.finish(whole_warp::here(), shared, block_index, blocks);
    guard.dismiss();

    require_whole_block(to);
    const block_arrival mine =
        block::rank() == 0 ? check_in(state.meeting, blocks, shared.sent) : block_arrival{};
    // Every block has started, so the wait for the slowest has no limit.
    return check_out(to, state.meeting, mine, blocks, never / 2, [&] {
      add(&state.phases, 1U);
      store(&state.started, 0U);
      store(&state.produced, 0U);
      store(&state.awaited, u64{0});
      return arrive(to, reduction_kind(atomic_op::add, scalar::uint64), mine.sum);
    });
  }

 private:
  USHER_INLINE mailbox_phase(const mailbox_port& m, mailbox_block& shared, u32 blocks,
                             Handle& handle)
      : m_{m}, in_{m, shared, blocks, handle}, uses_trays_{m.front_size == 0} {}

  template <class Lanes>
  USHER_INLINE void send_in_trays(Lanes group, bool pending, u32 peer, const T& message) {
    if (!any_of(group, pending)) return;
    // A few lanes take far longer over a tray than a warp does, so they leave that to others for a
    // while. They must join in at last, or two parties that are both full would wait for ever.
    const bool is_small = on_gpu && size_of(group) < warp_width / 2;
    bool has_room = true;
    for (waiter wait;;) {
      bool shipped = false;
      if (has_room) {
        const auto write = [&](char* place) { new (place) padded<T>{message}; };
        shipped = ship_and_relay(group, m_, try_place(group, m_.pipes(), pending, peer, write));
      }
      const u32 blocked = group.ballot(pending);
      if (blocked == 0 && (!shipped || is_small || !in_.takes_turn(group))) return;
      if (blocked != 0)
        has_room = find_room(group, m_.pipes(), group.shuffle(peer, first_lane(blocked)));
      if (blocked != 0 && has_room) continue;
      const bool served = (!is_small || wait.rounds() >= 32) && in_.serve(group);
      if (blocked == 0) return;
      if (!served) in_.pause(group, wait, smaller(wait.rounds() + 1, 8U) * 250);
    }
  }

  /// The warp has sent its last message, and handles others' until there are none left.
  template <class Lanes>
  USHER_INLINE void finish(Lanes group, mailbox_block& shared, u32 block_index, u32 blocks) {
    require_whole_group(group, m_.at.to);
    mailbox_state& state = m_.state();
    const bool has_sent = any_of(group, sent_ != 0);
    const u32 mine = has_sent ? mailbox_block::sender + 1 : 1;
    const u32 finished = by_leader(group, [&] {
      block::fence();  // this, the next and its acquire carry the fronts to the fence in write_ends
      return block::fetch_add(&shared.finished_warps, mine) + mine;
    });
    const u32 warps = finished % mailbox_block::sender;
    bool is_last = false;
    if (warps == warps_in_block()) {
      is_last = blocks == by_leader(group, [&] {
                  if (finished != warps) fence_local();
                  return fetch_add_acquire(&state.produced, 1U) + 1;
                });
    }
    const u32 phase = is_last ? write_ends(group, m_) : load(&state.phases) + 1;
    if (has_sent) {
      const u64 sent = inclusive_scan(group, sent_, [](u64 a, u64 b) { return a + b; });
      if (leads(group)) block::add(&shared.sent, sent);
    }
    // Neighbouring slices go to different blocks, each of which has its own way to the bus. There
    // the first goes to a warp that finished half way, since the first and last have other duties.
    const u32 place = (warps + warps_in_block() / 2) % warps_in_block();
    const front_reader fronts{m_, place * blocks + block_index, warps_in_block() * blocks};
    in_.handle_the_rest(group, phase, fronts, {warps == 1, is_last, any_of(group, uses_trays_)});
  }

  const mailbox_port& m_;
  mailbox_receiver<T, Handle> in_;
  bool uses_trays_;  // it has been with a lane that found a front full
  u64 sent_ = 0;
};

}  // namespace usher::detail
