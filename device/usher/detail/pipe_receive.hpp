// The receiving end of a pipe. See pipe_protocol.hpp.
//
// A group claims a whole tray from a window, reads it where it lies, and frees it. A group that
// finds every window empty polls one pipe, keeps the first tray that is ready, and offers the rest.
#pragma once

#include <usher/detail/pipe_protocol.hpp>

namespace usher::detail {

/// Messages that lie together in pinned memory.
struct message_run {
  const char* first;
  u32 count;
};

/// A tray that a group has claimed, unless its head is zero.
struct claimed_tray {
  u32 peer;
  u32 position;  // its start, which is even; or one more if it `has_landed`
  tray_head head;

  /// Whether its messages are already where the claimer asked for them.
  [[nodiscard]] USHER_INLINE bool has_landed() const { return position % 2 != 0; }
  [[nodiscard]] USHER_INLINE u32 count(const pipe_port& p) const {
    return smaller(head.count(), p.shape.per_tray());
  }
  [[nodiscard]] USHER_INLINE const char* messages(const pipe_port& p) const {
    return in_global_memory(p.pipe_from(peer).messages(p.shape.tray_of(position)));
  }
};

/// Copies a tray's preview to `landing`, if that is what the lanes have read, a word each.
template <class Lanes>
USHER_INLINE bool land_preview(Lanes group, const pipe_port& p, claimed_tray tray, u64 word,
                               char* landing) {
  const u32 words = tray.count(p) * p.shape.stride / 4;
  const bool has_word = rank_in(group) < words;
  if (words > size_of(group) || any_of(group, has_word && word >> 32 != preview_tag(tray.position)))
    return false;
  if (has_word)
    reinterpret_cast<piece<4>*>(in_global_memory(landing))[rank_in(group)] = {
        static_cast<u32>(word)};
  return true;
}

/// How a group looks for a tray.
struct tray_search {
  u32 turn;                 // the peer at which to start
  u32 phase = 0;            // a mailbox's: no pipe is then polled whose last tray has been seen
  char* landing = nullptr;  // if any: room in the party's own memory for a tray with a preview
};

/// A poller's `patience`, which it asks at each reading whether another may follow.
struct one_reading {
  USHER_INLINE bool operator()() const { return false; }
};

/// Reads the flags after `limit`, and ends the group's turn as the poller.
template <class Lanes, class Patience>
USHER_INLINE claimed_tray poll_pipe(Lanes group, const pipe_port& p, u32 peer, u32 limit,
                                    char* landing, Patience patience) {
  pipe_cursor& cursor = p.receiving(peer);
  const pipe_view pipe = p.pipe_from(peer);
  flag_pair mine = flag_pair::of(group, p.shape, limit, most_trays);
  const auto* flags = reinterpret_cast<const line*>(pipe.ready(p.shape.tray_of(mine.position)));
  const u32 lap = p.shape.lap_end(mine.position);
  const bool previews = landing != nullptr && rank_in(group) < preview_words;
  u64 preview = 0;
  line ready{};
  u32 found = 0;
  for (bool goes_on = true; goes_on;) {
    const bool may_go_on = patience();
    if (previews) preview = wire_load(pipe.preview(rank_in(group)));
    if (mine.is_read) ready = wire_load_acquire(flags);
    found = mine.count_found(group, ready.first >> 32 == lap, ready.second >> 32 == lap);
    // An empty pipe is watched through its next flags alone, since each read slows the fences.
    mine.is_read = rank_in(group) == 0;
    goes_on = found == 0 && all_of(group, may_go_on);
  }

  if (found > 1) {
    const u32 ahead = 2 * rank_in(group) - mine.skipped;
    u32* heads = p.head(peer, mine.position);
    if (ahead < found) store(heads, static_cast<u32>(ready.first));
    if (ahead + 1 < found) store(heads + 1, static_cast<u32>(ready.second));
  }
  group.sync();
  if (leads(group)) {
    const u32 kept = smaller(found, 1U);
    const pipe_window opened =
        pipe_window::of(limit + kept * p.shape.per_tray(), limit + found * p.shape.per_tray());
    if (found > 1) fence_local();  // pairs with the acquire in claim_tray
    store(&cursor.window, opened.bits);
  }
  const u64 flag = mine.skipped == 0 ? ready.first : ready.second;
  const u32 head = group.shuffle(static_cast<u32>(flag), first_lane(group.mask));
  claimed_tray tray{peer, limit, {found == 0 ? 0 : head}};
  if (landing != nullptr && land_preview(group, p, tray, preview, landing)) ++tray.position;
  return tray;
}

/// Looks for a tray from as many peers as the group has lanes.
template <class Lanes, class Patience = one_reading>
USHER_OUTLINE claimed_tray claim_tray(Lanes group, const pipe_port& p, tray_search how,
                                      Patience patience = {}) {
  const bool looks = rank_in(group) < p.shape.others();
  const u32 mine = (from_leader(group, how.turn) + rank_in(group)) % p.shape.others();
  const line seen = looks ? load(reinterpret_cast<const line*>(&p.receiving(mine))) : line{};
  const pipe_window window{seen.first};

  if (const u32 offering = group.ballot(window.room() > 0); offering != 0) {
    const u32 peer = group.shuffle(mine, first_lane(offering));
    const u64 got = by_leader(group, [&]() -> u64 {
      const pipe_window old{
          fetch_add_acquire(&p.receiving(peer).window, u64{p.shape.per_tray()} << 32)};
      if (old.room() <= 0) return 0;
      return u64{old.next()} << 32 | load(p.head(peer, old.next()));
    });
    return {peer, static_cast<u32>(got >> 32), {static_cast<u32>(got)}};
  }

  const pipe_end end{seen.second};
  const bool has_ended = how.phase != 0 && end.is_of(how.phase) && end.position() == window.limit();
  const u32 unwatched = group.ballot(looks && window.needs_poll() && !has_ended);
  if (unwatched == 0) return {};
  const u32 peer = group.shuffle(mine, first_lane(unwatched));
  const pipe_window held = begin_poll(group, p.receiving(peer));
  if (!held.needs_poll()) return {};
  return poll_pipe(group, p, peer, held.limit(), how.landing, patience);
}

/// Gives a tray back to its sender, once the whole group has read it and used what it read.
/// Nothing that the group wrote needs to reach the sender.
template <class Lanes>
USHER_INLINE void free_tray(Lanes group, const pipe_port& p, claimed_tray tray) {
  group.sync();
  if (!leads(group)) return;
  wire_store(p.pipe_from(tray.peer).freed(p.shape.tray_of(tray.position)),
             u64{p.shape.lap_end(tray.position)});
}

}  // namespace usher::detail
