#include <usher/detail/queue_owner.hpp>

#include <cstring>
#include <utility>

#include <usher/detail/queue_deques.hpp>
#include <usher/detail/setup.hpp>

#include "runtime/open_object.hpp"
#include "services/queue_pipes.hpp"
#include "services/queue_report.hpp"

namespace usher::detail {
namespace {

u64 ask(const object& queue, queue_op code, u64 value = 0) {
  const port to = queue.host().to;
  return require(to, call(to, code, {0, value}, memory_order::acq_rel));
}

queue_port make_port(const object& queue, const std::shared_ptr<backend>& who, u32 round) {
  const auto& [at, bytes] = queue.live().bind(who);
  const u32 stride = queue.spec().element_bytes;
  const u32 deques = deques_for(who->is_gpu(), who->info().processors);
  // The pipes' trays come last, if that leaves the deques their least. Otherwise it uses the pool.
  const u64 trays = staging_bytes(queue.spec());
  const bool stages = at.to.host == 0 && trays != 0 &&
                      bytes >= at.zeroed + u64{deques} * (stack_bytes / 2) + trays + 256;
  const u64 deques_end = stages ? (bytes - trays) / 256 * 256 : bytes;
  const u64 capacity = smaller<u64>((deques_end - at.zeroed) / deques / stride, max_deque_tasks);
  // A multiprocessor has four schedulers. Work must start to leave before they are all busy.
  const u32 saturation = who->info().processors * (who->is_gpu() ? 3 : 1);
  return {at,         who->region_base() + queue.live().pinned_offset(),
          round,      stride,
          deques,     static_cast<u32>(capacity),
          saturation, stages ? static_cast<u32>(deques_end) : 0};
}

/// Helps a cancelled round to its end. A consumer that is no longer polled keeps its participant's
/// deques alive, and one that belongs to the caller will not be polled before the caller returns.
void drop_idle_tasks(const object& queue, u32 round) {
  for (const std::shared_ptr<backend>& who : queue.live().users()) {
    if (who->is_gpu() || who->has_failed()) continue;
    const queue_port q = make_port(queue, who, round);
    if (who->caller_holds_task_of(q.at.to.handle)) {
      queue.fail(errc::not_finished,
                 "the calling thread still holds a task of the cancelled round");
    }
    if (prepare(q.at) != errc::ok) continue;
    for (u32 which = 0; which < q.deques; ++which) {
      const deque_view view = view_deque(solo{}, q, which);
      // If this fails, so has the participant or the run, and the caller hears of that.
      if (view.seen.offers(round))
        send_from_deque(solo{}, q, view, view.seen.count(), sender::hand_back);
    }
  }
}

/// Shows the arbiter that a host thread waits for the round, which makes a stall of it visible.
class watching_scope {
 public:
  explicit watching_scope(port to) : to_{to} { post_to_queue(to_, queue_post::watching, 1); }
  ~watching_scope() { post_to_queue(to_, queue_post::watching, ~u64{0}); }
  watching_scope(const watching_scope&) = delete;
  watching_scope& operator=(const watching_scope&) = delete;

 private:
  port to_;
};

}  // namespace

queue_owner::queue_owner(arbiter& owner, const object_name& name, const object_spec& spec)
    : object_{owner, name, spec}, round_{static_cast<u32>(ask(object_, queue_op::current_round))} {}

u32 queue_owner::present_round() const {
  return load(&round_) + wire_load(reinterpret_cast<u32*>(object_.pinned() + opened_rounds_at));
}

queue_port queue_owner::port_for(const participant* who) const {
  return make_port(object_, who == nullptr ? object_.owner().host() : access::backend_of(*who),
                   present_round());
}

errc queue_owner::try_push(task_bytes tasks, u32 destination, std::size_t& pushed) const {
  const profiler_range range{"usher::push"};
  const queue_port q = port_for(nullptr);
  u32 most = chunk_bytes / q.stride;
  for (pushed = 0; pushed != tasks.count;) {
    const auto count = static_cast<u32>(smaller<u64>(tasks.count - pushed, most));
    const char* source = static_cast<const char*>(tasks.data) + pushed * tasks.each;
    const errc cause =
        send_chunk(solo{}, q, {count, destination, sender::host, false, 0}, [&](task_ring chunk) {
          for (std::size_t i = 0; i < count; ++i) {
            std::memcpy(chunk.base + i * q.stride, source + i * tasks.each, tasks.each);
          }
        });
    if (cause == errc::full && count > 1) {
      most = count / 2;  // fill what room there is
      continue;
    }
    if (cause != errc::ok) return cause;
    pushed += count;
  }
  return flush_posts(q.at.to);
}

void queue_owner::push(task_bytes tasks, u32 destination) const {
  std::size_t pushed = 0;
  const errc cause = try_push(tasks, destination, pushed);
  if (cause == errc::ok) return;
  object_.owner().require_running();
  object_.fail(cause, "the first " + std::to_string(pushed) + " of " + std::to_string(tasks.count) +
                          " tasks went in");
}

void queue_owner::close() const {
  const profiler_range range{"usher::close"};
  ask(object_, queue_op::close, present_round());
}

void queue_owner::reset() const {
  const profiler_range range{"usher::reset"};
  const port to = object_.host().to;
  const u32 next = load(&round_) + 1;
  // After a cancel, workers may still be finishing the tasks that they had begun.
  for (waiter patience;; require(to, patience.pause(to, 0))) {
    const reply answer = call(to, queue_op::reset, {0, next}, memory_order::acq_rel);
    if (answer.code == errc::retry) {
      drop_idle_tasks(object_, present_round());
      continue;
    }
    require(to, answer);
    store(&round_, next);
    return;
  }
}

errc queue_owner::wait(u64 limit) const {
  const profiler_range range{"usher::wait"};
  const queue_port q = port_for(nullptr);
  require(q.at.to, prepare(q.at));
  const watching_scope watching{q.at.to};
  const u64 start = now();
  for (waiter patience;; require(q.at.to, patience.pause(q.at.to, 0))) {
    const reply news = round_status(q, 0);
    if (news.code == errc::finished || news.code == errc::cancelled) return news.code;
    if (!goes_on(news.code)) require(q.at.to, news);
    if (now() - start >= limit) return errc::timed_out;
  }
}

queue_stats queue_owner::stats() const {
  object_.owner().control({.what = command::sync});  // workers post their counts
  queue_report report;
  object_.read({}, std::as_writable_bytes(std::span{&report, 1}));
  const region& shared = object_.owner().shared();
  const u64 stride = object_.spec().element_bytes;
  queue_stats stats{{}, report.peak_pool_tasks * stride};
  for (u32 index = 0; index < max_channels; ++index) {
    const queue_report::row& row = report.rows.at(index);
    if (row.listed == 0 && row.tasks == 0) continue;
    stats.participants.push_back({shared.name_of(make_caller(shared.host.machine, index)),
                                  row.tasks, row.stolen, row.peak_tasks * stride});
  }
  return stats;
}

bool queue_owner::list(const std::function<void(u32, const std::byte*, u32)>& add) const {
  object_.owner().control({.what = command::sync});  // workers post that they have left
  listed_piece piece{};
  for (u64 number = 0, version = 0;; ++number) {
    object_.owner().transfer(object_.host().to.handle, {queue_op::list, number}, {},
                             std::as_writable_bytes(std::span{&piece, 1}));
    if (std::exchange(version, piece.head.version) != piece.head.version && number != 0)
      return false;
    if (number >= piece.head.pieces) return true;
    add(piece.head.destination, piece.tasks.data(), piece.head.count);
  }
}

producer_token::producer_token(const queue_owner& queue)
    : queue_{queue.entry().share()},
      number_{static_cast<u32>(ask(queue_, queue_op::open_producer))} {}

producer_token& producer_token::operator=(producer_token&& other) noexcept {
  if (this == &other) return *this;
  close();
  queue_ = std::move(other.queue_);
  number_ = other.number_;
  open_ = other.open_;
  return *this;
}

// NOLINTNEXTLINE(bugprone-exception-escape): `queue_` throws only once it has been moved from
void producer_token::close() noexcept {
  if (queue_.was_moved() || !open_ || queue_.owner().is_inherited()) return;
  open_ = false;
  // A failure here has already ended the queue or the run.
  call(queue_.host().to, queue_op::close_producer, {0, number_}, memory_order::release);
}

queue_port producer_token::port_for(const participant& who) const {
  return make_port(queue_, access::backend_of(who), 0);
}

}  // namespace usher::detail
