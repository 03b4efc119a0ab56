// A work_range's `for_each` turned inside out, for languages whose loops ask for the next index.
#pragma once

#include <usher/work_range_ref.hpp>

namespace usher::detail {

class range_cursor {
 public:
  /// Lanes that start together share their chunks, so each must go on until `next` says `never`.
  USHER_INLINE range_cursor(const work_range_ref& range, u64 budget)
      : group_{sharing_object(lanes::active(), range.at_.to)},
        deadline_{budget == never ? never : now() + budget} {
    require_own_kind(range.at_.to);
  }

  USHER_INLINE u64 next(const work_range_ref& range) {
    // The last chunk of the range may have no index for this lane.
    while (index_ >= end_) {
      if (!take_chunk(range)) return never;
    }
    const u64 index = index_;
    index_ += size_of(group_);
    return index;
  }

 private:
  USHER_INLINE bool take_chunk(const work_range_ref& range) {
    const binding& at = range.at_;
    const u64 width = size_of(group_);
    if (chunk_ == 0) {
      taker_ = {group_, at, lasts_one_wave(at.to, range.size_, range.parts_)};
      chunk_ = width;
    } else {
      require_whole_group(group_, at.to);
      const u64 took = from_leader(group_, now() - start_);
      if (taker_.is_done(group_, at, took, end_ == range.size_)) return false;
      if (deadline_ != never && any_of(group_, now() >= deadline_)) return false;
      chunk_ = next_chunk(chunk_, width, took, range.size_ - end_, range.parts_);
    }
    const u64 begin = taker_.take(group_, at, chunk_, range.size_);
    if (begin >= range.size_) return false;
    index_ = begin + rank_in(group_);
    end_ = begin + smaller(chunk_, range.size_ - begin);
    start_ = now();
    return true;
  }

  lanes group_;
  chunk_taker taker_;
  u64 deadline_;
  u64 index_ = 0;
  u64 end_ = 0;
  u64 chunk_ = 0;
  u64 start_ = 0;
};

}  // namespace usher::detail
