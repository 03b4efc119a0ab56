#include "runtime/runtime.hpp"

#include <algorithm>

#include <usher/detail/call.hpp>

#include "support/backoff.hpp"

namespace usher::detail {
namespace {

using namespace std::chrono_literals;

/// Scratch memory for threads of the user's own that call `drain`. It is mapped only once used.
constexpr u32 spare_desks = 512;

bool is_withdrawing(const channel& wire) {
  return std::ranges::any_of(wire.parks, [](const park_slot& slot) {
    const line head = wire_load(&slot.head);
    return unpack_heading(decode(head).meta).code == op::withdraw &&
           !has_tag(wire_load(&slot.answer), static_cast<u32>(head.first >> 62));
  });
}

}  // namespace

runtime::runtime(std::unique_ptr<home> place, const arbiter_options& options)
    : home_{std::move(place)}, local_bytes_{options.local_bytes} {
  backend_facts facts{.name = shared().prefix(home_->seat()) + "host",
                      .index = host_channel(home_->seat()),
                      .processors = 4,
                      .desks = spare_desks};
  host_ = std::make_unique<host_backend>(*this, std::move(facts), local_bytes_);
  auditor_ = {"usher-audit", [this] {
                while (stop_.sleep_for(100ms)) audit_idle_participants();
              }};
}

runtime::~runtime() { shut_down(); }

std::vector<backend*> runtime::participants() const {
  const std::lock_guard lock{mutex_};
  std::vector<backend*> all;
  all.reserve(participants_.size());
  for (const std::unique_ptr<backend>& one : participants_) all.push_back(one.get());
  return all;
}

void runtime::require_running() const {
  const port to = host_->port_to(no_object);
  errc cause = unpack_failure(load(&to.self->failed)).code;
  if (cause == errc::ok) cause = shared().abort_code();
  if (cause != errc::ok) throw explain({cause, no_object, 0}, {});
}

void runtime::require_open() const {
  if (shut_) throw error{errc::aborted, "the arbiter was destroyed"};
}

reply runtime::control(const control_request& asked, std::span<std::byte> result,
                       const std::string& object) {
  const std::lock_guard lock{control_mutex_};
  require_running();
  control_box& box = shared().boxes.at(home_->seat());
  box.request = asked;
  const reply answer = call(host_->port_to(no_object), op::control, {}, memory_order::acq_rel);
  if (answer.code == errc::ok) {
    std::copy_n(box.bytes.begin(), result.size(), result.begin());
    return answer;
  }
  require_running();
  const std::size_t length = std::min<std::size_t>(answer.extra, box.bytes.size());
  throw error{answer.code, {reinterpret_cast<const char*>(box.bytes.data()), length}, object};
}

std::optional<u64> runtime::try_control(const control_request& asked) noexcept {
  try {
    return control(asked).value;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

snapshot runtime::take_snapshot() {
  const std::lock_guard lock{attach_mutex_};  // the arbiter keeps one snapshot for each process
  constexpr std::size_t page = sizeof(control_box::bytes);
  byte_vector bytes;
  for (u64 length = 1; bytes.size() < length;) {
    const std::size_t from = bytes.size();
    bytes.resize(from + page);
    length =
        control({.what = order::snapshot, .number = from}, std::span{bytes}.subspan(from)).value;
    bytes.resize(std::min<u64>(bytes.size(), length));
  }
  return read_snapshot(bytes);
}

backend& runtime::adopt(backend_facts facts, u64 workers,
                        const std::function<std::unique_ptr<backend>(backend_facts)>& make) {
  const std::string base = shared().prefix(home_->seat()) + facts.name;
  const std::vector<backend*> others = participants();
  const auto taken = [&](const backend* other) { return other->facts().name == facts.name; };
  facts.name = base;
  for (int copy = 2; std::ranges::any_of(others, taken); ++copy) {
    facts.name = base + "#" + std::to_string(copy);
  }
  control_request asked{.what = order::attach, .number = workers};
  asked.name.assign(facts.name);
  facts.index = static_cast<u32>(control(asked).value);
  std::unique_ptr<backend> made = make(std::move(facts));
  const std::lock_guard lock{mutex_};
  return *participants_.emplace_back(std::move(made));
}

backend& runtime::attach_cpu(unsigned threads) {
  if (threads == 0 || threads > 1024) {
    throw error{errc::invalid_argument,
                "a CPU participant has 1 to 1,024 threads, not " + std::to_string(threads)};
  }
  const std::lock_guard lock{attach_mutex_};
  return adopt({.name = "cpu" + std::to_string(cpu_groups_++),
                .processors = threads,
                .resident_threads = threads,
                .desks = threads + spare_desks},
               threads, [this](backend_facts facts) {
                 return std::make_unique<cpu_backend>(*this, std::move(facts), local_bytes_);
               });
}

backend& runtime::attach_gpu(gpu_site site, const std::string& name) {
  const std::lock_guard lock{attach_mutex_};
  require_running();
  if (!pinning_) pinning_ = pin_region(site, shared().base(), home_->bytes());
  if (engine* here = home_->local_engine()) here->move_near(os::cores_near(site.pci_address));
  const u32 threads = site.processors * site.threads_per_processor;
  return adopt({.name = name,
                .device = site.device,
                .processors = site.processors,
                .resident_threads = threads,
                // Enough for `drain` at its usual number of registers; further warps wait.
                .desks = std::min(threads / 32, site.processors * 32)},
               threads / 32, [&](backend_facts facts) {
                 return make_gpu_backend(*this, std::move(facts), local_bytes_, std::move(site));
               });
}

void runtime::remember(u32 handle, const std::string& name, bool gathers_adds,
                       const std::shared_ptr<object::state>& opened) {
  const std::lock_guard lock{mutex_};
  known_object& known = objects_[place_of(handle)];
  if (known.handle == handle && !known.state.expired()) {
    throw error{errc::name_in_use, "this process already has an object with it", name};
  }
  known = {handle, name, gathers_adds, opened};
}

std::string runtime::name_of(u32 handle) const {
  const std::lock_guard lock{mutex_};
  const auto found = objects_.find(place_of(handle));
  return found != objects_.end() && found->second.handle == handle ? found->second.name : "";
}

error runtime::explain(failure cause, const std::string& participant) const {
  std::string detail;
  if (cause.code == shared().abort_code()) {
    detail = shared().abort_text();
  } else if (cause.culprit != 0) {
    detail = "it was " + shared().name_of(cause.culprit);
  }
  return {cause.code, detail, name_of(cause.handle), participant};
}

/// Tells this process's kernels to stop, and the others what that means for them.
void runtime::stop_work(bool unwinding) noexcept {
  const failure cause{errc::aborted, no_object, 0};
  const bool alone = shared().host.shared == 0;
  if (alone || (unwinding && home_->local_engine() != nullptr)) {
    shared().abort(errc::aborted, "the arbiter was destroyed");
  }
  std::vector<backend*> all = participants();
  all.push_back(host_.get());  // last, since the reports go through it
  const u64 deadline = now() + nanoseconds_in(500ms);
  backoff pace = patient_backoff();
  for (backend* one : all) {
    const bool failed = unwinding || !one->is_idle();
    // A grant that crossed a withdrawal goes back first, or leaving would poison the lock.
    while (!failed && shared().abort_code() == errc::ok && now() < deadline &&
           is_withdrawing(shared().channels.at(one->facts().index))) {
      pace.rest(now());
    }
    try_control({.what = order::report,
                 .participant = one->facts().index,
                 .number = failed ? pack(cause) : 0});
  }
  record(host_->port_to(no_object), cause);
}

void runtime::shut_down() noexcept {
  if (shut_.exchange(true)) return;
  const profiler_range range{"usher::~arbiter"};
  stop_work(std::uncaught_exceptions() > exceptions_);
  stop_.raise();
  auditor_.join();
  for (backend* one : participants()) one->shut_down();
  pinning_.reset();
  home_->await_guests();
  if (courier_) courier_->finish();
  courier_.reset();
  home_->leave();
}

void raise(const port& to, failure cause) {
  // A GPU's ref points at memory that the host cannot read.
  const bool readable = to.self != nullptr && to.gpu == 0;
  const backend* who =
      readable ? static_cast<backend*>(to.self->process) : cpu_backend::of_this_thread();
  if (to.self == nullptr) throw error{cause.code, "the ref refers to nothing"};
  if (who == nullptr) throw error{cause.code, "a GPU's ref was used on the host"};
  throw who->owner().explain(cause, who->facts().name);
}

}  // namespace usher::detail
