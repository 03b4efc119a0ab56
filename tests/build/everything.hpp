// A job that uses every primitive. It includes only what NVRTC can compile.
#pragma once

#include <usher/device.cuh>

static_assert(USHER_VERSION >= 100);

namespace build_test {

using count = unsigned long long;

/// NVRTC would take a generic lambda for a host function.
struct send_two {
  template <class Sender>
  USHER_HOST_DEVICE void operator()(Sender& out) const {
    out.send(0, 2);
  }
};

struct everything {
  // The bins, each with the total of one kind of call.
  enum bin : unsigned char { posted, swapped, indices, tasks, threads_met, shared, bin_count };
  // The locks of the array, and the plain counters that they and `lock` guard.
  enum guarded : unsigned char { by_thread, by_trying, by_block, guarded_count };
  static constexpr count busy_every = 16;

  usher::atomic_ref<count> threads;
  usher::atomic_ref<int> lowest;
  usher::atomic_ref<unsigned> bits;
  usher::atomic_ref<float> halves;
  usher::atomic_ref<double> highest;
  usher::atomic_ref<unsigned> go;
  usher::atomic_array_ref<count> bins;
  usher::mutex_ref lock;
  usher::mutex_array_ref locks;
  usher::counting_semaphore_ref permits;
  usher::buffer_ref<count> sections;
  usher::work_range_ref range;
  usher::work_queue_ref<int> thread_tasks;
  usher::work_queue_ref<int> warp_tasks;
  usher::work_queue_ref<int> block_tasks;
  usher::work_queue_ref<int> popped_tasks;
  usher::producer_ref<int> outbox;
  usher::barrier_ref meeting;
  usher::exchange_ref<count> rows;
  usher::mailbox_ref<int> mail;
  usher::local_buffer_ref<count> letters;
  usher::tally_ref<count> tallied;
  unsigned participant;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    use_atomics(all.rank());
    if (all.rank() % busy_every == 0) use_locks();
    {
      const usher::block_lock_guard guard{locks[by_block]};
      if (rank_in_block() == 0) ++sections[by_block];
    }
    meeting.arrive_and_wait(all);
    use_queues();
    if (all.rank() == 0) pop_tasks();
    use_range(all.rank());
    use_rounds(all);
    const count met = meeting.arrive_and_reduce(all, count{1}, usher::reduction::sum);
    const usher::exchange_view<count> row = rows.share(all, [](count i) { return i + 1; });
    mail.deliver(all, send_two{},
                 [&](int amount) { letters.at(0).fetch_add(static_cast<count>(amount)); });
    if (all.rank() == 0) {
      bins[threads_met].store(met);
      for (count i = 0; i < rows.width(); ++i) bins[shared].add(row.sum(i));
    }
    rows.reduce(all, letters, usher::reduction::max);
    tallied.accumulate(0, 3);
  }

  USHER_HOST_DEVICE static unsigned rank_in_block() {
#if defined(__CUDA_ARCH__)
    return threadIdx.x;
#else
    return 0;
#endif
  }

  USHER_HOST_DEVICE void use_atomics(count rank) const {
    if (go.load_cached() == 0 && !go.wait_for(0, usher::duration::microseconds(10))) go.wait(0);
    go.store(2);
    threads.fetch_add(go.exchange(2) + 1);
    threads.fetch_sub(2);
    lowest.fetch_min(-static_cast<int>(rank));
    highest.fetch_max(static_cast<double>(rank));
    halves.fetch_add(0.5F);
    bits.fetch_or(1);
    bits.fetch_xor(2);
    bits.fetch_and(3);
    bins[posted].add(1);
    bins.flush();
  }

  USHER_HOST_DEVICE void use_locks() const {
    for (count seen = bins[swapped].load(); !bins[swapped].compare_exchange(seen, seen + 1);) {
    }
    const auto patience = usher::duration::milliseconds(10'000);
    if (!permits.try_acquire() && !permits.try_acquire_for(patience)) permits.acquire();
    {
      const usher::lock_guard guard{lock};
      ++sections[by_thread];
    }
    const usher::mutex_ref tried = locks[by_trying];
    if (!tried.try_lock() && !tried.try_lock_for(patience)) tried.lock();
    ++sections[by_trying];
    tried.unlock();
    permits.release();
    outbox.push(1);
  }

  USHER_HOST_DEVICE void use_range(count rank) const {
    count visited = 0;
    if (rank % 2 == 0) {
      range.for_each([&](count /*index*/) { ++visited; });
    } else {
      range.for_each_chunk([&](count begin, count end) { visited += end - begin; });
    }
    bins[indices].add(visited);
  }

  /// Counts the range twice more, and finds that the queue has nothing for its next round.
  USHER_HOST_DEVICE void use_rounds(const usher::team& all) const {
    count visited = 0;
    range.for_each(all, meeting, [](count /*index*/) {});
    range.next_round(all, meeting);
    range.for_each<usher::task_scope::warp>(
        [&](count /*tile*/) { visited += rank_in_block() % 32 == 0 ? 1 : 0; });
    range.next_round(all, meeting);
    const auto count_once = [&](count /*tile*/) { visited += rank_in_block() == 0 ? 1 : 0; };
    while (range.for_each<usher::task_scope::block>(usher::duration::seconds(1), count_once) ==
           usher::errc::timed_out) {
    }
    usher::work_queue_ref<int> later = thread_tasks;
    visited += later.next_round(all, meeting);
    later.drain_rounds(
        all, meeting, [&](int /*task*/, usher::worker<int>& /*worker*/) { ++visited; },
        [] { return true; });
    bins[indices].add(visited);
  }

  /// Each task is a height, and the root of a full binary tree.
  USHER_HOST_DEVICE void use_queues() const {
    count ran = 0;
    const auto grow = [&](int height, usher::worker<int>& worker) {
      ++ran;
      if (height == -1) worker.cancel();
      if (height == -2) worker.push_next(height);
      if (height <= 0) return;
      worker.push(height - 1);
      worker.push_to(participant, height - 1);
    };
    thread_tasks.drain(grow);
    warp_tasks.drain<usher::task_scope::warp>([&](int height, usher::worker<int>& worker) {
      if (rank_in_block() % 32 == 0) grow(height, worker);
    });
    const auto grow_once = [&](int height, usher::worker<int>& worker) {
      if (rank_in_block() == 0) grow(height, worker);
    };
    const auto budget = usher::duration::seconds(1);
    while (block_tasks.drain_for<usher::task_scope::block>(budget, grow_once) ==
           usher::errc::timed_out) {
    }
    bins[tasks].add(ran);
  }

  USHER_HOST_DEVICE void pop_tasks() const {
    usher::consumer<int> seat = popped_tasks.join();
    for (int height = 0;;) {
      const usher::status got = seat.try_pop(height);
      if (got.failed() || got.code() == usher::errc::finished) return;
      if (!got) continue;
      for (int child = 0; child < 2 && height > 0; ++child) seat.push(height - 1);
      bins[tasks].add(1);
      seat.done();
    }
  }
};

}  // namespace build_test
