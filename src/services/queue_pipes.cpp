#include "services/queue_pipes.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace usher::detail {
namespace {

/// A little over three quarters, so that trays of a round size fit with their flags. A small queue
/// keeps everything for its pool.
u64 pipe_bytes(const object_spec& spec) {
  if (spec.pinned_bytes < u64{256} << 10) return 0;
  const u64 bytes = std::min(spec.pinned_bytes / 32 * 25, u64{32} << 20);
  return bytes / chunk_bytes * chunk_bytes;
}

}  // namespace

u32 pool_chunks(const object_spec& spec) {
  return static_cast<u32>((spec.pinned_bytes - pipe_bytes(spec)) / chunk_bytes);
}

u64 staging_bytes(const object_spec& spec) {
  return std::min<u64>(pipe_bytes(spec) / 2, queue_staging_bytes);
}

queue_pipes::queue_pipes(const service_setup& setup)
    : status_line_{reinterpret_cast<line*>(setup.pinned + pipe_status_at)},
      pipes_{setup.pinned + status_bytes + u64{pool_chunks(setup.spec)} * chunk_bytes},
      first_chunk_{pool_chunks(setup.spec)},
      bytes_{pipe_bytes(setup.spec)},
      shape_{0, setup.spec.element_bytes, 0, 0} {
  publish();
}

void queue_pipes::open(const roster& participants) {
  const auto parties = static_cast<u32>(std::bit_width(participants.attached));
  if (status_.plan != 0 || parties < 2 || parties > most_piped_participants) return;
  // Each party stages its own share of the trays, and counts them in its cursors.
  const u64 bytes = std::min(bytes_, u64{parties} * queue_staging_bytes);
  const u32 longest = std::min(most_trays, (queue_cursor_bytes / (parties - 1) - 256) / 8);
  const pipe_shape shape = plan_pipes(parties, shape_.stride, most_tray_tasks, longest, bytes);
  if (shape.pinned_bytes() > bytes || shape.trays() < 4) return;
  for (u64 at = 0; at < shape.pinned_bytes(); at += shape.pipe_bytes())
    std::memset(pipes_ + at, 0, shape.header_bytes());
  shape_ = shape;
  const pipe_plan plan{first_chunk_, static_cast<u8>(parties), static_cast<u8>(shape.tray_bits),
                       static_cast<u8>(shape.ring_bits), 0};
  status_ = {bit_cast<u64>(plan), participants.attached & ~participants.gone};
  publish();
}

void queue_pipes::exclude(u32 participant) {
  if (!status_.reaches(participant)) return;
  status_.reachable &= ~(u64{1} << participant);
  publish();
}

template <class Visit>
void queue_pipes::for_each_tray(u32 round, Visit visit) const {
  for (u32 from = 0; from < shape_.parties; ++from) {
    for (u32 peer = 0; peer < shape_.others(); ++peer) {
      const u32 to = party_of(peer, from);
      const pipe_view pipe = pipe_between(pipes_, shape_, from, to);
      for (u32 tray = 0; tray < shape_.trays(); ++tray) {
        const u64 ready = wire_load(pipe.ready(tray));
        const tray_head head{static_cast<u32>(ready)};
        if (ready >> 32 == wire_load(pipe.freed(tray)) || !head.has_label(round)) continue;
        visit(to, pipe.messages(tray), smaller(head.count(), shape_.per_tray()));
      }
    }
  }
}

queue_pipes::backlog queue_pipes::look(u32 round) const {
  backlog found;
  for_each_tray(round, [&](u32 to, const char* /*tasks*/, u32 count) {
    found.receivers |= u64{1} << to;
    found.tasks += count;
  });
  return found;
}

void queue_pipes::list_tasks(u32 round, std::vector<task_run>& runs) const {
  for_each_tray(round, [&](u32 to, const char* tasks, u32 count) {
    runs.push_back({to, std::as_bytes(std::span{tasks, std::size_t{count} * shape_.stride})});
  });
}

}  // namespace usher::detail
