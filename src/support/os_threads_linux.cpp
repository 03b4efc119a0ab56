#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <climits>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <utility>

#include "support/os_threads.hpp"

namespace usher::detail::os {
namespace {

/// A core has at most this many hardware threads on the machines that hold GPUs.
constexpr std::size_t threads_of_one_core = 2;

/// Empty if the thread has ended. Thread 0 is the caller.
cpu_set_t cores_of(pid_t thread) noexcept {
  cpu_set_t set;
  if (sched_getaffinity(thread, sizeof set, &set) != 0) CPU_ZERO(&set);
  return set;
}

core_list list_of(const cpu_set_t& set) {
  core_list cores;
  for (unsigned core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

/// Read before `main` can bind its thread.
const cpu_set_t cores_at_load = cores_of(0);

}  // namespace

core_list allowed_cores() { return list_of(cores_of(0)); }

core_list cores_for_new_threads() {
  cpu_set_t known = cores_of(0);
  if (static_cast<std::size_t>(CPU_COUNT(&known)) > threads_of_one_core) return list_of(known);
  CPU_OR(&known, &known, &cores_at_load);
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/task", no_proc}) {
    const cpu_set_t others = cores_of(std::stoi(entry.path().filename()));
    CPU_OR(&known, &known, &others);
  }
  return list_of(known);
}

core_list cores_near(std::string_view pci_address) {
  std::string address{pci_address};
  std::ranges::transform(address, address.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  std::ifstream list{"/sys/bus/pci/devices/" + address + "/local_cpulist"};  // "0-7,16-23"
  core_list cores;
  for (unsigned first = 0; list >> first; list.ignore()) {
    unsigned last = first;
    if (list.peek() == '-') list.ignore() >> last;
    for (; first <= last && first < CPU_SETSIZE; ++first) cores.push_back(first);
  }
  return cores;
}

void confine_this_thread(const core_list& cores) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const unsigned core : cores) CPU_SET(core, &set);
  sched_setaffinity(0, sizeof set, &set);  // a refusal only costs speed
}

void name_this_thread(const char* name) { pthread_setname_np(pthread_self(), name); }

void sleep_for(std::chrono::nanoseconds length) { std::this_thread::sleep_for(length); }

void sleep_while(std::uint32_t* word, std::uint32_t value, std::chrono::milliseconds limit) {
  const timespec length{limit.count() / 1000, limit.count() % 1000 * 1'000'000};
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &length);
}

void wake_sleepers(std::uint32_t* word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX); }

bool yield() {
  thread_local decltype(rusage::ru_nivcsw) switches = 0;
  sched_yield();
  rusage used{};
  getrusage(RUSAGE_THREAD, &used);
  return std::exchange(switches, used.ru_nivcsw) != used.ru_nivcsw;
}

void with_signals_blocked(const std::function<void()>& start) {
  struct restore_mask {
    sigset_t before{};
    ~restore_mask() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } guard;
  sigset_t blocked;
  sigfillset(&blocked);
  // These are caused by the thread that gets them, or sample it for a profiler.
  for (const int own :
       {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP})
    sigdelset(&blocked, own);
  pthread_sigmask(SIG_BLOCK, &blocked, &guard.before);
  start();
}

void keep_this_module_loaded() {
  static std::atomic_flag kept;
  Dl_info module{};
  if (kept.test_and_set() || dladdr(&kept, &module) == 0) return;
  // This fails for the main program, which is never unloaded.
  if (dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();
}

unsigned thread_id() { return static_cast<unsigned>(gettid()); }
unsigned process_id() { return static_cast<unsigned>(getpid()); }

unsigned fork_depth() {
  static unsigned depth = 0;  // written only while the child has one thread
  [[maybe_unused]] static const int watching = pthread_atfork(nullptr, nullptr, [] { ++depth; });
  return depth;
}

}  // namespace usher::detail::os
