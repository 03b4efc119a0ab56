// usher inside a program that binds its threads, takes signals, forks, exits, or has few
// descriptors.
#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <fstream>

#include "processes/child.hpp"
#include "support/catch.hpp"

namespace usher::test {
namespace {

void bind_to_one_core() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(static_cast<unsigned>(sched_getcpu()), &one);
  expect(sched_setaffinity(0, sizeof one, &one) == 0);
}

int count_cores() {
  cpu_set_t cores;
  expect(sched_getaffinity(0, sizeof cores, &cores) == 0);
  return CPU_COUNT(&cores);
}

TEST_CASE("usher's threads have the process's cores, though their creator has one", "[hosting]") {
  const int cores = count_cores();
  child program{[cores] {
    bind_to_one_core();
    arbiter host{small_options()};
    host.attach_cpu().launch(1, [cores](std::size_t) { expect(count_cores() == cores); });
    host.wait();
    expect(count_cores() == 1);
  }};
  CHECK(program.wait() == 0);
}

TEST_CASE("a process that starts on one core is told so, once", "[hosting]") {
  const unique_name log;
  child program{[&] {
    bind_to_one_core();
    expect(dup2(creat(log.file.c_str(), S_IRUSR | S_IWUSR), STDERR_FILENO) >= 0);
    expect(std::freopen("/dev/null", "w", stdout) != nullptr);
    execl("/proc/self/exe", "processes_test", "[.two_arbiters]", nullptr);
    expect(false, "cannot run the test again");
  }};
  CHECK(program.wait() == 0);
  std::ifstream lines{log.file};
  int warnings = 0;
  for (std::string line; std::getline(lines, line);)
    warnings += line.find("only one core") != std::string::npos ? 1 : 0;
  CHECK(warnings == 1);
}

TEST_CASE("two arbiters start, for the test of the warning", "[.two_arbiters]") {
  for (int i = 0; i < 2; ++i) CHECK(arbiter{small_options()}.snapshot().objects.empty());
}

TEST_CASE("usher's threads take no signal that is sent to the process", "[hosting]") {
  const int number = GENERATE(SIGTERM, SIGINT, SIGHUP, SIGUSR1);
  const unique_name name;
  child program{[&] {
    arbiter host = create(name);
    host.attach_cpu(2);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
    std::signal(number, SIG_DFL);
    kill(getpid(), number);
    std::this_thread::sleep_for(50ms);
    int got = 0;
    expect(sigwait(&wanted, &got) == 0 && got == number);
  }};
  CHECK(program.wait() == 0);
}

/// How many pages the arbiter's thread has been the first to touch.
std::size_t page_faults_of_arbiter() {
  for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
    std::ifstream fields{thread.path() / "stat"};
    std::string field;
    if (!(fields >> field >> field) || field != "(usher-arbiter)") continue;
    for (int number = 3; number <= 10; ++number) fields >> field;
    return std::stoul(field);
  }
  throw std::runtime_error{"the arbiter has no thread"};
}

TEST_CASE("the arbiter's thread does not touch the pages of a new buffer", "[hosting]") {
  child program{[] {
    constexpr std::size_t bytes = std::size_t{64} << 20;
    expect(prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL) == 0);
    arbiter host{{.pinned_bytes = 2 * bytes, .heartbeat_limit = 20s}};
    const buffer<char> first{host, 1};
    const std::size_t before = page_faults_of_arbiter();
    const buffer<char> large{host, bytes};
    const std::size_t touched = page_faults_of_arbiter() - before;
    expect(touched < bytes / static_cast<std::size_t>(getpagesize()) / 2,
           "it touched " + std::to_string(touched) + " pages");
    expect(large[0] == 0 && large[bytes - 1] == 0);
  }};
  CHECK(program.wait() == 0);
}

TEST_CASE("with too few file descriptors, creating an arbiter says so", "[exits]") {
  const unique_name name;
  child program{[&] {
    const int lowest_free = dup(STDIN_FILENO);
    close(lowest_free);
    for (const int spare : {1, 0}) {
      const rlimit few{static_cast<rlim_t>(lowest_free + spare),
                       static_cast<rlim_t>(lowest_free + spare)};
      expect(setrlimit(RLIMIT_NOFILE, &few) == 0);
      const error thrown = error_of([&] { create(name); });
      expect(
          spare == 1 ? thrown.code() == errc::ok : thrown.detail().ends_with("Too many open files"),
          thrown.what());
    }
  }};
  CHECK(program.wait() == 0);
}

TEST_CASE("a forked child exits without its parent's arbiter, or its pinned memory", "[exits]") {
  const bool named = GENERATE(false, true);
  const unique_name name;
  child program{[&] {
    static arbiter host = named ? create(name) : arbiter{small_options()};
    static const participant cpu = host.attach_cpu(2);
    static const buffer<int> data{host, 1 << 20};
    static const work_queue<int> queue{host};
    static const producer<int> feed = queue.open_producer();
    child forked{[] {
      unsigned char resident = 0;
      char* page = reinterpret_cast<char*>(data.data()) + 4096;
      page -= reinterpret_cast<std::uintptr_t>(page) % static_cast<std::uintptr_t>(getpagesize());
      expect(mincore(page, 1, &resident) != 0, "the child has the pinned memory");
      expect_error(errc::unsupported, [] { host.wait(); }, "forked");
      alarm(30);
      std::exit(0);
    }};
    expect(forked.wait() == 0);
    expect(name.has_file() == named);
    cpu.launch(1, [mine = data.ref(cpu)](std::size_t) { mine[0] = 7; });
    host.wait();
    expect(data[0] == 7);
  }};
  CHECK(program.wait() == 0);
}

TEST_CASE("a task may call exit, while others wait and the arbiter is static", "[exits]") {
  const unique_name name;
  child program{[&] {
    alarm(30);
    static arbiter host = create(name);
    const participant cpu = host.attach_cpu(2);
    const atomic<int> never{host, 0, "never"};
    cpu.launch_team([mine = never.ref(cpu)](const team& all) {
      if (all.rank() == 0) mine.wait(0);
      await([] { return has_waiters(host, "never", 2); });
      std::exit(42);
    });
    never.wait(0);
  }};
  CHECK(program.wait() == 42);
  CHECK(!name.has_file());
}

}  // namespace
}  // namespace usher::test
