// A pipe's front, which takes the first messages of a phase. See mailbox_protocol.hpp.
//
// A tray costs a copy, a fence and a flag at one end, and a poll and a claim at the other. Messages
// in a front need none of those: lanes write them straight to pinned memory, the pipe's `end` gives
// their number, and each warp of the receiver knows which of them it has to handle.
#pragma once

#include <usher/detail/mailbox_protocol.hpp>
#include <usher/detail/pipe_receive.hpp>

namespace usher::detail {

/// Copies `Count` pieces that lie `step` apart.
template <u32 Count>
USHER_INLINE void copy_every(u32 step, piece<16>* to, const piece<16>* from) {
  constexpr u32 depth = smaller(Count, 4U);
  USHER_NO_UNROLL
  for (u32 first = 0; first < Count; first += depth) {
    piece<16> held[depth] = {};
    USHER_UNROLL
    for (u32 k = 0; k < depth; ++k) {
      if (first + k < Count) held[k] = from[u64{first + k} * step];
    }
    USHER_UNROLL
    for (u32 k = 0; k < depth; ++k) {
      if (first + k < Count) to[u64{first + k} * step] = held[k];
    }
  }
}

/// Each lane that is `pending` puts its message into the front of the pipe to `peer`. It stays
/// pending if that is full. Returns whether this lane has completed a tray's worth.
template <class T, class Lanes>
USHER_INLINE bool place_in_front(Lanes group, const mailbox_port& m, bool& pending, u32 peer,
                                 const T& message) {
  const auto together = group.match(pending ? peer : ~0U);
  u32 first = 0;
  if (pending && leads(together))
    first = fetch_add(&m.pipes().sending(peer).in_front, size_of(together));
  first = group.shuffle(first, highest_bit(together.mask));
  const u32 rank = rank_in(together);
  const bool placed = pending && first + rank < m.front_size;
  pending = pending && !placed;
  const bool completes = placed && ((first + rank + 1) & (m.shape.per_tray() - 1)) == 0;
  const auto run_in = [first](char* front) { return reinterpret_cast<padded<T>*>(front) + first; };
  if constexpr (stride_of<T> > 16) {
    // A store takes 16 bytes from each lane, and each gap between those costs a packet on the bus.
    // So the lanes first lay their messages out in their own memory, and copy neighbouring pieces.
    if (!is_alone(group)) {
      if (placed) new (run_in(m.staged_front(peer)) + rank) padded<T>{message};
      group.sync();
      if (!placed) return false;
      copy_every<stride_of<T> / 16>(
          smaller(size_of(together), m.front_size - first),
          reinterpret_cast<piece<16>*>(run_in(m.front_to(peer))) + rank,
          reinterpret_cast<const piece<16>*>(run_in(m.staged_front(peer))) + rank);
      return completes;
    }
  }
  if (placed) new (run_in(m.front_to(peer)) + rank) padded<T>{message};
  return completes;
}

/// One warp's share of the fronts that its party receives. The fronts are cut into equal slices,
/// as many as there are warps if they can be but none longer than a tray, and these are dealt to
/// the warps in turn.
class front_reader {
 public:
  /// For the warp with this number, of `warps` in the team.
  USHER_INLINE front_reader(const mailbox_port& m, u32 warp, u32 warps)
      : next_{warp}, warps_{warps}, slice_bits_{smaller(m.shape.tray_bits, 5U)} {
    while (slice_bits_ < m.shape.tray_bits && m.front_size >> slice_bits_ > 1 &&
           slices_of(m) > warps)
      ++slice_bits_;
    slices_ = slices_of(m);
  }

  [[nodiscard]] USHER_INLINE bool is_done() const { return next_ >= slices_; }

  /// The warp's next slice that has messages. It gives none while that pipe has not ended.
  template <class Lanes>
  USHER_INLINE message_run take(Lanes group, const mailbox_port& m, u32 phase, bool others_send) {
    for (; !is_done(); next_ += warps_) {
      const u32 peer = next_ % m.shape.others();
      const u32 first = next_ / m.shape.others() << slice_bits_;
      const u64* note = &m.pipes().receiving(peer).note;
      // An acquire empties the multiprocessor's cache, which matters while other warps send.
      if (others_send && !pipe_end{from_leader(group, load(note))}.is_of(phase)) break;
      const pipe_end end{load_acquire(note)};  // pairs with the fence in read_ends
      if (!all_of(group, end.is_of(phase))) break;
      if (end.in_front() <= first) continue;
      next_ += warps_;
      return {m.front_from(peer) + u64{first} * m.shape.stride,
              smaller(end.in_front() - first, 1U << slice_bits_)};
    }
    return {};
  }

 private:
  [[nodiscard]] USHER_INLINE u32 slices_of(const mailbox_port& m) const {
    return m.shape.others() * (u32{m.front_size} >> slice_bits_);
  }

  u32 next_;
  u32 warps_;
  u32 slice_bits_;
  u32 slices_ = 0;
};

}  // namespace usher::detail
