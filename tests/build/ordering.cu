// A kernel for each call that releases or acquires, with the rules that its PTX must keep.
// check_ordering.awk explains the rules and the names of the events.
#include <usher/detail/config.hpp>

// With everything inlined, a call's memory order is a constant, and only its own fences are left.
#if defined(__CUDA_ARCH__)
#undef USHER_OUTLINE
#define USHER_OUTLINE USHER_INLINE
#endif

#include <usher/device.cuh>

#define RULE(text) asm volatile("// rule: " text)

namespace {

namespace detail = usher::detail;
using order = usher::memory_order;

/// Every message follows a fence.
__device__ __forceinline__ void releases() {
  RULE("some fence send");
  RULE("never start send unless fence");
}

/// Every answer is read with an acquire. A message with a fence behind it is a withdrawal.
__device__ __forceinline__ void acquires() {
  RULE("some send acquire");
  RULE("never send poll unless send acquire fence");
}

/// The withdrawal is out before the caller hears of its timeout.
__device__ __forceinline__ void withdraws() { RULE("some send fence"); }

/// A participant's threads hear of its failure only once the arbiter can.
__device__ __forceinline__ void records_failure() {
  RULE("some fault fault_fence");
  RULE("never fault local_store unless fault_fence");
}

}  // namespace

extern "C" __global__ void element_add_release(usher::atomic_array_ref<int> values) {
  releases();
  values[1].fetch_add(1, order::release);
}

extern "C" __global__ void element_add_acquire(usher::atomic_array_ref<int> values) {
  acquires();
  values[1].fetch_add(1, order::acquire);
}

// An atomic's fetch_add learns its warp's total at run time, so it also holds the other funnel's
// relaxed paths. These are the steps below it, with the total known: a lone caller's trip, and a
// batch.
extern "C" __global__ void atomic_add_alone(detail::port to) {
  releases();
  acquires();
  detail::try_lone_call(to, detail::atomic_op::add, 1, order::acq_rel);
}

extern "C" __global__ void atomic_add(detail::binding at) {
  releases();
  acquires();
  detail::update_once<int>(at, detail::atomic_op::add, 1, order::acq_rel);
}

// This funnel learns at run time whether a member needs order, so it also has relaxed paths.
extern "C" __global__ void atomic_max_in_funnel(usher::atomic_ref<int> value) {
  RULE("some local_fence fence unless send");
  RULE("some local_fence acquire");
  value.fetch_max(1, order::acq_rel);
}

extern "C" __global__ void atomic_store(usher::atomic_ref<int> value) {
  releases();
  value.store(1, order::release);
}

extern "C" __global__ void atomic_load(usher::atomic_ref<int> value) {
  acquires();
  static_cast<void>(value.load(order::acquire));
}

extern "C" __global__ void atomic_compare_exchange(usher::atomic_ref<int> value, int expected) {
  releases();
  acquires();
  value.compare_exchange(expected, 1);
}

extern "C" __global__ void atomic_wait(usher::atomic_ref<int> value) {
  acquires();
  value.wait(0, order::acquire);
}

extern "C" __global__ void atomic_wait_for(usher::atomic_ref<int> value, usher::duration limit) {
  acquires();
  withdraws();
  static_cast<void>(value.wait_for(0, limit));
}

extern "C" __global__ void element_exchange(usher::atomic_array_ref<int> values) {
  releases();
  acquires();
  values[1].exchange(1);
}

extern "C" __global__ void mutex_lock(usher::mutex_ref lock) {
  acquires();
  lock.lock();
}

extern "C" __global__ void mutex_try_lock(usher::mutex_ref lock) {
  acquires();
  static_cast<void>(lock.try_lock());
}

extern "C" __global__ void mutex_try_lock_for(usher::mutex_ref lock, usher::duration limit) {
  acquires();
  withdraws();
  static_cast<void>(lock.try_lock_for(limit));
}

extern "C" __global__ void mutex_unlock(usher::mutex_ref lock) {
  releases();
  records_failure();
  lock.unlock();
}

extern "C" __global__ void semaphore_acquire(usher::counting_semaphore_ref permits) {
  acquires();
  permits.acquire();
}

extern "C" __global__ void semaphore_release(usher::counting_semaphore_ref permits) {
  releases();
  permits.release();
}

extern "C" __global__ void barrier_arrive(usher::barrier_ref meeting) {
  releases();
  acquires();
  meeting.arrive_and_wait();
}

extern "C" __global__ void barrier_arrive_as_team(usher::barrier_ref meeting) {
  releases();
  acquires();
  meeting.arrive_and_wait(usher::team::grid());
}

extern "C" __global__ void queue_push(usher::producer_ref<int> tasks) {
  acquires();
  // The task is written into a chunk, and fenced before the chunk is submitted.
  RULE("some write fence unless send");
  RULE("some fence send");
  tasks.push(1);
}

extern "C" __global__ void queue_take(detail::queue_port queue) {
  acquires();
  detail::take_chunk(queue, 1, 1);
}

// Who sees the end of a round sees what its tasks wrote.
extern "C" __global__ void queue_status(detail::queue_port queue) {
  RULE("some start acquire unless send");
  detail::refresh_status(queue, 0);
}

extern "C" __global__ void queue_next_round(usher::work_queue_ref<int> tasks,
                                            usher::barrier_ref meeting) {
  acquires();
  tasks.next_round(meeting);
}

extern "C" __global__ void queue_settle(usher::consumer<int>* taker) {
  releases();
  taker->done();
}

extern "C" __global__ void queue_cancel(usher::work_queue_ref<int> tasks) {
  releases();
  tasks.cancel();
}

// A tray's messages are fenced before its flag is set, on each way of sending.
extern "C" __global__ void pipe_ship(detail::pipe_port pipes, detail::full_tray tray) {
  RULE("some write fault");
  RULE("never write fault unless fence");
  detail::ship_trays(detail::whole_warp::here(), pipes, tray, 0);
}

extern "C" __global__ void pipe_send_at_once(detail::pipe_port pipes, const char* messages) {
  RULE("some start fault");
  RULE("never start fault unless fence");
  pipes.shape.stride |= 64;  // too long for a preview, whose store would count as a flag's
  detail::try_send_tray(detail::whole_warp::here(), pipes, 0, {pipes.sending(0).window},
                        {messages, 1, 0}, 0);
}

// With a preview, the fence lies between that and the flag.
extern "C" __global__ void pipe_send_preview(detail::pipe_port pipes, const char* messages) {
  RULE("some fault fault");
  RULE("never fault fault unless fence fault_fence");
  RULE("some fence fault");
  RULE("never fence write");
  detail::try_send_tray(detail::whole_warp::here(), pipes, 0, {pipes.sending(0).window},
                        {messages, 1, 0}, 0);
}

extern "C" __global__ void pipe_run(detail::pipe_port pipes, const char* messages, unsigned count) {
  RULE("some write fault");
  RULE("never write fault unless fence");
  detail::place_run(detail::whole_warp::here(), pipes, 0, messages, count, 0);
}

extern "C" __global__ void pipe_poll(detail::pipe_port pipes) {
  RULE("some start acquire");
  detail::claim_tray(detail::whole_warp::here(), pipes, {0});
}

// A wiped preview is out before the next window opens.
extern "C" __global__ void pipe_find_room(detail::pipe_port pipes) {
  RULE("some fault local_store");
  RULE("never fault local_store unless fault_fence");
  detail::find_room(detail::whole_warp::here(), pipes, 0);
}

// The same for the messages in a front, and the pipe's end.
extern "C" __global__ void mailbox_publish_end(detail::pipe_view pipe, detail::pipe_end end) {
  RULE("some start fault");
  RULE("never start fault unless fence");
  detail::publish_end(pipe, end, true);
}

extern "C" __global__ void mailbox_read_ends(detail::mailbox_port mail) {
  RULE("some acquire local_fence");
  RULE("never start poll");
  detail::read_ends(detail::whole_warp::here(), mail, 1, 1);
}

// It has the fences of the failure path, but neither releases nor acquires. The check must say so.
extern "C" __global__ void planted_relaxed_exchange(usher::atomic_ref<int> value) {
  releases();
  acquires();
  value.exchange(1, order::relaxed);
}
