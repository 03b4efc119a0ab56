// The warp slots of a `core_rig`, worked by hand.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "services/core_rig.hpp"

namespace usher::detail {

using warp_operands = std::array<operands, slot_cells>;
using strip_values = std::array<i64, strip_elements>;

/// A participant's warps, which take the slots in turn.
class warp_sender {
 public:
  warp_sender(core_rig& rig, u32 who) : rig_{rig}, who_{who} {}

  /// Calls `send`, and returns what a poll says while one word of that request has yet to arrive.
  /// Words 0 and 1 are the head's, and those of the cells follow.
  template <class Send>
  bool poll_without_word(u32 late, Send send) {
    const slot_lines slot = next_lines();
    u64& late_word = late < 2 ? *narrow_word(slot.head, late) : *narrow_word(slot.cells, late - 2);
    u64 other_word = late_word;
    send();
    std::swap(late_word, other_word);
    const bool served = rig_.poll();
    std::swap(late_word, other_word);
    return served;
  }

  void send_narrow(u32 handle, op code, const warp_operands& each) {
    move_on(narrow_cells);
    for (u32 lane = 0; lane < slot_cells; ++lane)
      *narrow_word(lines_.cells, lane) = encode_narrow(tags_.cell(lane / 2), each.at(lane));
    *lines_.head =
        encode(tags_.head, {pack(request_head{handle, code, narrow_mark}), each.back().value});
  }

  void send_strip(u32 handle, u64 head_value, const strip_values& amounts,
                  op code = atomic_op::add) {
    move_on(slot_cells);
    const auto field = [&](u32 index) { return static_cast<u64>(amounts.at(index)) + strip_bias; };
    for (u32 word = 0; word < strip_words; ++word) {
      *narrow_word(lines_.cells, word) =
          u64{tags_.cell(word / 2)} << 62 | strip_word(field(word), field(word + strip_words));
    }
    *lines_.head = encode(tags_.head, {pack(request_head{handle, code, strip_mark}), head_value});
  }

  /// Loads element 0 in so many cells, and says whether no answer was there early.
  bool load_in_cells(u32 handle, u32 cells) {
    move_on(cells);
    bool is_early = false;
    for (u32 cell = 0; cell < cells; ++cell) {
      lines_.cells[cell] = encode(tags_.cell(cell), {});
      is_early = is_early || lines_.answers[cell].first >> 62 == tags_.cell(cell) ||
                 lines_.answers[cell].second >> 62 == tags_.cell(cell);
    }
    *lines_.head = encode(tags_.head, {pack(request_head{handle, atomic_op::load, cells}), 0});
    rig_.poll();
    return !is_early;
  }

  [[nodiscard]] std::optional<reply> answer(u32 lane) const {
    const narrow_answer words{*narrow_word(lines_.answers, lane),
                              *narrow_word(lines_.answers, slot_cells + lane)};
    const bool has_tags = words.first >> 62 == tags_.cell(lane / 2) &&
                          words.second >> 62 == tags_.cell(narrow_cells + lane / 2);
    return has_tags ? std::optional{words.unpacked()} : std::nullopt;
  }

  /// The old values, if all have come.
  [[nodiscard]] std::optional<strip_values> strip_answer() const {
    strip_values olds{};
    for (u32 i = 0; i < strip_elements; ++i) {
      const u64 word = *narrow_word(lines_.answers, i % strip_words);
      if (word >> 62 != tags_.cell(i % strip_words / 2)) return std::nullopt;
      olds.at(i) = static_cast<i64>(strip_field(word, i / strip_words) - strip_bias);
    }
    return olds;
  }

  [[nodiscard]] bool was_declined() const {
    const auto is_none = [](i64 old) { return old == -static_cast<i64>(strip_bias); };
    const std::optional<strip_values> olds = strip_answer();
    return olds && std::ranges::all_of(*olds, is_none);
  }

 private:
  [[nodiscard]] slot_lines next_lines() const {
    return slot_lines::of(rig_.wire(who_), call_slots + sent_ % warp_slots);
  }

  void move_on(u32 cells) {
    lines_ = next_lines();
    tags_ = rig_.next_tags(who_, call_slots + sent_++ % warp_slots, cells);
  }

  core_rig& rig_;
  u32 who_;
  u32 sent_ = 0;
  slot_lines lines_{};
  slot_tags tags_{};
};

}  // namespace usher::detail
