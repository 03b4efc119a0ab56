// The layout of the shared region. Buffers and queues are carved from what follows it.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include <usher/detail/protocol.hpp>

#include "support/arena.hpp"
#include "transport/control.hpp"
#include "transport/request.hpp"

namespace usher::detail {

/// A process's index goes round these in order. The process moves it to `joining` and `leaving`.
enum class process_state : u64 { free, joining, active, leaving };

/// What only host threads use.
struct host_header {
  u64 magic;    // creator, last. These two come first in every version
  u64 version;  // creator
  u64 bytes;    // creator
  u32 machine;
  u32 machines;
  u64 shared;      // other processes may join
  u64 team_limit;  // in nanoseconds
  u64 workers;     // arbiter: resident warps and CPU threads of all participants

  u64 abort_claim;
  u64 abort_text_ready;
  fixed_text<4096> abort_text;                // the thread that wins `abort_claim`
  std::array<u64, max_processes> processes;   // each a process_state
  std::array<name_text, max_channels> names;  // arbiter

  alignas(128) u64 holders;  // arbiter: a bit for each participant that may hold a lock
};

struct region {
  host_header host;
  std::array<channel, max_processes> host_channels;
  std::array<control_box, max_processes> boxes;
  alignas(4096) region_header header;  // GPUs use the region from here on
  std::array<participant_channel, max_participants> participant_channels;

  [[nodiscard]] char* base() { return reinterpret_cast<char*>(this); }

  [[nodiscard]] channel& wire(u32 index) {
    return index < max_participants ? participant_channels.at(index).common
                                    : host_channels.at(index - max_participants);
  }

  /// Ends the run for every process. Only the first cause counts.
  void abort(errc code, std::string_view text) noexcept {
    if (compare_swap(&host.abort_claim, 0, static_cast<u64>(code))) {
      host.abort_text.assign(text);
      store(&host.abort_text_ready, 1);
    }
    store(&header.abort, pack(failure{static_cast<errc>(load(&host.abort_claim)), no_object, 0}));
  }

  [[nodiscard]] errc abort_code() const { return unpack_failure(load(&header.abort)).code; }

  [[nodiscard]] std::string abort_text() const {
    return load(&host.abort_text_ready) != 0 ? host.abort_text.str() : "";
  }

  [[nodiscard]] process_state process_state_of(u32 number) const {
    return static_cast<process_state>(load(&host.processes.at(number)));
  }

  void set_process_state(u32 number, process_state state) {
    store(&host.processes.at(number), static_cast<u64>(state));
  }

  /// What sets the names of a process's participants apart from those of other processes.
  [[nodiscard]] std::string prefix(u32 process) const {
    const std::string machine = host.machines > 1 ? "m" + std::to_string(host.machine) + "/" : "";
    return host.shared != 0 ? machine + "p" + std::to_string(process) + "/" : "";
  }

  [[nodiscard]] std::string name_of(caller_id who) const {
    if (machine_of(who) == host.machine && channel_of(who) < max_channels) {
      return host.names.at(channel_of(who)).str();
    }
    std::string machine = "m" + std::to_string(machine_of(who));
    if (is_proxy(who)) return machine;
    return machine + "/" + (is_host(who) ? "host" : "#" + std::to_string(channel_of(who)));
  }
};

inline constexpr u64 pinned_from = offsetof(region, header);
inline constexpr u64 heap_offset = round_up(sizeof(region), 4096);
static_assert(heap_offset <= 16 << 20, "the limits in docs/guarantees.md promise this");

}  // namespace usher::detail
