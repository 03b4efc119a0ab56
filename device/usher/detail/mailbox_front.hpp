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

/// One warp's share of the fronts that its party receives. A front's messages are cut into equal
/// slices: about one for each of its readers, but none longer than a tray. The slices of all fronts
/// are dealt to the warps in turn.
class front_reader {
 public:
  /// For the warp with this number, of `warps` in the team.
  USHER_INLINE front_reader(const mailbox_port& m, u32 warp, u32 warps)
      : next_{warp}, warps_{warps} {
    if (m.front_size == 0 || m.shape.others() == 0) return;
    const u32 most = smaller(most_readers, m.front_size / least_front_size);
    reader_bits_ = highest_bit(smaller(warps / m.shape.others(), most) | 1);
    slices_ = m.shape.others() * larger(1U << reader_bits_, u32{m.front_size} >> m.shape.tray_bits);
  }

  [[nodiscard]] USHER_INLINE bool is_done() const { return next_ >= slices_; }

  /// The warp's next slice that has messages. It gives none if that pipe has not ended after so
  /// many `acquires`. Each empties the multiprocessor's cache; with zero, it makes none in vain.
  template <class Lanes>
  USHER_INLINE message_run take(Lanes group, const mailbox_port& m, u32 phase, u32 acquires) {
    for (u32 empty = 0; !is_done();) {
      const u32 peer = next_ % m.shape.others();
      const u32 slice = next_ / m.shape.others();
      const char* const front = m.front_from(peer);
      const u64* note = &m.pipes().receiving(peer).note;
      if (acquires == 0 && !pipe_end{from_leader(group, load(note))}.is_of(phase)) break;
      pipe_end end{load_acquire(note)};  // pairs with the fence in read_ends
      for (u32 made = 1; !all_of(group, end.is_of(phase)); ++made) {
        if (made >= acquires) return {};
        end = {load_acquire(note)};
      }
      const u32 even_share = ((end.in_front() - 1) >> reader_bits_ | (least_front_size - 1)) + 1;
      const u32 size = smaller(even_share, m.shape.per_tray());
      next_ += warps_;
      if (const u32 first = slice * size; first < end.in_front())
        return {front + u64{first} * m.shape.stride, smaller(end.in_front() - first, size)};
      // The warp's turns come round to the same fronts, so it has now passed the end of each.
      if (++empty == m.shape.others()) next_ = slices_;
    }
    return {};
  }

 private:
  /// Of one front. They all poll one word, and the phase waits for each of them.
  static constexpr u32 most_readers = 128;

  u32 next_;
  u32 warps_;
  u32 reader_bits_ = 0;  // log2 of the warps that a front is cut for
  u32 slices_ = 0;
};

}  // namespace usher::detail
