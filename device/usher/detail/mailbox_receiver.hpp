// How a mailbox's warps find the messages that have arrived, and run the handler on them. See
// mailbox_protocol.hpp.
#pragma once

#include <usher/detail/mailbox_ends.hpp>
#include <usher/detail/mailbox_front.hpp>
#include <usher/detail/shared_tray.hpp>
#include <usher/detail/unwinding.hpp>

namespace usher::detail {

/// What the warps of a block share during a phase.
struct mailbox_block {
  static constexpr u32 sender = 1U << 16;

  u32 finished_warps;  // and a `sender` for each of them that has sent anything
  u32 news;  // twice the number of trays that they have found, and one once there are no more
  u64 began;
  u64 sent;  // messages, by the finished warps
  shared_tray trays[most_warps_in_block];
};

/// What a warp does for the others, once it has sent its last message.
struct warp_duties {
  /// The block's first warp to finish looks for trays all the time. The others look only when one
  /// has been found, which keeps thousands of idle warps off the words that the busy ones need.
  bool scouts;
  bool watches;        // the team's last warp to finish reads the other parties' ends
  bool expects_trays;  // the phase seems too long for the fronts
};

template <class T, class Handle>
class mailbox_receiver {
 public:
  USHER_INLINE mailbox_receiver(const mailbox_port& m, mailbox_block& shared, u32 blocks,
                                Handle& handle)
      : m_{m}, shared_{shared}, handle_{handle}, blocks_{blocks} {}

  USHER_INLINE void handle(const T& message) const { handle_(message); }

  /// Who ships a tray handles one, unless a warp of the block has nothing else to do, or it is the
  /// first time: a short phase should end soon.
  template <class Lanes>
  USHER_INLINE bool takes_turn(Lanes group) {
    // Lanes that have been in different groups have had different numbers of turns.
    return !any_of(group, turns_++ == 0 || block::load(&shared_.finished_warps) != 0);
  }

  /// Handles one whole tray, if there is one.
  template <class Lanes>
  USHER_INLINE bool serve(Lanes group) {
    const claimed_tray tray = claim(group, 0);
    if (tray.head.bits == 0) return false;
    if (on_gpu) tell_block(group, 2);
    handle_run(group, {tray.messages(m_.pipes()), tray.count(m_.pipes())});
    end_reads(group);
    give_back(group, tray);
    return true;
  }

  /// Follows a tray's worth of work on a front, so that a long phase is not taken for a stall.
  template <class Lanes>
  USHER_INLINE void report_front(Lanes group) const {
    if (all_of(group, now() < shared_.began + report_interval)) return;
    if (leads(group)) add(&m_.state().moved, u64{1});
    check(group);
  }

  /// For a warp that has sent its last message: handles others' until there are none left. No warp
  /// leaves before all slices of its own tray are taken.
  template <class Lanes>
  USHER_INLINE void handle_the_rest(Lanes group, u32 phase, front_reader fronts,
                                    warp_duties duties) {
    const shared_trays trays = trays_of_block(shared_.trays, m_.shape);
    u32 heard = 0;
    for (waiter wait;;) {
      // A watcher gives all its time to that, unless it is the only warp of its block.
      if (duties.watches) {
        duties.watches = !read_ends(group, m_, phase, duties.scouts ? 1 : 8);
        if (duties.watches && !duties.scouts) {
          pause(group, wait, 0);
          continue;
        }
      }
      const u32 news = from_leader(group, block::load(&shared_.news));
      if (handle_next(group, trays, fronts, phase, duties)) {
        wait = {};
        continue;
      }
      if (news % 2 != 0 && fronts.is_done()) return;
      if (news % 2 == 0 && (duties.scouts || news != heard)) {
        heard = news;
        // Reads over the bus slow every fence down, so nobody polls early in a short phase.
        duties.expects_trays = duties.expects_trays || !on_gpu || news != 0 || wait.rounds() >= 16;
        if (look_for_tray(group, trays, phase, duties)) continue;
      }
      if (duties.scouts || !fronts.is_done() || !await_news(group, news)) pause(group, wait, 100);
    }
  }

  template <class Lanes>
  USHER_INLINE void pause(Lanes group, waiter& wait, u32 nanoseconds) const {
    require(m_.at.to, wait.pause(group, m_.at.to, nanoseconds));
    if (wait.rounds() % 64 == 0 || (!on_gpu && wait.rounds() >= 1024)) check(group);
  }

 private:
  /// Unlike a `T`, this can always be made empty and assigned.
  struct alignas(padded<T>) message_bytes {
    u32 words[stride_of<T> / 4];
  };

  /// Handles a slice of a tray or of a front, if the warp can have one.
  template <class Lanes>
  USHER_INLINE bool handle_next(Lanes group, const shared_trays& trays, front_reader& fronts,
                                u32 phase, warp_duties duties) {
    // Warps that still send need the cache, and a scout must not wait long for a front.
    const auto acquires = [&] { return others_send(group) ? 0U : duties.scouts ? 1U : 8U; };
    const tray_slice slice = trays.take(group, m_.pipes());
    const message_run run =
        slice.count != 0 ? slice.run(m_.pipes()) : fronts.take(group, m_, phase, acquires());
    if (run.count == 0) return false;
    handle_run(group, run);
    if (slice.count == 0) {
      report_front(group);
      return true;
    }
    end_reads(group);
    if (trays.finish(group, slice)) give_back(group, slice.tray);
    return true;
  }

  /// Returns whether that gave the block news: of a tray, or that there will be no more.
  template <class Lanes>
  USHER_INLINE bool look_for_tray(Lanes group, const shared_trays& trays, u32 phase,
                                  warp_duties duties) {
    const u64 awaited = from_leader(group, load(&m_.state().awaited));
    const bool is_over = awaited == all_ends_read;
    const bool has_news =
        is_over ? duties.scouts && !trays.expect_more(group)
                : (duties.expects_trays || awaited != 0) && trays.has_room(group) &&
                      trays.offer(group, m_.pipes(), [&] { return claim(group, phase); });
    if (has_news) tell_block(group, is_over ? 1 : 2);
    return has_news;
  }

  template <class Lanes>
  USHER_INLINE claimed_tray claim(Lanes group, u32 phase) {
    if (m_.shape.others() == 0) return {};
    const claimed_tray tray = claim_tray(group, m_.pipes(), {warp_identity() + turns_++, phase});
    if (tray.head.bits != 0 && leads(group))
      add(&m_.state().awaited, awaited_positions(0 - m_.shape.per_tray()));
    return tray;
  }

  template <class Lanes>
  USHER_INLINE void tell_block(Lanes group, u32 news) const {
    if (leads(group)) block::fetch_add(&shared_.news, news);
    group.sync();
  }

  template <class Lanes>
  USHER_INLINE void handle_run(Lanes group, message_run run) {
    // Whoever catches the handler's exception, the rest of the run is lost.
    unwinding_guard guard{[this] { record(m_.at.to, {errc::peer_failed, m_.at.to.handle, 0}); }};
    handle_all(
        group,
        reinterpret_cast<const message_bytes*>(in_global_memory(const_cast<char*>(run.first))),
        run.count);
    guard.dismiss();
    require_whole_group(group, m_.at.to);
  }

  /// Comes before a tray is freed, since a handler need not have waited for its message to load.
  template <class Lanes>
  USHER_INLINE static void end_reads(Lanes group) {
    group.sync();
    if (leads(group)) fence_local();
  }

  template <class Lanes>
  USHER_INLINE void give_back(Lanes group, claimed_tray tray) const {
    const pipe_port p = m_.pipes();
    free_tray(group, p, tray);
    if (leads(group)) add(&m_.state().moved, u64{1});
    // The arbiter sees no tray, and must not take a long exchange of them for a stall.
    if (!on_gpu || (tray.position >> p.shape.tray_bits) % 256 == 255) check(group);
    relay_flag(group, m_, leads(group),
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
  USHER_INLINE void check(Lanes group) const {
    require(m_.at.to, by_leader(group, [&] {
              return check_mailbox(m_.at.to, m_.state(), m_.pinned, blocks_,
                                   shared_.began + m_.patience);
            }));
  }

  template <class Lanes>
  [[nodiscard]] USHER_INLINE bool others_send(Lanes group) const {
    return any_of(group,
                  block::load(&shared_.finished_warps) % mailbox_block::sender != warps_in_block());
  }

  /// Waits a while for the block's news to change, in as few instructions as can be: up to 31 idle
  /// warps take turns with the one that the phase is waiting for.
  template <class Lanes>
  USHER_INLINE bool await_news(Lanes group, u32 news) const {
    for (u32 left = 128; left != 0; --left) {
      if (any_of(group, block::load(&shared_.news) != news)) return true;
      nap(0, 100);
    }
    return false;
  }

  const mailbox_port& m_;
  mailbox_block& shared_;
  Handle& handle_;
  u32 blocks_;
  u32 turns_ = 0;
};

}  // namespace usher::detail
