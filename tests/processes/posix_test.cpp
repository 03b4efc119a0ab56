// What only POSIX has: files in /dev/shm, limits, forks and stopped processes.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <fstream>
#include <optional>

#include "processes/child.hpp"
#include "support/catch.hpp"

namespace usher::test {
namespace {

/// The defaults fit in 64 MB, and anything that does not fit is refused before it is touched.
void expect_room_for_the_defaults_only(const unique_name& name) {
  expect_error(
      errc::out_of_memory, [&] { return arbiter::create(name.text, {.pinned_bytes = 100 << 20}); },
      "/dev/shm");
  expect(!name.has_file());
  child guest{[&] {
    arbiter host = join(name);
    const buffer<char> all{host, 39 << 20, "all"};
    std::ranges::fill(all, 'x');
    atomic<int>{host, 0, "filled"}.store(1);
  }};
  arbiter host = arbiter::create(name.text, {.heartbeat_limit = 20s});
  expect(guest.wait() == 0);
  expect(atomic<int>{host, 0, "filled"}.load() == 1);
}

TEST_CASE("the file is private, and one that is not is refused", "[joining]") {
  const unique_name name;
  const mode_t mask = umask(0);
  const arbiter host = create(name);
  umask(mask);
  struct stat facts{};
  REQUIRE(stat(name.file.c_str(), &facts) == 0);
  CHECK((facts.st_mode & 0777) == 0600);
  REQUIRE(chmod(name.file.c_str(), 0660) == 0);
  expect_error(errc::system_error, [&] { return join(name); }, "not private");
}

TEST_CASE("another user can neither join nor plant a file", "[other_user]") {
  constexpr uid_t other = 65534;
  const unique_name name;
  const shared_count created;
  child stranger{[&] {
    if (geteuid() != 0 || setuid(other) != 0) std::_Exit(skipped);
    created.await();
    expect_error(errc::timed_out, [&] { return arbiter::join(name.text, {.join_limit = 50ms}); });
    expect(open(name.file.c_str(), O_RDONLY) < 0 && errno == EACCES);
  }};
  std::optional<arbiter> host = create(name);
  created.raise();
  const int result = stranger.wait();
  host.reset();
  if (result == skipped) skip("only root can become another user");
  CHECK(result == 0);

  std::ofstream{name.file} << "planted";
  REQUIRE(chmod(name.file.c_str(), 0600) == 0);
  REQUIRE(chown(name.file.c_str(), other, other) == 0);
  expect_error(errc::system_error, [&] { return create(name); }, "not private");
  expect_error(errc::system_error, [&] { return join(name); }, "not private");
}

TEST_CASE("a limit on file sizes is a clear error", "[joining]") {
  const unique_name name;
  child limited{[&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{64'000'000, 64'000'000};
    expect(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    expect_room_for_the_defaults_only(name);
  }};
  CHECK(limited.wait() == 0);
}

TEST_CASE("a /dev/shm of 64 MB is enough, and a full one is a clear error", "[small_shm]") {
  const unique_name name;
  child confined{[&] {
    // The mount is this process's alone, and ends with it.
    if (unshare(CLONE_NEWNS) != 0 ||
        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64000000") != 0) {
      std::_Exit(skipped);
    }
    expect_room_for_the_defaults_only(name);
    expect(std::filesystem::is_empty("/dev/shm"));
    std::ofstream filler{"/dev/shm/filler"};
    for (const std::string block(1 << 20, 'x'); filler << block;) {
    }
    expect_error(errc::out_of_memory, [&] { return create(name); }, "No space left");
    expect(!name.has_file());
  }};
  if (confined.wait() == skipped) skip("this user may not make a mount namespace");
  CHECK(confined.wait() == 0);
}

TEST_CASE("a guest's forked child does not hide its death", "[death]") {
  const unique_name name;
  const shared_count stage;
  child guest{[&] {
    arbiter host = join(name);
    mutex{host, "lock"}.lock();
    if (fork() == 0) {
      stage.raise();
      for (int nap = 0; nap < 60'000 && stage.value() < 2; ++nap) usleep(1000);
      std::_Exit(0);
    }
    sleep_until_killed();
  }};
  arbiter host = create(name);
  stage.await();
  REQUIRE(guest.kill());
  CHECK(mutex{host, "lock"}.try_lock_for(30s) == errc::owner_died);
  stage.raise();
}

TEST_CASE("a guest learns from the heartbeat that the arbiter's process is stopped", "[death]") {
  const unique_name name;
  child creator{[&] {
    const arbiter host = arbiter::create(name.text, {.pinned_bytes = 0});
    sleep_until_killed();
  }};
  arbiter host = join(name);
  const counting_semaphore none{host, 0};
  creator.signal(SIGSTOP);
  CHECK(none.try_acquire_for(20s) == errc::arbiter_dead);
}

TEST_CASE("an attach that fails half way leaves no participant, and uses no index", "[exits]") {
  child program{[] {
    arbiter host{{.local_bytes = std::size_t{1} << 36}};
    // There is address space for one more participant, and attach_all makes two.
    rlimit space{};
    getrlimit(RLIMIT_AS, &space);
    const rlimit tight{std::size_t{5} << 35, space.rlim_max};
    expect(setrlimit(RLIMIT_AS, &tight) == 0);
    for (int attempt = 0; attempt < 70; ++attempt)
      expect_error(errc::out_of_memory, [&] { host.attach_all(); }, "cannot map");
    const participant cpu = host.attach_cpu();
    expect(cpu.index() == 0 && cpu.name() == "cpu0", cpu.name());
    const work_queue<int> queue{host};
    expect_error(errc::out_of_range, [&] { queue.push_to(1, 7); });
  }};
  CHECK(program.wait() == 0);
}

}  // namespace
}  // namespace usher::test
