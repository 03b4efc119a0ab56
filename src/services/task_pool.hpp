// The tasks that an arbiter holds for one queue, and the chunks that they travel in.
#pragma once

#include <array>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <usher/detail/queue_protocol.hpp>

#include "services/service.hpp"

namespace usher::detail {

/// Tasks that lie together, and have one destination.
struct task_run {
  u32 destination;
  std::span<const std::byte> bytes;
};

/// Tasks are queued in parcels: those that were sent together, in one list if they are stealable,
/// or else in that of their destination. A parcel stays in the chunk that it came in, so that the
/// arbiter usually copies nothing. When chunks run out, a parcel is evicted to ordinary memory, and
/// copied back when it is taken.
class task_pool {
 public:
  /// The origin of tasks that a host thread or a producer pushed. These are dealt out in fair
  /// shares, whereas a parcel that a worker gave up goes to one taker whole, if that has room.
  static constexpr caller_id seeded = ~caller_id{0};

  struct loan {
    delivery tasks;
    caller_id origin;
  };

  task_pool(char* chunks, u32 chunk_count, u32 stride);

  /// Lends an empty chunk to a sender. It fails if none is free, and either the sender is `patient`
  /// or no chunk holds a parcel to evict.
  std::optional<u32> reserve(caller_id who, const reservation& wanted);

  /// Queues a chunk that `who` reserved. Returns false if it did not.
  bool submit(caller_id who, u64 chunk);

  /// Lends `who` a chunk with tasks: those directed to it if there are any, or else stealable ones,
  /// of which it gets a share that leaves some for the other `takers`.
  std::optional<loan> take(caller_id who, const take_request& room, u32 takers);

  /// Takes back a chunk that `who` was lent. With `give_back`, all but its first task are queued
  /// again. Returns false if `who` does not have it.
  bool release(caller_id who, u64 chunk, bool give_back);

  /// Removes up to a chunk's worth of tasks for another machine, or adds those of one.
  std::vector<std::byte> export_tasks(u32 takers);
  void import_tasks(std::vector<std::byte> tasks, caller_id origin);

  /// Makes the tasks that were kept for the next round stealable.
  void admit_deferred();

  /// Adds every queued and deferred task to `runs`, which is good until the pool next changes.
  void list_tasks(std::vector<task_run>& runs);

  /// Drops every queued and deferred task, and returns their memory for another thread to free.
  [[nodiscard]] std::shared_ptr<void> clear();

  /// Whether tasks would be lost with `who`: it has a chunk, or some are directed to it.
  [[nodiscard]] bool involves(caller_id who) const;
  [[nodiscard]] u64 queued() const { return queued_; }
  [[nodiscard]] u64 deferred() const { return deferred_tasks_; }
  [[nodiscard]] u64 reserved() const { return reserved_; }
  /// True if it has no task, and no chunk is out from which one could come.
  [[nodiscard]] bool is_empty() const { return queued_ + reserved_ + lent_ == 0; }

  [[nodiscard]] u64 takes() const { return takes_; }
  [[nodiscard]] u64 peak() const { return peak_; }
  [[nodiscard]] u64 directed_mask() const { return directed_mask_; }

  /// How many takes the stealable tasks are good for.
  [[nodiscard]] u64 stock() const;

  /// Chunks of stealable tasks that are being filled.
  [[nodiscard]] u64 stock_coming() const { return stock_coming_; }

 private:
  static constexpr u32 no_chunk = ~u32{0};

  struct parcel {
    u32 chunk = no_chunk;  // with `no_chunk`, the tasks are in `evicted`
    u32 count = 0;
    caller_id origin = seeded;
    std::vector<std::byte> evicted{};
  };
  using parcel_list = std::list<parcel>;

  struct chunk_record {
    enum class use : u8 { free, filling, queued, reading };
    use state = use::free;
    caller_id holder = 0;
    caller_id origin = seeded;
    u32 count = 0;
    u32 destination = anywhere;
    parcel_list::iterator position{};  // of its parcel, while it is `queued`
  };

  [[nodiscard]] std::byte* address(u32 chunk) const;
  [[nodiscard]] std::byte* tasks_of(parcel& queued) const;
  [[nodiscard]] parcel_list& list_for(u32 destination);
  [[nodiscard]] u32 share_of(const parcel& first, u32 takers) const;
  chunk_record* held_by(caller_id who, u64 chunk, chunk_record::use state);
  std::optional<u32> free_chunk(bool may_evict);
  void put_back(u32 chunk);
  void enqueue(u32 chunk);
  void defer(u32 chunk);
  void remove_tasks(u32 destination, u32 count);
  void count_in(u32 destination, u64 count);

  char* chunks_;
  u32 stride_;
  std::vector<chunk_record> records_;
  std::vector<u32> free_;
  u32 next_victim_ = 0;
  parcel_list stealable_;
  std::array<parcel_list, max_participants> directed_;
  parcel_list deferred_;  // for the next round; all are evicted
  u64 deferred_tasks_ = 0;
  u64 admitted_ = 0;  // the tasks that the last round left to this one
  u64 directed_mask_ = 0;
  u64 queued_ = 0;
  u64 stealable_tasks_ = 0;
  u64 reserved_ = 0;
  u64 stock_coming_ = 0;
  u64 lent_ = 0;
  u64 takes_ = 0;
  u64 peak_ = 0;
};

}  // namespace usher::detail
