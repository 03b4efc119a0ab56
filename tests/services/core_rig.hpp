// An arbiter with no thread, and the participants' end of its slots, both worked by hand.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include <usher/device.cuh>

#include "engine/arbiter_core.hpp"
#include "engine/snapshots.hpp"
#include "support/os.hpp"

namespace usher::detail {

inline constexpr object_spec counter_spec{.kind = "atomic", .type = scalar::uint64};
inline constexpr object_spec array_spec{.kind = "atomic_array", .type = scalar::uint64, .size = 32};
inline constexpr object_spec mutex_spec{.kind = "mutex"};
inline constexpr object_spec permit_spec{.kind = "counting_semaphore", .initial = 1};

class core_rig {
 public:
  explicit core_rig(u32 machine = 0, neighbours tree = {}, trace_writer* trace = nullptr)
      : arbiter{prepare(machine, tree.parent || !tree.children.empty()), std::move(tree), discards,
                trace} {}

  [[nodiscard]] region& shared() const { return *reinterpret_cast<region*>(memory_.data()); }
  [[nodiscard]] channel& wire(u32 who) const { return shared().wire(who); }
  bool poll() { return arbiter.slots.poll(true); }

  /// Sends a command, and polls once.
  reply control(control_request asked, std::string_view name = {}, u32 process = 0) {
    asked.name.assign(name);
    control_box& box = shared().boxes.at(process);
    box.request = asked;
    ++box.asked;
    arbiter.control.poll();
    return box.answer;
  }

  /// The handle is there at once, though a parent machine may have yet to answer.
  u32 open(const object_spec& spec, const std::string& name = {}) {
    return arbiter.factory.open(name, spec, false).handle;
  }

  void add_member(u32 handle, u32 who) {
    arbiter.failures.add_member(*arbiter.objects.find(handle), who);
  }

  [[nodiscard]] snapshot state() const { return take_snapshot(arbiter.objects, shared()); }
  [[nodiscard]] u64 changes() const { return arbiter.requests.totals().changes; }

  u32 attach(std::string_view name = "cpu") {
    return static_cast<u32>(control({.what = command::attach}, name).value);
  }

  /// Moves a call slot or a warp slot on to its next request, and returns that request's tags.
  slot_tags next_tags(u32 who, u32 slot, u32 cells) {
    return tags_.at(who).at(slot) = tags_.at(who).at(slot).after(cells);
  }

  /// Writes a request with no cells, and polls once.
  std::optional<reply> call(u32 who, u32 handle, op code, u64 value = 0) {
    const slot_tags tags = next_tags(who, 0, 0);
    wire(who).calls[0].head = encode(tags.head, {pack(request_head{handle, code, 0}), value});
    in_cells_.at(who) = false;
    poll();
    return answer(who);
  }

  /// Reports a participant's failure, as its first failing thread would. It does not poll.
  void fault(u32 who, errc code = errc::kernel_fault) const {
    wire(who).fault = pack(failure{code, no_object, 0});
  }

  /// Writes one lane's request in cells, and polls once.
  std::optional<reply> call_with(u32 who, u32 handle, op code, operands with) {
    const u32 cells = code.cells_per_lane();
    const slot_tags tags = next_tags(who, 0, cells);
    call_slot& slot = wire(who).calls[0];
    slot.cells[0] = encode(tags.cell(0), {with.index, with.value});
    if (cells == 2) slot.cells[1] = encode(tags.cell(1), {with.index, with.second});
    slot.head = encode(tags.head, {pack(request_head{handle, code, cells}), 0});
    in_cells_.at(who) = true;
    poll();
    return answer(who);
  }

  [[nodiscard]] std::optional<reply> answer(u32 who) const {
    if (in_cells_.at(who)) return read(wire(who).calls[0].answers[0], tags_.at(who)[0].cell(0));
    return read(wire(who).calls[0].answer, tags_.at(who)[0].answer);
  }

  /// Writes a request, or with `slot_op::withdraw` a withdrawal, into the first park slot.
  void park(u32 who, u32 handle, op code, operands with = {}, park_terms terms = {}) {
    terms.index = with.index;
    const u32 number = ++parks_.at(who);
    if (code != slot_op::withdraw) wire(who).parks[0].terms = encode(number, pack(terms));
    wire(who).parks[0].head = encode(number, {pack(request_head{handle, code, 0}), with.value});
  }

  [[nodiscard]] std::optional<reply> park_answer(u32 who) const {
    return read(wire(who).parks[0].answer, parks_.at(who));
  }

  /// The answer to the last `park`, or `retry` while there is none.
  [[nodiscard]] errc parked(u32 who) const {
    return park_answer(who).value_or(reply{errc::retry}).code;
  }

  void post(u32 who, u32 handle, u32 index, u64 value) {
    const u32 position = ring_start + posts_.at(who)++;
    wire(who).ring[position % ring_lines] =
        encode(ring_tag(position), {pack_post(handle, index), value});
  }

  /// Hands over the letters that wait for another machine, and says how many there were.
  unsigned send_to(core_rig& other) {
    const auto batch = arbiter.letters.pending().extract(other.shared().host.machine);
    if (!batch) return 0;
    unsigned letters = 0;
    for (byte_reader from{batch.mapped()}; !from.at_end(); ++letters) {
      from.read<letter::fixed_part>();
      from.read_sized();
    }
    other.arbiter.links.receive(shared().host.machine, batch.mapped());
    other.poll();
    return letters;
  }

  static std::optional<reply> read(line seen, u32 tag) {
    return has_tag(seen, tag) ? std::optional{unpack_reply(decode(seen))} : std::nullopt;
  }

 private:
  region& prepare(u32 machine, bool has_neighbours) {
    shared().host.bytes = memory_.size();
    shared().host.machine = machine;
    shared().host.machines = has_neighbours ? 2 : 1;
    shared().host.shared = has_neighbours ? 1 : 0;
    return shared();
  }

  os::mapping memory_{heap_offset + (1 << 20)};
  std::array<std::array<slot_tags, call_slots + warp_slots>, max_channels> tags_{};
  std::array<bool, max_channels> in_cells_{};
  std::array<u32, max_channels> parks_{};
  std::array<u32, max_channels> posts_{};

 public:
  discard_pile discards;
  arbiter_core arbiter;
};

/// The outcome of a call, or `retry` while it has none.
inline errc code_of(const std::optional<reply>& answer) {
  return answer ? answer->code : errc::retry;
}

/// The value of a call that succeeded, or all ones.
inline u64 value_of(const std::optional<reply>& answer) {
  return answer && answer->code == errc::ok ? answer->value : ~u64{0};
}

}  // namespace usher::detail
