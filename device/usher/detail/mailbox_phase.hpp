// One thread's part in a phase of a mailbox. See mailbox_protocol.hpp.
#pragma once

#include <usher/detail/mailbox_protocol.hpp>
#include <usher/detail/pipe_send.hpp>
#include <usher/detail/shared_tray.hpp>
#include <usher/detail/unwinding.hpp>

namespace usher::detail {

USHER_OUTLINE errc post_to_mailbox(port to, mailbox_post what, u64 value) {
  return post(solo{}, to, pack(what), value);
}

/// What a party does about once a millisecond while it waits or works. It learns whether a peer has
/// failed or its own blocks cannot start, and shows the arbiter that it waits, for snapshots and
/// stalls.
USHER_OUTLINE reply check_mailbox(port to, mailbox_state& state, const char* pinned, u32 blocks,
                                  u64 deadline) {
  constexpr u64 interval = 1'000'000;
  const u64 due = load(&state.next_report);
  const u64 time = now();
  if (on_gpu && time > deadline && load(&state.started) != blocks) return {errc::not_resident};
  if (time < due || !compare_swap(&state.next_report, due, time + interval)) return {};
  const u64 status = wire_load(reinterpret_cast<const u64*>(pinned));
  if (is_stale(to)) return {errc::stale_ref};
  if (status != 0) return {unpack_failure(status).code, unpack_failure(status).culprit};
  return {post_to_mailbox(to, {mailbox_post::kind::waiting, 0, 0, 0}, load(&state.moved))};
}

/// What the warps of a block share during a phase.
struct mailbox_block {
  u32 phase;
  u32 finished_warps;
  u32 news;  // twice the number of trays that they have found, and one once there are no more
  u64 deadline;
  shared_tray trays[most_warps_in_block];
};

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
    send_to_others(group, party != m_.me, peer_of(party, m_.me), message);
    if (party == m_.me) handle_(message);
    group.sync();  // or the lanes drift apart, and each claims its places alone
  }

  mailbox_phase(const mailbox_phase&) = delete;
  mailbox_phase& operator=(const mailbox_phase&) = delete;
  ~mailbox_phase() = default;

  /// Runs a whole phase, and returns how many messages all parties sent.
  template <class Produce>
  USHER_INLINE static u64 run(const mailbox_port& m, u32 blocks, Produce& produce, Handle& handle) {
    USHER_BLOCK_SHARED mailbox_block shared;
    const port to = m.at.to;
    mailbox_state& state = m.state();
    require_resident(to, blocks);
    if (block::rank() == 0) {
      require(to, prepare(m.at));
      add(&state.started, 1U);
      shared.phase = load(&state.phases) + 1;
      shared.finished_warps = shared.news = 0;
      shared.deadline = now() + m.patience;
    }
    if (block::rank() < warps_in_block()) shared.trays[block::rank()] = {};
    require_whole_block(to);

    // A phase that was left half way can never end, so the participant fails with it.
    unwinding_guard guard{[to] { record(to, {errc::peer_failed, to.handle, 0}); }};
    mailbox_phase out{m, shared, blocks, handle};
    produce(out);
    if (!on_gpu) require(to, check_health(to));
    out.finish(whole_warp::here());
    guard.dismiss();

    require_whole_block(to);
    const block_arrival mine =
        block::rank() == 0 ? check_in(state.meeting, blocks) : block_arrival{};
    // Every block has started, so the wait for the slowest has no limit.
    return check_out(to, state.meeting, mine, blocks, never / 2, [&] {
      store(&state.phases, shared.phase);
      store(&state.started, 0U);
      store(&state.produced, 0U);
      store(&state.settled, 0U);
      return arrive(to, reduction_kind(atomic_op::add, scalar::uint64),
                    exchange(&state.sent, u64{0}));
    });
  }

 private:
  /// Unlike a `T`, this can always be made empty and assigned.
  struct alignas(padded<T>) message_bytes {
    u32 words[stride_of<T> / 4];
  };

  USHER_INLINE mailbox_phase(const mailbox_port& m, mailbox_block& shared, u32 blocks,
                             Handle& handle)
      : m_{m}, shared_{shared}, handle_{handle}, blocks_{blocks} {}

  template <class Lanes>
  USHER_INLINE void send_to_others(Lanes group, bool pending, u32 peer, const T& message) {
    if (!any_of(group, pending)) return;
    // A few lanes take far longer over a tray than a warp does, so they leave that to others for a
    // while. They must join in at last, or two parties that are both full would wait for ever.
    const bool is_small = on_gpu && size_of(group) < warp_width / 2;
    bool has_room = true;
    for (waiter wait;;) {
      bool shipped = false;
      if (has_room) {
        const auto write = [&](char* place) { new (place) padded<T>{message}; };
        shipped = ship(group, try_place(group, m_.pipes(), pending, peer, write));
      }
      const u32 blocked = group.ballot(pending);
      if (blocked == 0 && (!shipped || is_small || !takes_turn(group))) return;
      if (blocked != 0)
        has_room = find_room(group, m_.pipes(), group.shuffle(peer, first_lane(blocked)));
      if (blocked != 0 && has_room) continue;
      const bool served = (!is_small || wait.rounds() >= 32) && serve(group);
      if (blocked == 0) return;
      if (!served) pause(group, wait, smaller(wait.rounds() + 1, 8U) * 250);
    }
  }

  /// Who ships a tray handles one, unless a warp of the block has nothing else to do, or it is the
  /// first time: a short phase should end soon.
  template <class Lanes>
  USHER_INLINE bool takes_turn(Lanes group) {
    // Lanes that have been in different groups have had different numbers of turns.
    return !any_of(group, turns_++ == 0 || block::load(&shared_.finished_warps) != 0);
  }

  /// Returns whether any lane had a tray.
  template <class Lanes>
  USHER_INLINE bool ship(Lanes group, full_tray tray) const {
    if (!any_of(group, tray.count != 0)) return false;
    const pipe_port p = m_.pipes();
    ship_trays(group, p, tray, 0);
    if (tray.count != 0) add(&m_.state().moved, u64{1});
    relay(group, tray.count != 0,
          {mailbox_post::kind::ready, m_.me, party_of(tray.peer, m_.me),
           p.shape.tray_of(tray.position)},
          ready_flag(p, tray, 0));
    return true;
  }

  /// Passes a flag that this lane has written to the arbiter, for a party on another machine.
  template <class Lanes>
  USHER_INLINE void relay(Lanes group, bool wrote, mailbox_post what, u64 flag) const {
    if (m_.spans_machines == 0) return;
    const errc cause = wrote ? post_to_mailbox(m_.at.to, what, flag) : errc::ok;
    if (const u32 failed = group.ballot(cause != errc::ok); failed != 0)
      stop(m_.at.to, static_cast<errc>(group.shuffle(static_cast<u32>(cause), first_lane(failed))));
  }

  template <class Lanes>
  USHER_INLINE claimed_tray claim(Lanes group, u32 tries) {
    if (m_.shape.others() == 0) return {};
    const u32 turn = warp_identity() + turns_++;
    const claimed_tray tray =
        claim_tray(group, m_.pipes(), turn, tries, {&m_.state().settled, shared_.phase});
    if (on_gpu && tray.head.bits != 0 && leads(group)) block::fetch_add(&shared_.news, 2);
    return tray;
  }

  /// Handles one whole tray, if there is one.
  template <class Lanes>
  USHER_INLINE bool serve(Lanes group) {
    const claimed_tray tray = claim(group, 1);
    if (tray.head.bits == 0) return false;
    handle_slice(group, {tray, 0, tray.count(m_.pipes()), 0});
    give_back(group, tray);
    return true;
  }

  template <class Lanes>
  USHER_INLINE void handle_slice(Lanes group, const tray_slice& slice) {
    const auto* messages = reinterpret_cast<const message_bytes*>(slice.tray.messages(m_.pipes()));
    // Whoever catches the handler's exception, the rest of the tray is lost.
    unwinding_guard guard{[this] { record(m_.at.to, {errc::peer_failed, m_.at.to.handle, 0}); }};
    handle_all(group, messages + slice.first, slice.count);
    guard.dismiss();
    require_whole_group(group, m_.at.to);
    group.sync();
    if (leads(group)) fence_local();  // a handler need not have waited for its message to load
  }

  template <class Lanes>
  USHER_INLINE void give_back(Lanes group, claimed_tray tray) const {
    const pipe_port p = m_.pipes();
    free_tray(group, p, tray);
    if (leads(group)) add(&m_.state().moved, u64{1});
    // The arbiter sees no tray, and must not take a long exchange of them for a stall.
    if (!on_gpu || (tray.position >> p.shape.tray_bits) % 256 == 255) check(group);
    relay(group, leads(group),
          {mailbox_post::kind::freed, party_of(tray.peer, m_.me), m_.me,
           p.shape.tray_of(tray.position)},
          p.shape.lap_end(tray.position));
  }

  USHER_INLINE static message_bytes load_bytes(const message_bytes* from) {
    return on_gpu ? *from : bit_cast<message_bytes>(*from);
  }

  /// Each lane loads several messages before it handles the first, which hides the bus. It moves
  /// them down through registers, so that the handler is compiled once and not for each.
  template <class Lanes>
  USHER_INLINE void handle_all(Lanes group, const message_bytes* messages, u32 count) {
    constexpr u32 depth = on_gpu ? larger(smaller(96 / stride_of<T>, 8U), 1U) : 1;
    const u32 step = size_of(group);
    const u32 rank = rank_in(group);
    for (u32 first = 0; first < count;) {
      message_bytes held[depth] = {};
      USHER_UNROLL
      for (u32 k = 0; k < depth; ++k) {
        const u32 i = first + k * step + rank;
        if (i < count) held[k] = load_bytes(messages + i);
      }
      USHER_NO_UNROLL
      for (u32 k = 0; k < depth && first < count; ++k, first += step) {
        if (first + rank < count) {
          const auto message = __builtin_bit_cast(padded<T>, held[0]);
          handle_(message.task);
        }
        group.sync();
        USHER_UNROLL
        for (u32 later = 1; later < depth; ++later) held[later - 1] = held[later];
      }
    }
  }

  template <class Lanes>
  USHER_INLINE void pause(Lanes group, waiter& wait, u32 nanoseconds) const {
    require(m_.at.to, wait.pause(group, m_.at.to, nanoseconds));
    if (wait.rounds() % 64 == 0 || (!on_gpu && wait.rounds() >= 1024)) check(group);
  }

  template <class Lanes>
  USHER_INLINE void check(Lanes group) const {
    require(m_.at.to, by_leader(group, [&] {
              return check_mailbox(m_.at.to, m_.state(), m_.pinned, blocks_, shared_.deadline);
            }));
  }

  /// The warp has sent its last message, and handles others' until there are none left.
  template <class Lanes>
  USHER_INLINE void finish(Lanes group) {
    require_whole_group(group, m_.at.to);
    mailbox_state& state = m_.state();
    if (any_of(group, sent_ != 0)) {
      const u64 sent = inclusive_scan(group, sent_, [](u64 a, u64 b) { return a + b; });
      if (leads(group)) add(&state.sent, sent);
    }
    // No fence: the last warp needs only the others' claims, and each has had the answers to its
    // own.
    const u32 earlier =
        by_leader(group, [&] { return block::fetch_add(&shared_.finished_warps, 1); });
    if (earlier == (block::size() - 1) / warp_width &&
        by_leader(group, [&] { return fetch_add(&state.produced, 1U); }) + 1 == blocks_) {
      end_pipes(group);
    }

    handle_the_rest(group, earlier == 0);
  }

  /// The block's first warp to finish `scouts`: it looks for trays all the time. The others look
  /// only when one has been found, which keeps thousands of idle warps off the words that the busy
  /// ones need. No warp leaves before all slices of its own tray are taken.
  template <class Lanes>
  USHER_INLINE void handle_the_rest(Lanes group, bool scouts) {
    const shared_trays trays = trays_of_block(shared_.trays, m_.shape);
    const auto find_tray = [&] { return claim(group, scouts && on_gpu ? 4 : 1); };
    u32 heard = 0;
    for (waiter wait;;) {
      const u32 news = from_leader(group, block::load(&shared_.news));
      if (const tray_slice slice = trays.take(group, m_.pipes()); slice.count != 0) {
        handle_slice(group, slice);
        if (trays.finish(group, slice)) give_back(group, slice.tray);
        wait = {};
        continue;
      }
      if (news % 2 != 0) return;
      if (scouts || news != heard) {
        heard = news;
        if (from_leader(group, load(&m_.state().settled)) != m_.shape.parties) {
          if (trays.has_room(group) && trays.offer(group, m_.pipes(), find_tray)) continue;
        } else if (scouts && !trays.expect_more(group)) {
          if (leads(group)) block::fetch_add(&shared_.news, 1);
          group.sync();
          continue;
        }
      }
      pause(group, wait, 100);
    }
  }

  /// Ships the part-filled trays, and tells each peer where this phase ends.
  template <class Lanes>
  USHER_INLINE void end_pipes(Lanes group) const {
    const pipe_port p = m_.pipes();
    for (u32 first = 0; first < p.shape.others(); first += size_of(group)) {
      const u32 peer = first + rank_in(group);
      const bool has_peer = peer < p.shape.others();
      u32 end = 0;
      const full_tray tray = has_peer ? close_tray(p, peer, end) : full_tray{};
      const u64 flag = u64{shared_.phase} << 32 | end;
      ship(group, tray);
      // After the tray's fence, which would wait for it.
      if (has_peer) wire_store(p.pipe_to(peer).end(), flag);
      relay(group, has_peer, {mailbox_post::kind::end, m_.me, party_of(peer, m_.me), 0}, flag);
    }
    if (leads(group)) add(&m_.state().settled, 1U);
  }

  const mailbox_port& m_;
  mailbox_block& shared_;
  Handle& handle_;
  u32 blocks_;
  u32 turns_ = 0;
  u64 sent_ = 0;
};

}  // namespace usher::detail
