// Mailboxes: every message is handled once, by its owner, in its phase.
#include "primitives/mail_kernels.hpp"
#include "support/checks.hpp"

namespace test {
namespace {

namespace detail = usher::detail;

constexpr usher::mailbox_options short_pipes{.pinned_bytes = 16U << 10};

template <std::size_t Bytes>
void check_traffic(usher::arbiter& arbiter, const std::vector<usher::participant>& all,
                   const traffic& plan, const usher::mailbox_options& options = {},
                   usher::team_shape shape = small_team) {
  const auto parties = static_cast<u32>(all.size());
  const usher::mailbox<letter<Bytes>> mail{arbiter, parties, {}, options};
  const usher::local_buffer<u64> counts{arbiter, mail_counts};
  std::vector<send_letters<Bytes>> kernels;
  kernels.reserve(parties);
  for (u32 i = 0; i < parties; ++i)
    kernels.push_back({mail.ref(all[i], i), counts.ref(all[i]), plan});
  for (u32 i = 0; i < parties; ++i) launch_team(all[i], kernels[i], shape);
  arbiter.wait();

  const u32 messages = plan.per_phase * plan.phases;
  std::vector<std::vector<u64>> expected(parties, {0, 0, 0, messages});
  for (u32 number = 0; number < messages; ++number) {
    std::vector<u64>& owner = expected[plan.owner_of(number, parties)];
    ++owner[handled];
    owner[checksum] += mix(letter<Bytes>::make(number).key());
  }
  for (u32 i = 0; i < parties; ++i) {
    CAPTURE(Bytes, i, plan.per_phase, plan.owner);
    CHECK(counts.to_vector(all[i]) == expected[i]);
  }
}

TEST_CASE("a mailbox carries nothing, one message, or hundreds of times what its pipes hold") {
  rig rig;
  const auto many = static_cast<u32>(rig.sized(400'000, 1'000'000));
  for (const u32 owner : {traffic::anyone, 0U, 2U}) {
    for (const u32 count : {0U, 1U, many})
      check_traffic<4>(rig.arbiter, rig.participants, {count, 2, owner}, short_pipes);
  }
  check_traffic<4>(rig.arbiter, rig.participants, {many, 3}, {.pinned_bytes = 4U << 20});
}

TEST_CASE("a mailbox of one party needs no pipes") {
  rig rig;
  check_traffic<12>(rig.arbiter, {rig[0]}, {10'000, 3});
}

TEST_CASE("messages of 1 to 256 bytes arrive intact") {
  rig rig;
  constexpr usher::mailbox_options modest{.pinned_bytes = 256U << 10};
  check_traffic<1>(rig.arbiter, rig.participants, {100'001, 2}, modest);
  check_traffic<12>(rig.arbiter, rig.participants, {50'001, 2}, modest);
  check_traffic<256>(rig.arbiter, rig.participants, {10'001, 2}, modest);
}

TEST_CASE("blocks of any size share out their trays, in short phases and long ones") {
  rig rig;
  for (const unsigned threads : {7U, 33U, 100U, 481U}) {
    for (const u32 count : {70U, 5'000U}) {
      check_traffic<4>(rig.arbiter, rig.participants, {count, 10}, {}, {threads, 1});
      check_traffic<12>(rig.arbiter, rig.participants, {count, 10, 1}, short_pipes, {threads, 1});
    }
  }
}

template <std::size_t Bytes, u32 Parties = 3>
void check_around_front(rig& rig) {
  constexpr u32 front = detail::plan_mailbox(Parties, detail::stride_of<letter<Bytes>>,
                                             usher::mailbox_options{}.pinned_bytes)
                            .front_size;
  static_assert(front != 0);
  // The parties send in turn, and all to one. So each pipe to it gets an equal share.
  constexpr u32 full = Parties * front;
  const std::vector all(rig.participants.begin(), rig.participants.begin() + Parties);
  for (const u32 count : {full - Parties, full - 1, full + 1, 2 * full + front})
    check_traffic<Bytes>(rig.arbiter, all, {count, 3, Parties - 1});
}

TEST_CASE("a phase may end just before, at or after the end of a pipe's front") {
  rig rig;
  check_around_front<4>(rig);
  check_around_front<40>(rig);
  check_around_front<256>(rig);
  check_around_front<4, 2>(rig);  // the most messages that a front can have
}

TEST_CASE("fronts take only the memory that a mailbox's pipes leave") {
  for (const u32 parties : {2U, 3U, 8U, 36U, 37U, 256U}) {
    for (u64 bytes = u64{1280} * parties * parties; bytes < u64{1} << 32; bytes += bytes / 7) {
      const detail::mailbox_plan plan = detail::plan_mailbox(parties, 48, bytes);
      REQUIRE((plan.front_size == 0 || plan.pinned_bytes() <= bytes));
    }
  }
}

TEST_CASE("the numbers of a mailbox's phases wrap") {
  rig rig{{1, 1}};
  check_traffic<4>(rig.arbiter, rig.participants, {3, (1U << 16) + 2});
}

TEST_CASE("64 parties fit on default options") {
  usher::arbiter arbiter{{.heartbeat_limit = 60s}};
  std::vector<usher::participant> all;
  all.reserve(64);
  while (all.size() < 64) all.push_back(arbiter.attach_cpu());
  check_traffic<1>(arbiter, all, {20'000});
  check_traffic<4>(arbiter, all, {20'000});
  check_traffic<12>(arbiter, all, {20'000});
  check_traffic<256>(arbiter, all, {20'000});
}

TEST_CASE("a fast party's next phase does not reach a slow party's last") {
  rig rig;
  for (const u32 slow : {0U, 2U}) {
    check_traffic<12>(rig.arbiter, rig.participants,
                      {.per_phase = 200, .phases = 100, .slow_party = slow}, short_pipes);
  }
}

TEST_CASE("a handler sees what the sender wrote to a buffer before") {
  rig rig;
  constexpr u32 phases = 50;
  const usher::mailbox<u32> mail{rig.arbiter, 3, {}, short_pipes};
  const usher::buffer<u64> data{rig.arbiter, 9000};
  const usher::local_buffer<u64> counts{rig.arbiter, mail_counts};
  for (const usher::participant& p : rig.participants) counts.fill(p, 0);
  for (const usher::participant& p : rig.participants)
    launch_team(p, point_at_data{mail.ref(p, p.index()), data.ref(p), counts.ref(p), phases});
  rig.arbiter.wait();
  for (const usher::participant& p : rig.participants)
    CHECK(counts.to_vector(p) == std::vector<u64>{phases * data.size() / 3, 0, 0, 0});
}

TEST_CASE("a mailbox refuses wrong parties and sizes") {
  rig rig;
  const auto code_of = [](const auto& body) { return error_from(body).code(); };
  for (const u64 parties : {0U, 257U})
    CHECK(code_of([&] { usher::mailbox<u32>{rig.arbiter, parties}; }) == errc::invalid_argument);
  CHECK(contains(error_from([&] { usher::mailbox<u32>{rig.arbiter, 8, {}, short_pipes}; }).what(),
                 "mailbox_options::pinned_bytes"));

  const usher::mailbox<u32> mail{rig.arbiter, 2, {}, short_pipes};
  CHECK(mail.ref(rig[0], 1).party() == 1);
  CHECK(code_of([&] { static_cast<void>(mail.ref(rig[1], 2)); }) == errc::out_of_range);
  CHECK(code_of([&] { static_cast<void>(mail.ref(rig[1], 1)); }) == errc::invalid_argument);
  CHECK(code_of([&] { static_cast<void>(mail.ref(rig[0], 0)); }) == errc::invalid_argument);
}

TEST_CASE("a message for no party fails its sender, and the others hear of it") {
  rig rig;
  const usher::mailbox<letter<4>> mail{rig.arbiter, 3, "mail", short_pipes};
  const usher::local_buffer<u64> counts{rig.arbiter, mail_counts};
  // A broken mailbox gives no more refs, so all are taken first.
  std::vector<send_letters<4>> jobs;
  for (const usher::participant& p : rig.participants) {
    counts.fill(p, 0);
    jobs.push_back({mail.ref(p, p.index()),
                    counts.ref(p),
                    {.per_phase = 100'000, .owner = p.index() == 1 ? 3U : 1U}});
  }
  for (const usher::participant& p : rig.participants) launch_team(p, jobs[p.index()]);
  CHECK(error_from([&] { rig[1].wait(); }).code() == errc::out_of_range);
  CHECK(error_from([&] { rig[0].wait(); }).code() == errc::peer_failed);
  CHECK(error_from([&] { rig[2].wait(); }).code() == errc::peer_failed);
}

TEST_CASE("a party that was made whole gets none of a broken mailbox's old messages again") {
  rig rig;
  const bool has_fronts = GENERATE(false, true);
  const usher::mailbox<letter<4>> mail{
      rig.arbiter, 3, {}, has_fronts ? usher::mailbox_options{} : short_pipes};
  const usher::local_buffer<u64> counts{rig.arbiter, mail_counts};
  std::vector<send_letters<4>> jobs;
  for (const usher::participant& p : rig.participants) {
    counts.fill(p, 0);
    jobs.push_back({mail.ref(p, p.index()), counts.ref(p), {.per_phase = 30, .owner = 0}});
  }
  for (const usher::participant& p : rig.participants) launch_team(p, jobs[p.index()]);
  rig.arbiter.wait();

  jobs[2].plan.owner = 3;
  launch_team(rig[2], jobs[2]);
  CHECK(error_from([&] { rig[2].wait(); }).code() == errc::out_of_range);
  jobs[0].plan.owner = 1;
  for (int life = 0; life < 2; ++life) {
    launch_team(rig[0], jobs[0]);
    CHECK(error_from([&] { rig[0].wait(); }).code() == errc::peer_failed);
    rig.arbiter.recover();
    CHECK(counts.to_vector(rig[0])[handled] == 30);
  }
}

TEST_CASE("slow work on a front is no stall, at either end") {
  const bool sender_is_slow = GENERATE(false, true);
  until_prompt([&] {
    usher::arbiter arbiter{{.heartbeat_limit = 60s, .stall_limit = 800ms}};
    const std::array both{arbiter.attach_cpu(), arbiter.attach_cpu()};
    const usher::mailbox<u32> mail{arbiter, 2};
    longest_lap laps;
    u32 received = 0;
    // A tray would hold 1,024 of these, and the front holds them all.
    const auto work = [&](bool is_slow, u32 number) {
      if (!is_slow || number % 1024 != 0) return;
      sleep_for(200ms);
      laps.mark();
    };
    for (const usher::participant& p : both) {
      p.launch_team([&, mine = mail.ref(p, p.index())](const usher::team& all) {
        const auto produce = [&](auto& out) {
          for (u32 i = 0; mine.party() == 0 && i < 8000; ++i) {
            work(sender_is_slow, i);
            out.send(1, i);
          }
        };
        mine.deliver(all, produce, [&](u32 /*number*/) { work(!sender_is_slow, received++); });
      });
    }
    const errc code = error_from([&] { arbiter.wait(); }).code();
    await_idle({both.begin(), both.end()});
    if (laps.mark() > 0.4) return false;
    CHECK(code == errc::ok);
    CHECK(received == 8000);
    return true;
  });
}

TEST_CASE("a snapshot shows the parties that wait for one that has not come") {
  rig rig;
  const usher::mailbox<letter<4>> mail{rig.arbiter, 3, "mail", short_pipes};
  const usher::local_buffer<u64> counts{rig.arbiter, mail_counts};
  for (const usher::participant& p : rig.participants) counts.fill(p, 0);
  for (const usher::participant& p : rig.participants) {
    if (p.index() == 2) rig.await_waiters("mail", 2);
    launch_team(p, send_letters<4>{mail.ref(p, p.index()), counts.ref(p), {.per_phase = 3}});
  }
  rig.arbiter.wait();
  CHECK(rig.state_of("mail").waiters.empty());
}

}  // namespace
}  // namespace test
