#include <usher/local_buffer.hpp>

#include <algorithm>
#include <map>
#include <mutex>

#include "runtime/runtime.hpp"

namespace usher::detail {

class local_arrays::table {
 public:
  table(std::shared_ptr<runtime> process, u64 elements, u64 each)
      : size{elements}, element_bytes{each}, process_{std::move(process)} {
    const std::string fault = check_limits("size", size, 0, (u64{1} << 46) / element_bytes);
    if (!fault.empty()) throw error{errc::invalid_argument, fault, "local_buffer"};
  }

  ~table() {
    if (process_->is_inherited()) return;
    for (auto& [index, one] : arrays_) one.memory.reset();
    for (const auto& one : process_->participants()) {
      if (one->may_have_released())
        process_->if_card_is_idle(*one, [&one] { one->free_released(); });
    }
  }

  table(const table&) = delete;
  table& operator=(const table&) = delete;

  char* data_of(const participant& who) {
    process_->require_open();
    backend& its_backend = *access::backend_of(who);
    if (&its_backend.owner() != process_.get())
      throw error{errc::wrong_participant, "it belongs to another arbiter", "local_buffer",
                  who.name()};
    its_backend.require_attached();
    std::unique_lock lock{mutex_};
    if (char* const known = find(who)) return known;
    // Only a first use takes the gate: a tally reads its shares while it holds that.
    lock.unlock();
    const std::shared_lock attached = its_backend.keep_attached();
    lock.lock();
    if (char* const known = find(who)) return known;
    try {
      return arrays_
          .emplace(who.index(),
                   entry{who, its_backend.allocate(std::max<u64>(size * element_bytes, 1))})
          .first->second.memory.get();
    } catch (const error& refusal) {
      throw error{
          refusal.code(),
          "it needs " + std::to_string(size * element_bytes) + " bytes: " + refusal.detail(),
          "local_buffer", who.name()};
    }
  }

  struct held_range {
    char* data;
    std::shared_lock<gate> attached;
  };

  /// The address of `count` elements, once the participant's work has ended.
  held_range settled_range(const participant& who, u64 first, u64 count) {
    if (first > size || count > size - first) {
      throw error{errc::out_of_range,
                  std::to_string(count) + " elements from " + std::to_string(first) +
                      " do not fit into " + std::to_string(size),
                  "local_buffer", who.name()};
    }
    char* const data = data_of(who);
    who.wait();
    return {data + first * element_bytes, access::backend_of(who)->keep_attached()};
  }

  std::vector<participant> users() {
    const std::lock_guard lock{mutex_};
    forget_detached();
    std::vector<participant> all;
    all.reserve(arrays_.size());
    for (const auto& [index, one] : arrays_) all.push_back(one.who);
    return all;
  }

  const u64 size;
  const u64 element_bytes;

 private:
  struct entry {
    participant who;
    std::shared_ptr<char> memory;
  };

  void forget_detached() {
    std::erase_if(
        arrays_, [](const auto& one) { return access::backend_of(one.second.who)->is_detached(); });
  }

  char* find(const participant& who) {
    forget_detached();
    const auto found = arrays_.find(who.index());
    return found == arrays_.end() ? nullptr : found->second.memory.get();
  }

  std::shared_ptr<runtime> process_;
  std::mutex mutex_;
  std::map<unsigned, entry> arrays_;
};

local_arrays::local_arrays(arbiter& owner, u64 size, u64 element_bytes)
    : table_{std::make_unique<table>(access::live_runtime_of(owner), size, element_bytes)} {}

local_arrays::~local_arrays() = default;
local_arrays::local_arrays(local_arrays&& other) noexcept = default;
local_arrays& local_arrays::operator=(local_arrays&& other) noexcept = default;

local_arrays::table& local_arrays::live() const {
  if (!table_) throw error{errc::invalid_argument, "the object was moved from"};
  return *table_;
}

u64 local_arrays::size() const { return live().size; }
std::vector<participant> local_arrays::users() const { return live().users(); }

local_arrays::array local_arrays::of(const participant& who) const {
  return {access::backend_of(who)->port_to(no_object), live().data_of(who)};
}

void local_arrays::fill(const participant& who, const void* element) const {
  const u64 each = live().element_bytes;
  const auto [to, attached] = live().settled_range(who, 0, size());
  if (size() == 0) return;
  access::backend_of(who)->fill(to, size() * each, {static_cast<const char*>(element), each});
}

void local_arrays::write(const participant& who, u64 first, u64 count, const void* from) const {
  const auto [to, attached] = live().settled_range(who, first, count);
  if (count != 0) access::backend_of(who)->upload(to, from, count * live().element_bytes);
}

void local_arrays::read(const participant& who, u64 first, u64 count, void* into) const {
  const auto [from, attached] = live().settled_range(who, first, count);
  if (count != 0) access::backend_of(who)->download(into, from, count * live().element_bytes);
}

}  // namespace usher::detail
