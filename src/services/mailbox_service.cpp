// A mailbox's barrier, its parties and its failures. Messages pass through here only on their way
// to another machine. See mailbox_protocol.hpp.
#include <map>
#include <utility>

#include "services/barrier_base.hpp"
#include "services/mailbox_relay.hpp"

namespace usher::detail {
namespace {

mailbox_plan plan_of(const object_spec& spec) {
  return plan_mailbox(static_cast<u32>(spec.size), spec.element_bytes, spec.pinned_bytes);
}

std::string validate_mailbox(const object_spec& spec) {
  if (spec.element_bytes < 4 || spec.element_bytes > max_message_bytes)
    return "bad size of message";
  std::string fault = check_limits("number of parties", spec.size, 1, max_mailbox_parties);
  if (!fault.empty() || plan_of(spec).pinned_bytes() <= spec.pinned_bytes) return fault;
  return std::to_string(spec.size) + " parties need " +
         std::to_string(plan_of(spec).pinned_bytes()) +
         " pinned bytes; raise mailbox_options::pinned_bytes";
}

u64 mailbox_pinned_bytes(const object_spec& spec) {
  return mailbox_status_bytes + plan_of(spec).pinned_bytes();
}

state_size mailbox_local_state(const object_spec& spec, const participant_shape& who) {
  if (who.is_host) return {};
  const mailbox_plan plan = plan_of(spec);
  const u32 zeroed = u32{sizeof(mailbox_state)} + plan.shape.cursor_bytes();
  return {zeroed, zeroed + plan.staging_bytes()};
}

class mailbox_service final : public service {
 public:
  explicit mailbox_service(const service_setup& setup)
      : status_{reinterpret_cast<u64*>(setup.pinned)},
        parties_{static_cast<u32>(setup.spec.size)},
        machine_{setup.machine},
        is_root_{!setup.parent},
        spans_machines_{setup.spans_machines},
        barrier_{make_barrier(setup)},
        relay_{setup, plan_of(setup.spec)} {}

  std::optional<reply> handle(const request& asked, reply_address from, effects& out) override {
    if (asked.code == mailbox_op::take_part) return take_part(asked.with, out);
    waiting_.erase(asked.from);
    return barrier_->handle(asked, from, out);
  }

  errc post(caller_id from, u32 index, u64 value, effects& out) override {
    const mailbox_post what = unpack_mailbox_post(index);
    if (what.what != mailbox_post::kind::waiting) {
      ++out.changes;
      return relay_.send(from, what, value, out) ? errc::ok : errc::protocol_error;
    }
    const auto [known, is_new] = waiting_.try_emplace(from, value);
    if (is_new || std::exchange(known->second, value) != value) ++out.changes;
    return errc::ok;
  }

  void withdraw(reply_address waiting, effects& out) override { barrier_->withdraw(waiting, out); }
  void add_member(caller_id who, effects& out) override { barrier_->add_member(who, out); }

  /// No other participant can take a party's place, so one that leaves in order breaks it too.
  void on_caller_gone(caller_id who, bool failed, effects& out) override {
    waiting_.erase(who);
    barrier_->on_caller_gone(who, failed || party_held_by(who), out);
    // A proxy breaks only once machine 0 says so, and `who` may be made whole before that.
    if (party_held_by(who)) wire_store(status_, pack(failure{errc::peer_failed, no_object, who}));
    publish_status();
  }

  void on_child_opened(u32 machine, effects& out) override {
    barrier_->on_child_opened(machine, out);
    relay_.add_child(machine, out);
  }

  void receive(letter& arrived, effects& out) override {
    const letter::fixed_part head = arrived.head;
    if (head.what == mailbox_letter::flag) {
      ++out.changes;
      relay_.route(std::move(arrived), out);
    } else if (head.what != mailbox_letter::party) {
      barrier_->receive(arrived, out);
    } else if (!relay_.add_party(static_cast<u32>(head.number), head.asked.from, arrived.peer,
                                 out) &&
               is_root_) {
      barrier_->break_with({errc::mismatch, head.asked.from}, out);
    }
    publish_status();
  }

  [[nodiscard]] occupancy describe() const override {
    occupancy state = barrier_->describe();
    for (const auto& [who, moved] : waiting_) state.waiters.push_back({who});
    state.stuck = state.stuck || (is_root_ && !waiting_.empty());
    return state;
  }

 private:
  /// The answer's value says whether the party must post its flags.
  reply take_part(const operands& asked, effects& out) {
    if (asked.index >= parties_ || asked.value >= max_participants) return {errc::protocol_error};
    publish_status();  // the memory may have been zeroed since it was last written
    if (const std::optional<reply>& cause = barrier_->broken()) return *cause;
    const caller_id who = make_caller(machine_, static_cast<u32>(asked.value));
    const caller_id holder = relay_.holder_of(asked.index);
    if (holder != who) {
      if (holder != 0) return {errc::invalid_argument, holder, asked.index};
      if (const auto other = party_held_by(who)) return {errc::invalid_argument, who, *other};
      relay_.add_party(asked.index, who, {}, out);
    }
    return {errc::ok, 0, spans_machines_ ? 1U : 0U};
  }

  [[nodiscard]] std::optional<u32> party_held_by(caller_id who) const {
    for (u32 party = 0; party < parties_; ++party) {
      if (relay_.holder_of(party) == who) return party;
    }
    return std::nullopt;
  }

  void publish_status() {
    if (const std::optional<reply>& cause = barrier_->broken())
      wire_store(status_, pack(failure{cause->code, no_object, cause->extra}));
  }

  u64* status_;
  u32 parties_;
  u32 machine_;
  bool is_root_;
  bool spans_machines_;
  std::unique_ptr<barrier_base> barrier_;
  mailbox_relay relay_;
  std::map<caller_id, u64> waiting_;  // for room or for trays, with what each last reported
};

}  // namespace

extern const kind_descriptor mailbox_kind{.name = "mailbox",
                                          .size_name = "number of parties",
                                          .largest_size = max_mailbox_parties,
                                          .validate = validate_mailbox,
                                          .pinned_bytes = mailbox_pinned_bytes,
                                          .local_state = mailbox_local_state,
                                          .make_service = construct<mailbox_service>,
                                          .make_proxy = construct<mailbox_service>,
                                          .starts_zeroed = true,
                                          .tracks_members = true};

}  // namespace usher::detail
