// The layout of the pinned region. Buffers and queues are carved from what follows it.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include <usher/detail/object.hpp>
#include <usher/detail/protocol.hpp>

#include "services/service.hpp"
#include "support/arena.hpp"
#include "support/bytes.hpp"

namespace usher::detail {

inline constexpr std::size_t longest_name = 63;
using name_text = fixed_text<longest_name + 1>;

/// What a process asks of the arbiter itself, beside the value that it gets back.
enum class order : u32 {
  open,      // a handle; the box holds the offset of the object's pinned memory
  close,     //
  enrol,     //
  attach,    // a channel
  report,    // a participant's failure, which the host noticed
  audit,     // the handle of a lock that a participant holds, if any, below a count of grants
  inspect,   // the box holds what the service copied out
  snapshot,  // the whole length; the box holds the part from `number` on
};

struct control_request {
  order what{};
  u32 handle = 0;
  u32 participant = 0;
  u32 per_machine = 0;
  u64 number = 0;
  u64 length = 0;
  object_spec spec{};
  name_text name{};
};

/// Carries an `op::control` call's operands and results. A refusal's text comes back in `bytes`.
struct control_box {
  control_request request;             // the process
  std::array<std::byte, 16384> bytes;  // the arbiter
};

/// A process's seat goes round these in order. The process moves it to `joining` and `leaving`.
enum class seat_state : u64 { free, joining, active, leaving };

/// What only host threads use.
struct host_header {
  u32 machine;
  u32 machines;
  u64 shared;      // other processes may join
  u64 team_limit;  //
  u64 workers;     // arbiter: resident warps and CPU threads of all participants
  u64 attached;    // arbiter: a bit for each index that a participant has had
  u64 abort_claim;
  u64 abort_text_ready;
  fixed_text<4096> abort_text;                // the thread that wins `abort_claim`
  std::array<u64, max_processes> seats;       // each a seat_state
  std::array<name_text, max_channels> names;  // arbiter
};

struct region {
  region_header header;
  host_header host;
  std::array<channel, max_channels> channels;
  std::array<control_box, max_processes> boxes;

  [[nodiscard]] char* base() { return reinterpret_cast<char*>(this); }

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

  [[nodiscard]] seat_state seat(u32 number) const {
    return static_cast<seat_state>(load(&host.seats.at(number)));
  }

  void set_seat(u32 number, seat_state state) {
    store(&host.seats.at(number), static_cast<u64>(state));
  }

  /// What sets the names of a process's participants apart from those of other processes.
  [[nodiscard]] std::string prefix(u32 seat_number) const {
    const std::string machine = host.machines > 1 ? "m" + std::to_string(host.machine) + "/" : "";
    return host.shared != 0 ? machine + "p" + std::to_string(seat_number) + "/" : "";
  }

  [[nodiscard]] std::string name_of(caller_id who) const {
    if (machine_of(who) == host.machine && channel_of(who) < max_channels) {
      return host.names.at(channel_of(who)).str();
    }
    std::string machine = "m" + std::to_string(machine_of(who));
    if (is_stand_in(who)) return machine;
    return machine + "/" + (is_host(who) ? "host" : "#" + std::to_string(channel_of(who)));
  }
};

inline constexpr u64 heap_offset = round_up(sizeof(region), 4096);

constexpr u32 host_channel(u32 seat_number) { return max_participants + seat_number; }

/// How an object without a name is shown.
std::string display_name(std::string_view name, object_kind kind, u32 handle);

}  // namespace usher::detail
