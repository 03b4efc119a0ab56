// Real processes. A test forks all its children before it starts an arbiter, and so any thread.
#pragma once

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <new>
#include <utility>

#include <usher/usher.hpp>

#include "processes/expect.hpp"

namespace usher::test {

class child {
 public:
  /// Runs `body` in a new process, which fails if it throws.
  template <class Body>
  explicit child(Body body) : id_{fork()} {
    expect(id_ >= 0, "cannot fork");
    if (id_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int number : {SIGABRT, SIGBUS, SIGSEGV, SIGTERM}) std::signal(number, SIG_DFL);
    alarm(120);
    try {
      body();
    } catch (const std::exception& trouble) {
      std::cerr << "child: " << trouble.what() << '\n';
      std::_Exit(1);
    }
    std::_Exit(0);
  }

  ~child() { kill(); }
  child(const child&) = delete;
  child& operator=(const child&) = delete;

  /// Its exit status, or 128 plus the signal that ended it.
  int wait() {
    int status = 0;
    if (id_ > 0 && waitpid(std::exchange(id_, 0), &status, 0) > 0) {
      result_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return result_;
  }

  void signal(int number) const {
    if (id_ > 0) ::kill(id_, number);
  }

  /// Returns whether it was still running.
  bool kill() {
    signal(SIGKILL);
    return wait() == 128 + SIGKILL;
  }

 private:
  pid_t id_;
  int result_ = -1;
};

/// A count that a test and its children share without usher.
class shared_count {
 public:
  shared_count() {
    void* page =
        mmap(nullptr, sizeof *count_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    expect(page != MAP_FAILED, "cannot map a page");
    count_ = new (page) std::atomic<unsigned>{0};
  }

  ~shared_count() { munmap(count_, sizeof *count_); }
  shared_count(const shared_count&) = delete;
  shared_count& operator=(const shared_count&) = delete;

  void raise() const { ++*count_; }
  [[nodiscard]] unsigned value() const { return *count_; }

  void await(unsigned least = 1) const {
    test::await([&] { return value() >= least; });
  }

 private:
  std::atomic<unsigned>* count_ = nullptr;
};

/// An arbiter's name that no other test uses. A test that fails leaves no file behind.
struct unique_name {
  unique_name() = default;
  unique_name(const unique_name&) = delete;
  unique_name& operator=(const unique_name&) = delete;
  ~unique_name() { unlink(file.c_str()); }

  [[nodiscard]] bool has_file() const { return std::filesystem::exists(file); }

  inline static unsigned made = 0;
  std::string text = "test-" + std::to_string(getpid()) + "-" + std::to_string(++made);
  std::string file = "/dev/shm/usher-" + std::to_string(geteuid()) + "-" + text;
};

/// Small, so that many arbiters start quickly; patient, so that a loaded machine is not a death.
inline arbiter_options small_options() {
  return {.pinned_bytes = std::size_t{12} << 20, .heartbeat_limit = 20s};
}

inline arbiter create(const unique_name& name) {
  return arbiter::create(name.text, small_options());
}
inline arbiter join(const unique_name& name) { return arbiter::join(name.text); }

/// Whether the arbiter has at least `count` waiters for the object with this name.
inline bool has_waiters(const arbiter& host, const std::string& name, std::size_t count = 1) {
  return std::ranges::any_of(host.snapshot().objects, [&](const object_state& object) {
    return object.name == name && object.waiters.size() >= count;
  });
}

[[noreturn]] inline void sleep_until_killed() {
  for (;;) pause();
}

/// Ends a test that has a ctest entry of its own.
[[noreturn]] inline void skip(const char* reason) {
  std::cerr << "skipped: " << reason << '\n';
  std::_Exit(skipped);
}

}  // namespace usher::test
