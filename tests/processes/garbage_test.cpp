// A guest writes seeded garbage into its own slots. It fails, and nobody else does.
#include <array>
#include <bit>
#include <random>
#include <span>

#include <usher/detail/post.hpp>

#include "processes/child.hpp"
#include "runtime/runtime.hpp"
#include "support/catch.hpp"

namespace usher::test {
namespace {

using namespace detail;
using detail::access;

struct vandal {
  vandal(const unique_name& name, u64 seed) : host{join(name)}, random{seed} {}

  [[nodiscard]] runtime& process() const { return *access::live_runtime_of(host); }

  void scribble(std::span<line> lines) {
    for (line& each : lines) wire_store(&each, line{random(), random()});
  }

  /// Small numbers pass more checks than random bits, and so reach further.
  u64 number() {
    const u64 bits = random();
    return random() % 4 == 0 ? bits >> random() % 64 : bits % 4;
  }

  arbiter host;
  std::mt19937_64 random;
};

bool is_refused(port to) { return wire_load(&to.wire->refusal) != 0; }

/// Runs `mischief` in a guest, while the creator's participant takes tickets and checks each.
template <class Mischief>
void survive(Mischief mischief) {
  const unique_name name;
  child guest{[&] { mischief(name); }};
  arbiter host = create(name);
  const participant cpu = host.attach_cpu();
  const atomic<u64> next{host};
  std::atomic<bool> over = false;
  std::atomic<u64> taken = 0;
  cpu.launch(1, [&, ref = next.ref(cpu)](std::size_t) {
    do {
      expect(ref.fetch_add(1) == taken++);
      std::this_thread::sleep_for(200us);
    } while (!over);
  });
  CHECK(guest.wait() == 0);
  over = true;
  host.wait();
  CHECK(next.load() == taken);
}

}  // namespace

TEST_CASE("random bits in any kind of slot or the ring fail that participant", "[garbage]") {
  survive([](const unique_name& name) {
    vandal guest{name, 1};
    const atomic<int> own{guest.host};
    for (int life = 0; life < 40; ++life) {
      const participant cpu = guest.host.attach_cpu();
      const port to = access::backend_of(cpu)->port_to(no_object);
      await([&] {
        if (life % 4 == 0) {
          for (call_slot& slot : to.wire->calls) {
            guest.scribble(slot.cells);
            guest.scribble({&slot.head, 1});
          }
        } else if (life % 4 == 1) {
          for (u32 slot = call_slots; slot < call_slots + warp_slots; ++slot) {
            guest.scribble({slot_lines::of(*to.wire, slot).cells, slot_cells});
            guest.scribble({slot_lines::of(*to.wire, slot).head, 1});
          }
        } else if (life % 4 == 2) {
          for (park_slot& slot : to.wire->parks) {
            guest.scribble({&slot.terms, 1});
            guest.scribble({&slot.head, 1});
          }
        } else {
          guest.scribble(to.wire->ring);
        }
        return is_refused(to);
      });
      expect(status{error_of([&] { cpu.wait(); }).code()}.failed());
      expect(own.fetch_add(1) == life, "the process's other slots still work");
    }
  });
}

TEST_CASE("well-formed requests with random contents cannot harm the arbiter", "[garbage]") {
  survive([](const unique_name& name) {
    struct target {
      const object& entry;
      std::vector<op> codes;
    };
    for (u64 seed = 0; seed < 4; ++seed) {
      vandal guest{name, seed};
      for (int life = 0; life < 12; ++life) {
        const atomic_array<u32> array{guest.host, 3};
        const mutex_array locks{guest.host, 3};
        const counting_semaphore permits{guest.host, 1};
        const barrier gate{guest.host, 2};
        const object queue{
            guest.host,
            {},
            {.kind = "work_queue", .element_bytes = 8, .size = 100, .pinned_bytes = 32 << 10}};
        const std::array<target, 5> targets{{
            {access::object_of(array),
             {atomic_op::load, atomic_op::exchange, atomic_op::compare_exchange, atomic_op::add,
              atomic_op::min, atomic_op::max, atomic_op::bit_and, atomic_op::bit_or,
              atomic_op::bit_xor, atomic_op::wait}},
            {access::object_of(locks),
             {lock_op::acquire, lock_op::release, lock_op::abandon, lock_op::recover}},
            {access::object_of(permits), {lock_op::acquire, lock_op::release}},
            {access::object_of(gate), {barrier_op::arrive, barrier_op::await}},
            {queue,
             {queue_op::reserve, queue_op::take, queue_op::settle, queue_op::close,
              queue_op::cancel, queue_op::reset, queue_op::open_producer,
              queue_op::close_producer}},
        }};
        const participant cpu = guest.host.attach_cpu();
        const backend& sender = *access::backend_of(cpu);
        for (int sent = 0; !is_refused(sender.port_to(no_object)); ++sent) {
          expect(sent < 100'000, "no request was ever refused");
          const target& aim = targets.at(guest.random() % targets.size());
          const port to = sender.port_to(aim.entry.host().to.handle);
          const op code = aim.codes.at(guest.random() % aim.codes.size());
          const operands with{static_cast<u32>(guest.number()), guest.number(), guest.number()};
          if (guest.random() % 64 == 0) {
            post(solo{}, to, with.index % 8, with.value);
          } else {
            call(to, guest.random() % 64 == 0 ? op{static_cast<slot_op>(guest.random())} : code,
                 with, memory_order::relaxed);
          }
        }
      }
    }
  });
}

TEST_CASE("garbage in the control box fails that process's host threads", "[garbage]") {
  survive([](const unique_name& name) {
    for (u64 seed = 0; seed < 16; ++seed) {
      vandal guest{name, seed};
      const atomic_array<u32> own{guest.host, 3};
      const port to = guest.process().host()->port_to(no_object);
      control_box& box =
          guest.process().shared().boxes.at(guest.process().connection().process_index());
      control_request& asked = box.request;
      for (int sent = 0; !is_refused(to); ++sent) {
        expect(sent < 100'000, "no request was ever refused");
        std::array<u64, sizeof(control_request) / sizeof(u64)> bits{};
        std::ranges::generate(bits, std::ref(guest.random));
        asked = std::bit_cast<control_request>(bits);
        if (guest.random() % 32 != 0) {
          constexpr std::array orders{command::open,       command::open,      command::close,
                                      command::add_member, command::find_hold, command::transfer,
                                      command::collect,    command::snapshot};
          asked.what = orders.at(guest.random() % orders.size());
          asked.participant = guest.random() % 32 == 0
                                  ? 0
                                  : host_channel(guest.process().connection().process_index());
          asked.number = guest.random() % 8 == 0 ? guest.number() : 0;
          asked.length = guest.number();
          asked.bulk.first = guest.number();
          if (guest.random() % 2 == 0) asked.handle = access::object_of(own).host().to.handle;
          constexpr std::array kinds{
              "atomic",  "atomic_array", "mutex",      "mutex_array", "counting_semaphore",
              "barrier", "buffer",       "work_range", "work_queue",  "tally",
              "none"};
          asked.spec = {kinds.at(guest.random() % kinds.size()),
                        static_cast<scalar>(guest.random() % 7),
                        static_cast<u32>(guest.number()),
                        guest.number(),
                        guest.number(),
                        0,
                        guest.number()};
        }
        const u64 number = fetch_add(&box.asked, 1) + 1;
        for (u32 rounds = 0; load(&box.answered) != number; ++rounds) nap(rounds, 0);
      }
      expect_error(errc::protocol_error, [&] { return atomic<int>{guest.host}; });
    }
  });
}

}  // namespace usher::test
