#include "services/task_pool.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace usher::detail {
namespace {

/// A chunk with at most this many bytes is merged into its neighbour, so that single pushes take
/// neither a chunk nor a trip each.
constexpr u32 merge_bytes = 512;

}  // namespace

task_pool::task_pool(char* chunks, u32 chunk_count, u32 stride)
    : chunks_{chunks}, stride_{stride}, records_(chunk_count) {
  for (u32 chunk = chunk_count; chunk-- != 0;) free_.push_back(chunk);
}

std::byte* task_pool::address(u32 chunk) const {
  return reinterpret_cast<std::byte*>(chunks_ + std::size_t{chunk} * chunk_bytes);
}

std::byte* task_pool::tasks_of(parcel& queued) const {
  return queued.chunk == no_chunk ? queued.evicted.data() : address(queued.chunk);
}

task_pool::parcel_list& task_pool::list_for(u32 destination) {
  return destination == anywhere ? stealable_ : directed_.at(destination);
}

task_pool::chunk_record* task_pool::held_by(caller_id who, u64 chunk, chunk_record::use state) {
  if (chunk >= records_.size()) return nullptr;
  chunk_record& record = records_[chunk];
  return record.state == state && record.holder == who ? &record : nullptr;
}

void task_pool::put_back(u32 chunk) {
  records_[chunk].state = chunk_record::use::free;
  free_.push_back(chunk);
}

std::optional<u32> task_pool::free_chunk(bool may_evict) {
  for (std::size_t tried = 0; free_.empty() && may_evict && tried < records_.size(); ++tried) {
    next_victim_ = (next_victim_ + 1) % static_cast<u32>(records_.size());
    if (records_[next_victim_].state != chunk_record::use::queued) continue;
    parcel& victim = *records_[next_victim_].position;
    const std::byte* tasks = address(next_victim_);
    victim.evicted.assign(tasks, tasks + std::size_t{victim.count} * stride_);
    victim.chunk = no_chunk;
    put_back(next_victim_);
  }
  if (free_.empty()) return std::nullopt;
  const u32 chunk = free_.back();
  free_.pop_back();
  return chunk;
}

std::optional<u32> task_pool::reserve(caller_id who, const reservation& wanted) {
  const std::optional<u32> chunk = free_chunk(!wanted.patient);
  if (!chunk) return chunk;
  const bool from_worker = wanted.from == sender::worker || wanted.from == sender::hand_back;
  records_[*chunk] = {chunk_record::use::filling, who, from_worker ? who : seeded, wanted.count,
                      wanted.destination};
  reserved_ += wanted.count;
  if (wanted.destination == anywhere) ++stock_coming_;
  return chunk;
}

void task_pool::count_in(u32 destination, u64 count) {
  queued_ += count;
  peak_ = std::max(peak_, queued_);
  if (destination == anywhere) {
    stealable_tasks_ += count;
  } else {
    directed_mask_ |= u64{1} << destination;
  }
}

void task_pool::enqueue(u32 chunk) {
  chunk_record& record = records_[chunk];
  parcel_list& list = list_for(record.destination);
  count_in(record.destination, record.count);
  // What workers spill goes out first, which keeps a depth-first search from turning broad.
  const bool at_front = record.destination == anywhere && record.origin != seeded;
  const std::size_t bytes = std::size_t{record.count} * stride_;
  if (!list.empty() && bytes <= merge_bytes) {
    parcel& neighbour = at_front ? list.front() : list.back();
    const std::size_t used = std::size_t{neighbour.count} * stride_;
    if (neighbour.origin == record.origin && used + bytes <= chunk_bytes) {
      if (neighbour.chunk == no_chunk) neighbour.evicted.resize(used + bytes);
      std::memcpy(tasks_of(neighbour) + used, address(chunk), bytes);
      neighbour.count += record.count;
      put_back(chunk);
      return;
    }
  }
  record.state = chunk_record::use::queued;
  record.position =
      list.insert(at_front ? list.begin() : list.end(), {chunk, record.count, record.origin});
}

bool task_pool::submit(caller_id who, u64 chunk) {
  const chunk_record* record = held_by(who, chunk, chunk_record::use::filling);
  if (record == nullptr) return false;
  reserved_ -= record->count;
  if (record->destination == anywhere) --stock_coming_;
  if (record->destination == next_round_only) {
    defer(static_cast<u32>(chunk));
  } else {
    enqueue(static_cast<u32>(chunk));
  }
  return true;
}

void task_pool::defer(u32 chunk) {
  const u32 count = records_[chunk].count;
  const std::size_t bytes = std::size_t{count} * stride_;
  if (deferred_.empty() || deferred_.back().evicted.size() + bytes > chunk_bytes)
    deferred_.emplace_back();
  parcel& last = deferred_.back();
  last.evicted.insert(last.evicted.end(), address(chunk), address(chunk) + bytes);
  last.count += count;
  deferred_tasks_ += count;
  put_back(chunk);
}

void task_pool::admit_deferred() {
  admitted_ = std::exchange(deferred_tasks_, 0);
  count_in(anywhere, admitted_);
  stealable_.splice(stealable_.end(), deferred_);
}

void task_pool::list_tasks(std::vector<task_run>& runs) {
  const auto list_all = [&](parcel_list& parcels, u32 destination) {
    for (parcel& one : parcels)
      runs.push_back({destination, {tasks_of(one), std::size_t{one.count} * stride_}});
  };
  list_all(stealable_, anywhere);
  list_all(deferred_, next_round_only);
  for (u32 index = 0; index < max_participants; ++index) list_all(directed_.at(index), index);
}

/// How much of a parcel one taker gets. Seeded tasks go out in shares that shrink as the pool does.
u32 task_pool::share_of(const parcel& first, u32 takers) const {
  if (first.origin != seeded) return first.count;
  // A round of a few small tasks would spend most of its time on the trips for the last crumbs.
  const u64 least = std::min<u64>(admitted_ / (u64{8} * takers), 31);
  const u64 share = std::max(stealable_tasks_ / (u64{2} * takers), least) + 1;
  return static_cast<u32>(std::min<u64>(first.count, share));
}

/// Removes the last `count` tasks of a list's first parcel, and frees its chunk if it is queued.
void task_pool::remove_tasks(u32 destination, u32 count) {
  parcel_list& list = list_for(destination);
  parcel& first = list.front();
  first.count -= count;
  queued_ -= count;
  if (destination == anywhere) stealable_tasks_ -= count;
  if (first.count != 0) return;
  if (first.chunk != no_chunk) put_back(first.chunk);
  list.pop_front();
  if (destination != anywhere && list.empty()) directed_mask_ &= ~(u64{1} << destination);
}

std::optional<task_pool::loan> task_pool::take(caller_id who, const take_request& room,
                                               u32 takers) {
  const bool directed = !is_host(who) && !directed_.at(channel_of(who)).empty();
  const u32 destination = directed ? channel_of(who) : anywhere;
  if (list_for(destination).empty()) return std::nullopt;
  parcel& first = list_for(destination).front();
  const u32 count = directed ? std::min(first.count, room.directed)
                             : std::min(share_of(first, takers), room.tasks);

  u32 chunk = first.chunk;
  if (chunk != no_chunk && count == first.count) {
    first.chunk = no_chunk;
  } else {
    const std::optional<u32> spare = free_chunk(true);
    if (!spare) return std::nullopt;
    chunk = *spare;
    std::memcpy(address(chunk), tasks_of(first) + std::size_t{first.count - count} * stride_,
                std::size_t{count} * stride_);
  }
  const caller_id origin = first.origin;
  records_[chunk] = {chunk_record::use::reading, who, origin, count, destination};
  remove_tasks(destination, count);
  ++lent_;
  ++takes_;
  return loan{{chunk, count, directed, !list_for(destination).empty()}, origin};
}

bool task_pool::release(caller_id who, u64 chunk, bool give_back) {
  chunk_record* record = held_by(who, chunk, chunk_record::use::reading);
  if (record == nullptr) return false;
  const auto number = static_cast<u32>(chunk);
  --lent_;
  if (give_back && record->count > 1) {
    --record->count;
    std::memmove(address(number), address(number) + stride_, std::size_t{record->count} * stride_);
    enqueue(number);
  } else {
    put_back(number);
  }
  return true;
}

std::vector<std::byte> task_pool::export_tasks(u32 takers) {
  parcel& first = stealable_.front();
  const u32 count = share_of(first, takers);
  const std::byte* end = tasks_of(first) + std::size_t{first.count} * stride_;
  std::vector<std::byte> tasks(end - std::size_t{count} * stride_, end);
  remove_tasks(anywhere, count);
  return tasks;
}

void task_pool::import_tasks(std::vector<std::byte> tasks, caller_id origin) {
  const auto count = static_cast<u32>(tasks.size() / stride_);
  count_in(anywhere, count);
  stealable_.push_front({no_chunk, count, origin, std::move(tasks)});
}

std::shared_ptr<void> task_pool::clear() {
  for (u32 chunk = 0; chunk < records_.size(); ++chunk) {
    if (records_[chunk].state == chunk_record::use::queued) put_back(chunk);
  }
  auto dropped = std::make_shared<parcel_list>();
  dropped->splice(dropped->end(), stealable_);
  dropped->splice(dropped->end(), deferred_);
  for (parcel_list& one : directed_) dropped->splice(dropped->end(), one);
  queued_ = deferred_tasks_ = stealable_tasks_ = directed_mask_ = 0;
  return dropped;
}

u64 task_pool::stock() const {
  if (stealable_.empty() || stealable_.front().origin != seeded) return stealable_.size();
  return std::max<u64>(stealable_.size(), std::min<u64>(stealable_.front().count, 8));
}

bool task_pool::involves(caller_id who) const {
  if (!is_host(who) && !directed_.at(channel_of(who)).empty()) return true;
  return std::ranges::any_of(records_, [who](const chunk_record& record) {
    if (record.state == chunk_record::use::reading) return record.holder == who;
    return record.state == chunk_record::use::filling &&
           (record.holder == who || record.destination == channel_of(who));
  });
}

}  // namespace usher::detail
