#include "runtime/open_object.hpp"

#include <cstring>

#include "support/backoff.hpp"

namespace usher::detail {

open_object::open_object(std::shared_ptr<runtime> process, const object_name& name,
                         const object_spec& spec)
    : owner_{std::move(process)},
      spec_{spec},
      kind_{kind_of(spec)},
      lasts_{owner_->shared().host.shared != 0 && !name.text().empty()} {
  const std::string label = name.text().empty() ? kind_.name : name.text();
  if (name.text().size() > longest_name || name.text().find('\0') != std::string::npos) {
    throw error{errc::invalid_argument, "a name has at most 63 bytes, none of them zero", label};
  }
  control_request asked{
      .what = command::open, .per_machine = name.is_per_machine() ? 1U : 0U, .spec = spec};
  asked.name.assign(name.text());
  opened_object opened;
  // The box is free between attempts, so a slow machine or process holds up this thread alone.
  backoff pace = patient_backoff();
  for (;; pace.rest(now())) {
    const reply answer =
        owner_->control(asked, std::as_writable_bytes(std::span{&opened, 1}), label);
    handle_ = asked.handle = static_cast<u32>(answer.value);
    if (answer.code == errc::ok) break;
  }
  pinned_offset_ = opened.pinned_offset;
  try {
    if (opened.bytes_to_zero != 0) {
      std::memset(owner_->shared().base() + pinned_offset_, 0, opened.bytes_to_zero);
      owner_->control({.what = command::zeroed, .handle = handle_}, {}, label);
    }
    name_ = display_name(name.text(), spec, handle_);
    owner_->remember(handle_, name_, kind_.follows_posts, lasts_);
    host_ = bind(owner_->host()).at;
  } catch (...) {
    close();
    throw;
  }
}

open_object::~open_object() { close(); }

void open_object::close() noexcept {
  if (owner_->is_inherited()) return;
  const auto unbind_all = [this] {
    for (const auto& [who, held] : bindings_) who->unbind(held.at, held.bytes, lasts_);
  };
  // State that is kept must be there for whoever opens the name next. State that is freed must be
  // out of use.
  if (lasts_) unbind_all();
  owner_->try_control({.what = command::close, .handle = handle_});
  if (!lasts_) unbind_all();
  owner_->connection().free_discards();
}

const open_object::bound& open_object::bind(const std::shared_ptr<backend>& who) {
  const participant_info& info = who->info();
  if (&who->owner() != owner_.get()) {
    throw error{errc::wrong_participant, "it belongs to another arbiter", name_, info.name};
  }
  const std::shared_lock attached = who->keep_attached();
  const std::lock_guard lock{mutex_};
  if (const auto found = bindings_.find(who); found != bindings_.end()) return found->second;
  std::erase_if(bindings_, [](const auto& one) { return one.first->is_detached(); });

  const port to = who->port_to(handle_);
  const participant_shape shape{who->is_gpu(), to.host != 0, info.processors, to.funnels};
  const state_size size =
      kind_.local_state == nullptr ? state_size{} : kind_.local_state(spec_, shape);
  u64 given = 0;
  const std::optional<binding> at = who->bind(handle_, size.zeroed, size.least, size.wanted, given);
  if (!at) {
    throw error{
        errc::out_of_memory,
        "its state needs " + std::to_string(given) + " bytes; raise arbiter_options::local_bytes",
        name_, info.name};
  }
  try {
    // Opening has made the host threads a member.
    if (kind_.tracks_members && !shape.is_host) {
      owner_->control({.what = command::add_member, .handle = handle_, .participant = info.index},
                      {}, name_);
    }
  } catch (...) {
    who->unbind(*at, given, lasts_);
    throw;
  }
  return bindings_[who] = {*at, given};
}

backend_list open_object::users() {
  const std::lock_guard lock{mutex_};
  backend_list all;
  for (const auto& [who, held] : bindings_) all.push_back(who);
  return all;
}

}  // namespace usher::detail
