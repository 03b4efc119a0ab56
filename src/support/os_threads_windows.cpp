#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "support/os_threads.hpp"
#include "support/windows.hpp"

namespace usher::detail::os {
namespace {

/// CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, from Windows 10 version 1803 on.
constexpr DWORD high_resolution = 2;

/// Within the process's own group of up to 64 cores.
DWORD_PTR cores_of_process() {
  DWORD_PTR own_mask = 0;
  DWORD_PTR system_mask = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own_mask, &system_mask);
  if (own_mask != 0) return own_mask;
  return ~DWORD_PTR{0} >> (64 - GetActiveProcessorCount(0));  // it has threads in several groups
}

}  // namespace

// A new thread has its process's cores, whatever its creator is bound to.
core_list allowed_cores() {
  core_list cores;
  for (DWORD_PTR left = cores_of_process(); left != 0; left &= left - 1)
    cores.push_back(static_cast<unsigned>(std::countr_zero(left)));
  return cores;
}

core_list cores_for_new_threads() { return allowed_cores(); }
core_list cores_near(std::string_view /*pci_address*/) { return {}; }

void confine_this_thread(const core_list& cores) {
  DWORD_PTR mask = 0;
  for (const unsigned core : cores) mask |= DWORD_PTR{1} << core % 64;
  // To set any mask would keep the thread from the machine's other groups.
  if (mask != 0 && mask != cores_of_process()) SetThreadAffinityMask(GetCurrentThread(), mask);
}

void name_this_thread(const char* name) {
  // Not every version of Windows, or of MinGW's libraries, has it.
  const FARPROC found = GetProcAddress(GetModuleHandleW(L"kernel32.dll"), "SetThreadDescription");
  if (found == nullptr) return;
  const std::wstring wide(name, name + std::strlen(name));
  // NOLINTNEXTLINE(bugprone-bitwise-pointer-cast): compilers warn of a cast between function types
  std::bit_cast<HRESULT(WINAPI*)(HANDLE, PCWSTR)>(found)(GetCurrentThread(), wide.c_str());
}

void sleep_for(std::chrono::nanoseconds length) {
  const owned_handle timer =
      own(CreateWaitableTimerExW(nullptr, nullptr, high_resolution, TIMER_ALL_ACCESS));
  LARGE_INTEGER due{};
  due.QuadPart = -(length.count() / 100 + 1);  // a negative time counts from now
  if (timer && SetWaitableTimer(timer.get(), &due, 0, nullptr, nullptr, FALSE) != 0) {
    WaitForSingleObject(timer.get(), INFINITE);
  } else {
    Sleep(static_cast<DWORD>(std::chrono::ceil<std::chrono::milliseconds>(length).count()));
  }
}

void sleep_while(std::uint32_t* word, std::uint32_t value, std::chrono::milliseconds limit) {
  WaitOnAddress(word, &value, sizeof value, static_cast<DWORD>(limit.count()));
}

void wake_sleepers(std::uint32_t* word) { WakeByAddressAll(word); }

bool yield() { return SwitchToThread() != 0; }

// Windows answers Ctrl-C on a thread of its own.
void with_signals_blocked(const std::function<void()>& start) { start(); }

void keep_this_module_loaded() {
  static const wchar_t inside = 0;
  HMODULE pinned = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     &inside, &pinned);
}

unsigned thread_id() { return GetCurrentThreadId(); }
unsigned process_id() { return GetCurrentProcessId(); }
unsigned fork_depth() { return 0; }

}  // namespace usher::detail::os
