// The control channel: what a process asks of the arbiter itself, apart from requests to objects.
//
// Each process has one box, and one command in it at a time. The process writes the command and
// then raises `asked`; the arbiter writes the answer and then makes `answered` equal to it. Each
// side reads the other's fields only after it has seen that count.
#pragma once

#include <array>
#include <cstddef>

#include <usher/detail/bulk_request.hpp>
#include <usher/detail/object_spec.hpp>

#include "support/bytes.hpp"

namespace usher::detail {

inline constexpr std::size_t longest_name = 63;
using name_text = fixed_text<longest_name + 1>;

/// The comments give the value of the answer.
enum class command : u32 {
  open,           // a handle; `bytes` holds an `opened_object`. After `retry`, ask with that handle
  zeroed,         // the process has zeroed the object's pinned memory, as it was told to
  close,          //
  add_member,     // tells an object that a participant has a ref to it
  attach,         // the new participant's channel; `number` is its count of workers
  cancel_attach,  // takes back a channel that was never used
  detach,         // frees the channel of a participant whose work has ended
  revive,         // serves such a participant again, as if it had just attached
  report,         // `number` is a failure that the host noticed, or zero for leaving in order
  stopped,        // a participant has failed with `number`, and all its work has ended
  find_hold,      // an object that the participant holds, if any; from bit 32, a count of grants
  catch_up,       // nothing. It follows every fault, and each post with no gap before it
  sync,           // the same for every post that had returned, which takes a scan of the rings
  transfer,       // nothing. `bulk` acts on `length` of `bytes`. After `retry`, ask to `collect`
  collect,        // the same, for the process's transfer that has gone to another machine
  processes,      // how many have joined, and have neither left nor died
  snapshot,       // the whole length; `bytes` holds the part from `number` on
};

struct opened_object {
  u64 pinned_offset = 0;
  u64 bytes_to_zero = 0;  // of that memory. The work is the opener's, to keep the arbiter free
};

struct control_request {
  command what{};
  u32 handle = 0;
  u32 participant = 0;
  u32 per_machine = 0;
  u64 number = 0;
  u64 length = 0;
  bulk_request bulk{};
  object_spec spec{};
  name_text name{};
};

struct control_box {
  alignas(128) u64 asked;     // the process
  control_request request;    // the process
  alignas(128) u64 answered;  // the arbiter
  reply answer;               // the arbiter. After a rejection, `extra` is the length of its reason
  alignas(128) std::array<std::byte, 16384> bytes;  // whichever side's turn it is
};

}  // namespace usher::detail
