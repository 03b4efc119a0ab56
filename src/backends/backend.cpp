#include "backends/backend.hpp"

#include <algorithm>
#include <cstring>

#include <usher/detail/combine.hpp>

#include "support/backoff.hpp"
#include "support/os.hpp"
#include "support/os_threads.hpp"

namespace usher::detail {

backend::backend(backend_owner& owner, participant_info info, u64 arena_bytes)
    : owner_{owner},
      info_{std::move(info)},
      layout_{info_.workspaces, info_.strips, arena_bytes},
      arena_{layout_.arena_at, layout_.bytes - layout_.arena_at} {}

void backend::set_memory(char* memory, char* region_view) {
  memory_ = memory;
  region_base_ = region_view;
  region& all = owner_.shared();
  wire_view_ = reinterpret_cast<channel*>(
      region_view + (reinterpret_cast<char*>(&all.wire(info_.index)) - all.base()));
}

void backend::describe_to(local_state& state) {
  state.header = reinterpret_cast<const region_header*>(region_base_ + pinned_from);
  state.wire = wire_view_;
  state.heartbeat_limit = owner_.shared().header.heartbeat_limit;
  state.team_limit = owner_.shared().host.team_limit;
  state.workspaces = memory_ + layout_.workspaces_at;
  state.workspace_taken = reinterpret_cast<u32*>(memory_ + local_layout::flags_at);
  state.strips = reinterpret_cast<strip*>(memory_ + layout_.strips_at);
  state.strip_count = info_.strips;
  state.workspace_count = layout_.workspaces;
  state.channel_index = info_.index;
  state.resident_threads = info_.resident_threads;
  if (!is_gpu()) state.cores = static_cast<u32>(os::cores_for_new_threads().size());
  state.bells = lasting_bells();
  state.process = this;
  // No heartbeat has this value, so the first check starts the clock.
  state.last_beat = u64{1} << 63;
  state.ring_next = state.ring_taken = ring_start;
  state.next_warp = ticket_start * warp_slots;
  for (slot_turn& turn : state.turns) turn = {ticket_start, make_turn(ticket_start, {})};
  for (lone_turn& turn : state.lone_turns) turn = {make_turn(answer_delay, {})};
}

port backend::port_to(u32 handle) const {
  // A funnel for every twelve multiprocessors keeps few requests in flight, and its word cool.
  const u32 funnels = is_gpu() ? std::clamp((info_.processors + 6) / 12, 1U, most_funnels) : 1;
  return {reinterpret_cast<local_state*>(memory_),
          wire_view_,
          handle,
          static_cast<u8>(is_gpu()),
          static_cast<u8>(info_.index >= max_participants),
          static_cast<u8>(funnels)};
}

void backend::watch(CUstream_st* /*stream*/) {
  throw error{errc::unsupported, "a CPU participant has no streams to watch", {}, info_.name};
}

std::optional<binding> backend::bind(u32 handle, u32 zeroed, u64 least, u64 wanted, u64& given) {
  const std::lock_guard lock{mutex_};
  if (const auto kept = kept_.extract(handle)) {
    given = kept.mapped().second;
    return kept.mapped().first;
  }
  given = least;
  if (wanted > least) {
    // What it takes beyond its need leaves half of the room, and enough for ten more of its like.
    const u64 room = arena_.largest_gap();
    given = std::clamp(std::min(room / 2, room - std::min(room, 10 * least)), least, wanted);
  }
  const std::optional<u64> offset = given == 0 ? 0 : arena_.allocate(given);
  if (!offset) return std::nullopt;
  return binding{port_to(handle), memory_ + *offset, last_serial_ += 2, zeroed};
}

void backend::unbind(const binding& at, u64 bytes, bool lasts) {
  const std::lock_guard lock{mutex_};
  if (lasts) {
    kept_[at.to.handle] = {at, bytes};
    return;
  }
  // A stale ref then fails its set-up, before it touches memory. A GPU's word is out of reach.
  if (!is_gpu()) compare_swap(&at.to.self->objects[directory_index(at.to.handle)], at.serial, 0);
  if (bytes != 0) arena_.release(static_cast<u64>(at.state - memory_), bytes);
}

std::shared_ptr<char> backend::allocate(u64 bytes) {
  const auto memory = std::make_shared<os::mapping>(bytes);
  return {memory, memory->data()};
}

void backend::upload(char* to, const void* from, u64 bytes) { std::memcpy(to, from, bytes); }
void backend::download(void* to, const char* from, u64 bytes) { std::memcpy(to, from, bytes); }

std::shared_ptr<const char> backend::view(const char* from, u64 /*bytes*/) {
  return {std::shared_ptr<void>{}, from};
}

// By copies, since a GPU's memset may need multiprocessors that waiting kernels hold.
void backend::fill(char* to, u64 bytes, std::string_view element) {
  std::string block{element};
  while (block.size() < std::min(bytes, u64{2} << 20)) block += block;
  for (u64 done = 0; done < bytes; done += block.size())
    upload(to + done, block.data(), std::min<u64>(block.size(), bytes - done));
}

u64 backend::failure_word() const {
  if (detached_) return pack(failure{errc::invalid_argument, no_object, 0});
  const channel& wire = owner_.shared().wire(info_.index);
  // Read first, so that the fault which led to it is seen too. Pairs with slot_server::refuse.
  const u64 refusal = load_acquire(&wire.refusal);
  for (const u64 word : {noticed_.load(), load(&wire.fault), load(&wire.foreign_fault), refusal}) {
    if (word != 0) return word;
  }
  return 0;
}

void backend::fail(failure cause, std::optional<error> described) {
  {
    const std::lock_guard lock{mutex_};
    if (failure_word() != 0) return;
    described_ = std::move(described);
    noticed_ = pack(cause);
  }
  if (is_gpu()) {
    owner_.report_failure(info_.index, cause);
  } else {
    record(port_to(no_object), cause);
  }
}

void backend::fail_by_exception(const error& thrown) {
  fail({thrown.code(), no_object, 0}, thrown);
  const std::lock_guard lock{mutex_};
  const errc first = described_ ? described_->code() : unpack_failure(failure_word()).code;
  if (!is_consequence(first) || first == errc::aborted || is_consequence(thrown.code())) return;
  described_ = thrown;
  replaced_cause_ = true;
}

void backend::revive() {
  renew_memory();
  const std::lock_guard lock{mutex_};
  described_.reset();
  noticed_ = 0;
  checked_at_start = started();
  replaced_cause_ = reported = stop_reported = false;
}

void backend::mark_detached() {
  const std::lock_guard lock{mutex_};
  described_ = error{errc::invalid_argument, "it was detached", {}, info_.name};
  later_fault_.clear();
  checked_at_start = started();
  detached_ = reported = stop_reported = true;
}

void backend::require_attached() const {
  if (const std::optional<error> cause = detached_ ? trouble() : std::nullopt) throw error{*cause};
}

void backend::add_holder(const task_holder& one) {
  const std::lock_guard lock{mutex_};
  holders_.insert(&one);
}

void backend::remove_holder(const task_holder& one) noexcept {
  const std::lock_guard lock{mutex_};
  holders_.erase(&one);
}

bool backend::caller_holds_task_of(u32 handle) const {
  const std::lock_guard lock{mutex_};
  return std::ranges::any_of(holders_, [=](const auto* one) { return one->is_caller(handle); });
}

void backend::note_later_fault(const std::string& text) {
  const std::lock_guard lock{mutex_};
  if (!described_ || described_->code() != errc::kernel_fault) later_fault_ = text;
}

std::optional<error> backend::trouble() const {
  if (!has_failed()) return std::nullopt;  // spares each launch and wait the lock
  const std::lock_guard lock{mutex_};
  const u64 word = failure_word();
  if (word == 0) return std::nullopt;
  error first = described_ ? *described_ : owner_.explain(unpack_failure(word), info_.name);
  if (later_fault_.empty()) return first;
  return error{errc::kernel_fault, later_fault_ + ", after: " + first.what(), {}, info_.name};
}

// One at a time, since the watchers of one card would contend for the driver.
bool have_ended(const backend_list& all) {
  return std::ranges::all_of(all, [](const auto& one) {
    if (!one->is_idle()) one->look_for_end();
    return one->is_idle();
  });
}

// It never blocks on a gate: a launch behind running work may keep one until that work has ended.
std::optional<std::vector<std::unique_lock<gate>>> hold_while_idle(const backend_list& all) {
  if (!std::ranges::all_of(all, &backend::turns_out_idle)) return std::nullopt;
  for (backoff pace = patient_backoff();; pace.rest(now())) {
    std::vector<std::unique_lock<gate>> held;
    const bool has_all = std::ranges::all_of(all, [&held](const auto& one) {
      return held.emplace_back(one->launch_gate, std::try_to_lock).owns_lock();
    });
    if (!std::ranges::all_of(all, &backend::is_idle)) return std::nullopt;
    if (has_all) return held;
  }
}

}  // namespace usher::detail
