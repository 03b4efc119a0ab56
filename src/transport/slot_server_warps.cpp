// The arbiter's end of the warp slots. Its count of instructions bounds scattered calls.
#include "transport/slot_server.hpp"

namespace usher::detail {
namespace {

// Lines are fetched so many slots ahead of their turn.
constexpr u32 narrow_cells_ahead = 8;
constexpr u32 cells_ahead = 4;
constexpr u32 answers_ahead = 2;

participant_channel& with_warps(channel& wire) {
  return reinterpret_cast<participant_channel&>(wire);
}

}  // namespace

u32 slot_server::count_warps(const channel_state& at) {
  if (at.index >= max_participants) return 0;
  const participant_channel& wire = with_warps(*at.wire);
  u32 count = 0;
  for (; count < most_warps_in_pass + narrow_cells_ahead; ++count) {
    const u32 which = (at.next_warp + count) % warp_slots;
    if (load(&wire.warp_heads[which].first) >> 62 == at.tags[call_slots + which].head) break;
  }
  return count;
}

bool slot_server::serve_strip(channel_state& at, u32 slot, line first) {
  const slot_lines wire = slot_lines::of(*at.wire, slot);
  const slot_tags tags = at.tags[slot].after(slot_cells);
  strip_cells cells;
  if (!has_tag(first, tags.head) || !cells.read(wire.cells, tags.cells)) return false;
  at.tags[slot] = tags;
  const request_head head = unpack_request_head(decode(first).meta);
  cells.head_value = decode(first).value;
  cells.code = head.code;
  if (find_refusal(at, head.code) != 0 || !handler_.serve_strip(head.handle, cells))
    cells.old_values.fill(0);
  cells.answer(wire.answers);
  return true;
}

bool slot_server::serve_warps(channel_state& at, u32 count) {
  participant_channel& wire = with_warps(*at.wire);
  u32 served = 0;
  bool has_streamed = false;
  for (; served < smaller(count, most_warps_in_pass); ++served, ++at.next_warp) {
    const u32 which = at.next_warp % warp_slots;
    const auto later = [&](u32 ahead) -> warp_slot& {
      return wire.warps[(which + ahead) % warp_slots];
    };
    const auto has_come = [&](u32 ahead) { return served + ahead < count; };
    const auto prefetch_cells = [&](u32 ahead, u32 cells) {
      for (u32 cell = 0; has_come(ahead) && cell < cells; cell += 4)
        prefetch(&later(ahead).cells[cell]);
    };
    const auto prefetch_answers = [&] {
      for (u32 cell = 0; has_come(answers_ahead) && cell < slot_cells; cell += 4)
        prefetch_to_write(&later(answers_ahead).answers[cell]);
    };
    constexpr u32 foresight = cell_batch::neighbours::distance;
    const cell_batch::neighbours around{served >= foresight,
                                        has_come(foresight) ? later(foresight).cells : nullptr};
    const line first = wire_load(&wire.warp_heads[which]);
    const request_head head = unpack_request_head(decode(first).meta);
    const u32 slot = call_slots + which;
    if (is_narrow(head)) {
      prefetch_cells(narrow_cells_ahead, narrow_cells);
      const slot_tags tags = at.tags[slot].after(narrow_cells);
      cell_batch cells{later(0).answers, around};
      if (!has_tag(first, tags.head) ||
          !cells.read_narrow(later(0).cells, tags.cells, decode(first).value))
        break;
      at.tags[slot] = tags;
      serve_cells(at, slot, head, cells);
      has_streamed |= cells.was_streamed();
      if (!cells.was_streamed()) prefetch_answers();
    } else if (head.cells == strip_mark) {
      prefetch_cells(cells_ahead, slot_cells);
      if (!serve_strip(at, slot, first)) break;
      has_streamed = true;
    } else {
      prefetch_cells(cells_ahead, slot_cells);
      prefetch_answers();
      if (!serve_call(at, slot, around)) break;
    }
  }
  if (has_streamed) flush_streamed_answers();
  return served != 0;
}

}  // namespace usher::detail
