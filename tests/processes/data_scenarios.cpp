// The scenarios in which data moves in bulk: mail, tallies, and whole arrays.
#include <limits>
#include <vector>

#include "processes/expect.hpp"
#include "processes/scenarios.hpp"

namespace usher::test {
namespace {

using std::uint32_t;
using std::uint64_t;

void mail_reaches_its_owners(const member& me) {
  constexpr uint32_t each = 3000;
  const mailbox<uint32_t> mail{me.host, me.count, "mail", {.pinned_bytes = 64U << 10}};
  const local_buffer<uint32_t> seen{me.host, each};
  me.cpu.launch_team([box = mail.ref(me.cpu, me.rank), counts = seen.ref(me.cpu)](const team& all) {
    for (const uint32_t length : {each, 0U, 1U}) {
      const uint64_t sent = box.deliver(
          all,
          [&](auto& out) {
            for (uint64_t i = all.rank(); i < uint64_t{length} * box.parties(); i += all.size())
              out.send(static_cast<unsigned>(i / length), static_cast<uint32_t>(i % length));
          },
          [&](uint32_t i) { counts.at(i).fetch_add(1); });
      expect(sent == uint64_t{length} * box.parties() * box.parties());
    }
  });
  std::vector<uint32_t> expected(each, me.count);
  expected[0] *= 2;
  expect(seen.to_vector(me.cpu) == expected);
  me.meet();
}

void tallies_are_read_as_one(const member& me) {
  constexpr uint64_t size = 5000;  // several transfers
  const tally<uint64_t> sums{me.host, size, reduction::sum, "sums"};
  const tally<float> least{me.host, 2, reduction::min, "least"};
  for (const uint64_t launches : {2U, 1U}) {
    for (uint64_t launch = 0; launch < launches; ++launch) {
      me.cpu.launch(size, [&, sum = sums.ref(me.cpu), low = least.ref(me.cpu)](std::size_t i) {
        sum.accumulate(i, i);
        low.accumulate(0, -static_cast<float>(me.rank * launches));
      });
      me.host.wait();
    }
    me.meet();
    const std::vector<uint64_t> totals = sums.to_vector();
    for (uint64_t i = 0; i < size; ++i) expect(totals[i] == i * launches * me.count);
    const auto lowest = -static_cast<float>((me.count - 1) * launches);
    expect(least.to_vector() == std::vector{lowest, std::numeric_limits<float>::infinity()});
    me.meet();
    if (me.is_last()) sums.clear();
    if (me.rank == 0) least.clear();
    me.meet();
  }
}

void tally_bytes_are_handed_in(const member& me) {
  constexpr uint64_t size = (1 << 21) + 3;  // past a CPU's cache, so small adds go to bytes
  constexpr uint64_t adds = 1000;           // enough to overflow one
  const tally<uint64_t> counts{me.host, size, reduction::sum, "counts"};
  me.cpu.launch(adds, [count = counts.ref(me.cpu)](std::size_t i) {
    count.accumulate(size - 1, 1);
    count.accumulate(size - 2, i);
  });
  me.host.wait();
  me.meet();
  std::vector<uint64_t> last(3);
  counts.copy_to(last, size - 3);
  expect(last == std::vector<uint64_t>{0, adds * (adds - 1) / 2 * me.count, adds * me.count});
  me.meet();
}

void arrays_move_in_bulk(const member& me) {
  constexpr uint64_t each = 5000;
  const atomic_array<uint32_t> array{me.host, each * me.count + 1, 0, "bulk"};
  if (me.is_last()) array.fill(77);
  me.meet();
  array.copy_from(std::vector<uint32_t>(each, me.rank), each * me.rank);
  me.meet();
  const std::vector<uint32_t> all = array.to_vector();
  for (uint64_t i = 0; i + 1 < all.size(); ++i) expect(all[i] == i / each);
  expect(all.back() == 77);
}

void arrays_are_reduced(const member& me) {
  if (!me.one_machine) return;
  const exchange<int> rows{me.host, me.count, 64, "rows"};
  const local_buffer<int> values{me.host, 200};
  values.fill(me.cpu, 1 << me.rank);
  me.cpu.launch_team([mine = rows.ref(me.cpu, me.rank), own = values.ref(me.cpu)](const team& all) {
    mine.reduce(all, own, reduction::sum);
  });
  expect(values.to_vector(me.cpu) == std::vector<int>(200, (1 << me.count) - 1));
}

}  // namespace

void move_data_every_way(const member& me) {
  mail_reaches_its_owners(me);
  tallies_are_read_as_one(me);
  tally_bytes_are_handed_in(me);
  arrays_move_in_bulk(me);
  arrays_are_reduced(me);
}

}  // namespace usher::test
