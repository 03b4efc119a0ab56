// The request path: it passes each request to its object's service, and sends what the service said
// to the slots, other machines and the trace.
#pragma once

#include "engine/directory.hpp"
#include "engine/outgoing_letters.hpp"
#include "engine/trace.hpp"
#include "transport/slot_server.hpp"

namespace usher::detail {

class router final : public request_handler {
 public:
  router(region& shared, directory& objects, slot_server& slots, outgoing_letters& letters,
         discard_pile& discards, trace_writer* trace)
      : region_{shared},
        objects_{objects},
        slots_{slots},
        letters_{letters},
        discards_{discards},
        trace_{trace} {}

  std::optional<reply> serve(u32 handle, const request& asked, reply_address from) override;
  bool serve_all(u32 handle, op code, const cell_batch& cells) override;
  bool serve_strip(u32 handle, strip_cells& cells) override;
  errc post(u32 handle, caller_id from, u32 index, u64 value) override;
  u32 post_all(u32 handle, const post_run& posts) override;
  void withdraw(u32 handle, reply_address waiting) override;
  void undo(u32 handle, const request& granted) override;

  /// Calls `run(service, effects)`, and carries the effects out. Every step of a service goes
  /// through here.
  template <class Step>
  void step(directory_entry& object, Step run) {
    if (trace_ != nullptr) out_.time = now();
    run(*object.logic, out_);
    show_holders();  // before any grant is answered
    if (!out_.replies.empty() || !out_.letters.empty() || !out_.records.empty() ||
        !out_.discards.empty()) {
      dispatch(object);
    }
  }

  template <class Step>
  void step_all(Step run) {
    for (const auto& [handle, object] : objects_.all()) step(*object, run);
  }

  /// Sends a reply to a slot or to another machine.
  void answer(const directory_entry& object, reply_address to, reply with);

  /// An object that `who` holds, if there is one.
  const directory_entry* find_held_by(caller_id who);

  /// The counts that services keep over all their steps.
  [[nodiscard]] const effects& totals() const { return out_; }

  /// Counts work that a child machine has reported.
  void count_progress() { ++out_.changes; }

 private:
  void dispatch(const directory_entry& object);

  void show_holders() {
    if (shown_holders_ != out_.holders) store(&region_.host.holders, shown_holders_ = out_.holders);
  }

  region& region_;
  directory& objects_;
  slot_server& slots_;
  outgoing_letters& letters_;
  discard_pile& discards_;
  trace_writer* trace_;
  effects out_;
  u64 shown_holders_ = 0;
};

}  // namespace usher::detail
