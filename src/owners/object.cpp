#include <usher/detail/object.hpp>

#include <map>

#include <usher/detail/call.hpp>
#include <usher/detail/post.hpp>

#include "owners/state_size.hpp"
#include "runtime/runtime.hpp"
#include "services/services.hpp"

namespace usher::detail {

/// One process's hold on an object.
class object::state {
 public:
  struct bound {
    binding at;
    u64 bytes;
  };

  state(std::shared_ptr<runtime> process, const control_request& opening, const std::string& label)
      : owner{std::move(process)}, spec{opening.spec} {
    const reply opened =
        owner->control(opening, std::as_writable_bytes(std::span{&pinned_offset, 1}), label);
    handle = static_cast<u32>(opened.value);
    awaits_other_machines = opened.extra != 0;
    lasts_ = owner->shared().host.shared != 0 && !opening.name.str().empty();
    name = display_name(opening.name.str(), spec.kind, handle);
  }

  ~state() {
    flush_posts(owner->host().port_to(no_object));  // a post must not outlive its object
    owner->try_control({.what = order::close, .handle = handle});
    for (const auto& [who, held] : bindings_) who->unbind(held.at, held.bytes, lasts_);
  }

  state(const state&) = delete;
  state& operator=(const state&) = delete;

  const bound& bind(backend& who) {
    if (&who.owner() != owner.get()) {
      throw error{errc::wrong_participant, "it belongs to another arbiter", name, who.facts().name};
    }
    const std::lock_guard lock{mutex_};
    if (const auto found = bindings_.find(&who); found != bindings_.end()) return found->second;
    const state_size size = size_of_state(spec, who);
    u64 given = 0;
    const std::optional<binding> at = who.bind(handle, size.zeroed, size.least, size.wanted, given);
    if (!at) {
      throw error{
          errc::out_of_memory,
          "its state needs " + std::to_string(given) + " bytes; raise arbiter_options::local_bytes",
          name, who.facts().name};
    }
    try {
      if (tracks_members()) {
        owner->control({.what = order::enrol, .handle = handle, .participant = who.facts().index},
                       {}, name);
      }
    } catch (...) {
      who.unbind(*at, given, lasts_);
      throw;
    }
    return bindings_[&who] = {*at, given};
  }

  std::shared_ptr<runtime> owner;
  object_spec spec;
  u32 handle = 0;
  u64 pinned_offset = 0;
  bool awaits_other_machines = false;
  std::string name;

  binding host{};

 private:
  /// Whether the object's service has to know who may be using it when a participant fails.
  [[nodiscard]] bool tracks_members() const {
    return spec.kind == object_kind::barrier || spec.kind == object_kind::work_range ||
           spec.kind == object_kind::work_queue;
  }

  bool lasts_ = false;  // as long as the arbiter, whoever closes it
  std::mutex mutex_;
  std::map<backend*, bound> bindings_;
};

object::object(arbiter& owner, const object_name& name, const object_spec& spec) {
  const profiler_range range{"usher::create_object"};
  const std::shared_ptr<runtime>& process = access::live_runtime_of(owner);
  const std::string label = name.text().empty() ? std::string{to_string(spec.kind)} : name.text();
  if (name.text().size() > longest_name || name.text().find('\0') != std::string::npos) {
    throw error{errc::invalid_argument, "a name has at most 63 bytes, none of them zero", label};
  }
  control_request opening{
      .what = order::open, .per_machine = name.is_per_machine() ? 1U : 0U, .spec = spec};
  opening.name.assign(name.text());
  const auto fresh = std::make_shared<state>(process, opening, label);

  const port to = process->host().port_to(fresh->handle);
  if (fresh->awaits_other_machines) {
    const errc verdict = call(to, op::verify, {}, memory_order::acquire).code;
    // Asking again brings the other machine's reason.
    if (verdict == errc::mismatch) process->control(opening, {}, label);
    if (verdict != errc::ok) throw process->explain({verdict, no_object, 0}, {});
  }
  const bool remote_array = spec.kind == object_kind::atomic_array && !name.text().empty();
  process->remember(fresh->handle, fresh->name, remote_array, fresh);
  fresh->host = fresh->bind(process->host()).at;
  state_ = fresh;
}

object::object(std::shared_ptr<state> shared) : state_{std::move(shared)} {}

object::state& object::live() const {
  if (!state_) throw error{errc::invalid_argument, "the object was moved from"};
  return *state_;
}

const binding& object::host() const { return live().host; }
const object_spec& object::spec() const { return live().spec; }
const runtime& object::owner() const { return *live().owner; }
u64 object::team_limit() const { return owner().shared().host.team_limit; }

binding object::bind(const participant& who) const {
  return live().bind(access::backend_of(who)).at;
}

std::size_t object::state_bytes(const participant* who) const {
  return live().bind(who == nullptr ? owner().host() : access::backend_of(*who)).bytes;
}

char* object::pinned(const participant* who) const {
  const backend& viewer = who == nullptr ? owner().host() : access::backend_of(*who);
  return viewer.region_base() + live().pinned_offset;
}

u64 object::attached_workers() const {
  const host_header& facts = owner().shared().host;
  return load(&facts.workers) * facts.machines;
}

bool object::inspect(u64 first, std::span<std::byte> into) const {
  const state& mine = live();
  const u64 each = mine.spec.type == scalar::int64 || mine.spec.type == scalar::uint64 ||
                           mine.spec.type == scalar::float64
                       ? 8
                       : 4;
  try {
    while (!into.empty()) {
      const std::size_t length = std::min(into.size(), sizeof(control_box::bytes));
      mine.owner->control(
          {.what = order::inspect, .handle = mine.handle, .number = first, .length = length},
          into.first(length), mine.name);
      into = into.subspan(length);
      first += length / each;
    }
  } catch (const error& refusal) {
    if (refusal.code() != errc::unsupported) throw;
    return false;
  }
  return true;
}

void object::fail(errc code, std::string_view detail) const {
  throw error{code, detail, live().name, owner().host().facts().name};
}

}  // namespace usher::detail
