#include "support/stage.hpp"

namespace test {
namespace {

/// The owners, under the names that `perform` uses. Host threads push without a producer.
struct owners {
  const usher::atomic<u64>& value;
  const usher::atomic_array<u64>& cells;
  const usher::mutex& lock;
  const usher::mutex_array& locks;
  const usher::counting_semaphore& permits;
  const usher::barrier& meeting;
  const usher::work_range& range;
  const usher::work_queue<chore>& queue;
  const usher::work_queue<chore>& feed;
  const usher::buffer<u64>& words;
};

}  // namespace

bool performance::has_ended(std::size_t step) const {
  return (peek(steps_[step]) & actor::ended) != 0;
}

errc performance::outcome(std::size_t step) const {
  await("step " + std::to_string(step) + " of a script", [&] { return has_ended(step); });
  return static_cast<errc>(peek(steps_[step]) >> 8 & 0xff);
}

std::vector<errc> performance::outcomes() const {
  std::vector<errc> all(count_);
  for (std::size_t step = 0; step < count_; ++step) all[step] = outcome(step);
  return all;
}

stage::stage(usher::arbiter& arbiter, const usher::work_queue_options& queue_options)
    : value{arbiter, 0, "value"},
      cells{arbiter, array_size, 0, "cells"},
      lock{arbiter, "lock"},
      locks{arbiter, array_size, "locks"},
      permits{arbiter, 1, "permits"},
      meeting{arbiter, 3, "meeting"},
      range{arbiter, 1000, "range"},
      queue{arbiter, "queue", queue_options},
      feed{queue.open_producer()},
      words{arbiter, 1024, "words"} {}

// A script that waits for a cue makes no usher call, so nothing else would end it.
stage::~stage() { poke(*words.data(), ~u64{0}); }

actor stage::actor_for(const usher::participant& who) const {
  return {value.ref(who),   cells.ref(who), lock.ref(who),  locks.ref(who), permits.ref(who),
          meeting.ref(who), range.ref(who), queue.ref(who), feed.ref(who),  words.ref(who)};
}

performance stage::play(const usher::participant& who, const script& acts, cast size) {
  return play(who, actor_for(who), acts, size);
}

performance stage::play(const usher::participant& who, actor refs, const script& acts, cast size) {
  refs.first_step = next_step_;
  refs.steps = acts.size();
  refs.whole_team = size == cast::whole_team;
  for (const act what : acts) poke(words[next_step_++], static_cast<u64>(what));
  launch_team(who, refs);
  return {&words[refs.first_step], acts.size()};
}

errc stage::on_host(act what) const {
  const owners on{value, cells, lock, locks, permits, meeting, range, queue, queue, words};
  u64 cues = 0;
  return perform(on, what, usher::detail::access::make<usher::team>(0U, 1U), cues);
}

void stage::cue() const { poke(words[0], peek(words[0]) + 1); }

}  // namespace test
