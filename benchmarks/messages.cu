// Small messages on their way to their owners, through a mailbox and with push_to.
#include <numeric>

#include "bare.hpp"
#include "cases.hpp"
#include "cuda_support.cuh"

namespace bench {
namespace {

using std::uint32_t;
using std::uint64_t;
using usher::participant;

constexpr uint32_t elements = 1U << 20;

struct alignas(8) update {
  uint32_t element;
  uint32_t amount;
};

__host__ __device__ uint32_t scrambled(uint32_t x) {
  x = (x ^ x >> 15) * 0x9e37'79b1U;
  x = (x ^ x >> 13) * 0x85eb'ca6bU;
  return x ^ x >> 16;
}

/// Chooses any party but `me`, by the high bits of `dice`.
__device__ uint32_t another(uint32_t dice, uint32_t me, uint32_t parties) {
  const uint32_t other = __umulhi(dice, parties - 1);
  return other >= me ? other + 1 : other;
}

/// With `skewed`, party 0 sends nothing, and gets nine in ten of the others' messages.
struct scatter {
  usher::mailbox_ref<update> mail;
  usher::local_buffer_ref<uint32_t> table;
  uint32_t count;
  bool skewed;

  __device__ void operator()(const usher::team& all) const {
    const uint32_t me = mail.party();
    mail.deliver(
        all,
        [&](auto& out) {
          for (auto i = static_cast<uint32_t>(all.rank()); i < count;
               i += static_cast<uint32_t>(all.size())) {
            const uint32_t dice = scrambled(i * mail.parties() + me);
            uint32_t to = another(dice, me, mail.parties());
            if (skewed && mail.parties() > 2)
              to = dice % 10 != 0 ? 0 : 1 + another(dice, me - 1, mail.parties() - 1);
            out.send(to, {dice % elements, i % 4 + 1});
          }
        },
        [&](const update& u) { table.at(u.element).fetch_add(u.amount); });
  }
};

constexpr uint32_t phases = 2000;
constexpr uint32_t step_messages = 1000;

struct halo {
  uint32_t words[8];
};

struct exchange_halos {
  usher::mailbox_ref<halo> mail;
  usher::local_buffer_ref<uint32_t> table;
  uint32_t count;

  __device__ void operator()(const usher::team& all) const {
    for (uint32_t phase = 0; phase < phases; ++phase) {
      mail.deliver(
          all,
          [&](auto& out) {
            for (auto i = static_cast<uint32_t>(all.rank()); i < count;
                 i += static_cast<uint32_t>(all.size())) {
              out.send(another(scrambled(i + phase), mail.party(), mail.parties()),
                       {{i, 1, 2, 3, 4, 5, 6, phase}});
            }
          },
          [&](const halo& h) { table.at(h.words[0]).fetch_add(h.words[7] == phase ? 1 : 0); });
    }
  }
};

struct meet_often {
  usher::barrier_ref barrier;

  __device__ void operator()(const usher::team& all) const {
    for (uint32_t phase = 0; phase < phases; ++phase) barrier.arrive_and_wait(all);
  }
};

/// An update with no amount is the seed of a stream of others.
struct spray {
  static constexpr uint32_t per_seed = 256;

  usher::work_queue_ref<update> queue;
  usher::local_buffer_ref<uint32_t> table;
  uint32_t parties;

  __device__ void operator()(const usher::team& /*all*/) const {
    queue.drain([&](const update& u, usher::worker<update>& worker) {
      if (u.amount != 0) {
        table.at(u.element).fetch_add(u.amount);
        return;
      }
      for (uint32_t i = 0; i < per_seed; ++i) {
        const uint32_t dice = scrambled(u.element * per_seed + i);
        worker.push_to(__umulhi(dice, parties), {dice % elements, i % 4 + 1});
      }
    });
  }
};

struct pass_on {
  usher::work_queue_ref<uint32_t> queue;
  usher::local_buffer_ref<uint32_t> table;
  uint32_t next;

  __device__ void operator()(const usher::team& /*all*/) const {
    queue.drain([&](uint32_t left, usher::worker<uint32_t>& worker) {
      table.at(0).fetch_add(1);
      if (left > 1) worker.push_to(next, left - 1);
    });
  }
};

/// Four partitions or every card, each with a table that messages add to.
struct owners {
  explicit owners(const suite& run) : parts{run.attach_every_card(arbiter, 4)} {}

  /// Seconds to run `kernel_for(participant)` on each, which must add `expected` to the tables.
  template <class Make>
  double time(uint64_t expected, Make kernel_for, usher::team_shape shape = {}) {
    std::vector<decltype(kernel_for(parts[0]))> kernels;
    for (const participant& p : parts) {
      table.fill(p, 0);
      kernels.push_back(kernel_for(p));
    }
    const double seconds = seconds_for([&] {
      for (const participant& p : parts) launch_small_blocks(p, kernels[p.index()], shape);
      arbiter.wait();
    });
    const std::vector<uint32_t> all = table.gather();
    verify(std::accumulate(all.begin(), all.end(), uint64_t{0}) == expected, "the messages");
    return seconds;
  }

  /// These need no second kernel with capped registers.
  template <class Kernel>
  static void launch_small_blocks(const participant& p, Kernel kernel, usher::team_shape shape) {
    p.launch_team<Kernel, usher::detail::this_compiler, std::false_type>(kernel, shape);
  }

  double messages_per_second(const usher::mailbox<update>& mail, uint32_t bits, bool skewed) {
    const uint32_t senders = count() - (skewed ? 1 : 0);
    const uint32_t each = (1U << bits) / senders / 4 * 4;
    const auto kernel_for = [&](const participant& p) {
      return scatter{mail.ref(p, p.index()), table.ref(p), skewed && p.index() == 0 ? 0 : each,
                     skewed};
    };
    return senders * each / time(uint64_t{senders} * each / 4 * 10, kernel_for);
  }

  /// The link's rate in updates. All partitions share one link, and each card has its own.
  [[nodiscard]] double link_rate(const suite& run) {
    if (!whole) whole = run.cards == 1 ? arbiter.attach_gpu(0) : parts.front();
    return bare_two_way_bandwidth(*whole) / sizeof(update);
  }

  [[nodiscard]] uint32_t count() const { return static_cast<uint32_t>(parts.size()); }

  usher::arbiter arbiter;
  std::vector<participant> parts;
  usher::local_buffer<uint32_t> table{arbiter, elements};
  std::optional<participant> whole;
};

}  // namespace

void mailbox_throughput(suite& run) {
  owners all{run};
  const usher::mailbox<update> mail{all.arbiter, all.count()};
  const std::vector<summary> rates = suite::interleave(
      {[&] { return all.link_rate(run); }, [&] { return all.messages_per_second(mail, 26, false); },
       [&] { return all.messages_per_second(mail, 22, false); },
       [&] { return all.messages_per_second(mail, 28, false); }});
  run.add({"mailbox_throughput", "messages/s", rates[1], rates[0], run.on_one_card(at_least(0.7))});
  run.add({"mailbox_growth", "messages/s", rates[3], rates[2], at_least(1)});
}

void mailbox_skewed(suite& run) {
  owners all{run};
  const usher::mailbox<update> mail{all.arbiter, all.count()};
  run.compare(
      "mailbox_skewed", "messages/s", [&] { return all.messages_per_second(mail, 26, true); },
      [&] { return all.link_rate(run); }, run.on_one_card(at_least(0.4)));
}

void mailbox_step(suite& run) {
  constexpr usher::team_shape as_barrier_step{256, 1};
  owners all{run};
  const usher::mailbox<halo> mail{all.arbiter, all.count()};
  const usher::barrier barrier{all.arbiter, all.count()};
  const auto phase_of = [&](uint32_t count) {
    const auto kernel_for = [&](const participant& p) {
      return exchange_halos{mail.ref(p, p.index()), all.table.ref(p), count};
    };
    return all.time(uint64_t{phases} * count * all.count(), kernel_for, as_barrier_step) * 1e6 /
           phases;
  };
  const auto meeting = [&](const participant& p) { return meet_often{barrier.ref(p)}; };
  const std::vector<summary> times =
      suite::interleave({[&] { return all.time(0, meeting, as_barrier_step) * 1e6 / phases; },
                         [&] { return phase_of(step_messages); }, [&] { return phase_of(0); }});
  run.add({"mailbox_step", "us", times[1], times[0], run.on_one_card(at_most(2))});
  run.add({"mailbox_step_empty", "us", times[2], times[0]});
}

void push_to_spray(suite& run) {
  constexpr uint32_t tasks = 1U << 26;
  owners all{run};
  std::vector<update> seeds(tasks / spray::per_seed);
  for (uint32_t i = 0; i < seeds.size(); ++i) seeds[i] = {i, 0};
  const auto tasks_per_second = [&] {
    const usher::work_queue<update> queue{all.arbiter};
    queue.push(seeds);
    queue.close();
    return tasks / all.time(uint64_t{tasks} / 4 * 10, [&](const participant& p) {
      return spray{queue.ref(p), all.table.ref(p), all.count()};
    });
  };
  run.compare(
      "push_to_spray", "tasks/s", tasks_per_second, [&] { return all.link_rate(run); },
      run.on_one_card(at_least(0.3)));
}

void push_to_hop(suite& run) {
  constexpr uint32_t hops = 10'000;
  owners all{run};
  const auto microseconds_per_hop = [&] {
    const usher::work_queue<uint32_t> queue{all.arbiter};
    queue.push_to(0, hops);
    queue.close();
    return 1e6 / hops * all.time(hops, [&](const participant& p) {
      return pass_on{queue.ref(p), all.table.ref(p), (p.index() + 1) % all.count()};
    });
  };
  run.compare(
      "push_to_hop", "us", microseconds_per_hop, [&] { return bare_round_trip(all.parts[0], 0); },
      run.on_one_card(at_most(3)));
}

}  // namespace bench
