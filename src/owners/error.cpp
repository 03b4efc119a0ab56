#include <usher/error.hpp>

#include <usher/snapshot.hpp>

namespace usher {
namespace {

struct wording {
  std::string_view name;
  std::string_view meaning;
};

wording words_for(errc code) {
  switch (code) {
    case errc::ok:
      return {"ok", "it succeeded"};
    case errc::busy:
      return {"busy", "it is taken"};
    case errc::timed_out:
      return {"timed_out", "the time limit passed"};
    case errc::retry:
      return {"retry", "no task is at hand"};
    case errc::empty:
      return {"empty", "the queue is empty"};
    case errc::full:
      return {"full", "the queue is full; raise work_queue_options::capacity"};
    case errc::finished:
      return {"finished", "the round is finished"};
    case errc::cancelled:
      return {"cancelled", "the round was cancelled"};
    case errc::aborted:
      return {"aborted", "the run was aborted"};
    case errc::arbiter_dead:
      return {"arbiter_dead", "the arbiter's heartbeat stopped"};
    case errc::stalled:
      return {"stalled", "the run stalled"};
    case errc::kernel_fault:
      return {"kernel_fault", "its work faulted"};
    case errc::owner_died:
      return {"owner_died", "the lock's holder failed without unlocking"};
    case errc::peer_failed:
      return {"peer_failed", "a participant that it depends on failed"};
    case errc::out_of_memory:
      return {"out_of_memory", "there is no room"};
    case errc::cuda_error:
      return {"cuda_error", "CUDA refused"};
    case errc::system_error:
      return {"system_error", "the system refused"};
    case errc::protocol_error:
      return {"protocol_error", "a slot held a malformed request"};
    case errc::invalid_argument:
      return {"invalid_argument", "an argument is outside its limits"};
    case errc::out_of_range:
      return {"out_of_range", "an index is out of range"};
    case errc::not_held:
      return {"not_held", "a thread released what it does not hold"};
    case errc::lock_abandoned:
      return {"lock_abandoned", "its work ended while holding the lock"};
    case errc::stale_ref:
      return {"stale_ref", "a ref outlived its object"};
    case errc::wrong_participant:
      return {"wrong_participant", "a ref went to the wrong participant"};
    case errc::not_resident:
      return {"not_resident",
              "a team's blocks are not all resident; launch fewer, or raise team_limit"};
    case errc::closed:
      return {"closed", "a task was pushed after close"};
    case errc::not_finished:
      return {"not_finished", "the round is neither finished nor cancelled"};
    case errc::mismatch:
      return {"mismatch", "callers that must agree do not"};
    case errc::name_in_use:
      return {"name_in_use", "the name is in use"};
    case errc::unsupported:
      return {"unsupported", "that is not supported"};
  }
  return {"unknown", "the cause is unknown"};
}

std::string compose(errc code, std::string_view detail, const std::string& object,
                    const std::string& participant) {
  std::string text = "usher: ";
  if (!object.empty()) text += "'" + object + (participant.empty() ? "': " : "' on ");
  if (!participant.empty()) text += participant + ": ";
  text += words_for(code).meaning;
  if (!detail.empty()) text.append(": ").append(detail);
  return text;
}

void append_names(std::string& text, const char* label, const std::vector<std::string>& names) {
  if (!names.empty()) text += label;
  for (const std::string& name : names) text += " " + name;
}

}  // namespace

std::string_view to_string(errc code) { return words_for(code).name; }

error::error(errc code, std::string_view detail, std::string object, std::string participant)
    : std::runtime_error{compose(code, detail, object, participant)},
      code_{code},
      detail_{detail},
      object_{std::move(object)},
      participant_{std::move(participant)} {}

std::string to_string(const snapshot& state) {
  std::string text;
  for (const object_state& object : state.objects) {
    if (object.holders.empty() && object.waiters.empty() && object.depth == 0) continue;
    text += object.kind + " '" + object.name + "'";
    append_names(text, "; holders:", object.holders);
    append_names(text, "; waiters:", object.waiters);
    if (object.depth != 0) text += "; depth " + std::to_string(object.depth);
    text += '\n';
  }
  return text;
}

}  // namespace usher
