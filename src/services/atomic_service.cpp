// An atomic, or an array of them.
#include <cstring>
#include <vector>

#include "services/scalar.hpp"
#include "services/services.hpp"
#include "services/wait_line.hpp"
#include "support/os.hpp"

namespace usher::detail {
namespace {

template <class T>
class atomic_service final : public service {
 public:
  explicit atomic_service(const object_spec& spec)
      : size_{spec.size}, initial_{static_cast<word>(spec.initial)} {
    if (size_ * sizeof(word) < least_mapped_bytes) {
      small_.resize(size_);
      words_ = small_.data();
    } else {
      large_ = os::mapping{size_ * sizeof(word)};
      words_ = reinterpret_cast<word*>(large_.data());
    }
  }

  std::optional<reply> handle(const request& asked, ticket from, outbox& out) override {
    const u32 index = asked.with.index;
    if (index >= size_) return reply{errc::out_of_range};
    const u64 old = get(index);
    if (asked.code == op::wait) {
      return old == asked.with.value ? waiting_.admit(asked, from, out) : reply{errc::ok, 0, old};
    }
    if (asked.code == op::compare_exchange) {
      if (old == asked.with.value) set(index, old, asked.with.second, out);
    } else if (is_update(asked.code)) {
      set(index, old, apply<T>(asked.code, old, static_cast<word>(asked.with.value)), out);
    } else {
      return reply{errc::protocol_error};
    }
    return reply{errc::ok, 0, old};
  }

  bool handle_all(op code, const cell_batch& cells, outbox& out) override {
    if (!is_update(code) || !waiting_.empty() || !cells.indices_are_below(size_)) return false;
    // The commonest operation gets a loop without a switch in it.
    const bool changed = code == op::add ? apply_all(std::integral_constant<op, op::add>{}, cells)
                                         : apply_all(code, cells);
    out.changes += changed ? 1 : 0;
    return true;
  }

  errc post(caller_id /*from*/, u32 index, u64 value, outbox& out) override {
    if (index >= size_) return errc::out_of_range;
    const u64 old = get(index);
    set(index, old, apply<T>(op::add, old, static_cast<word>(value)), out);
    return errc::ok;
  }

  void withdraw(ticket waiting, outbox& out) override { waiting_.withdraw(waiting, out); }
  void part(caller_id who, bool /*failed*/, outbox& out) override { waiting_.part(who, out); }

  [[nodiscard]] errc inspect(u64 first, std::span<std::byte> into) const override {
    const u64 count = into.size() / sizeof(word);
    if (first > size_ || count > size_ - first) return errc::out_of_range;
    for (u64 i = 0; i < count; ++i) {
      const auto value = static_cast<word>(get(first + i));
      std::memcpy(&into[i * sizeof(word)], &value, sizeof(word));
    }
    return errc::ok;
  }

  [[nodiscard]] occupancy describe() const override {
    occupancy state;
    waiting_.list(state, true);
    return state;
  }

 private:
  using word = bits_type<T>;

  // The heap would commit a huge array in full, or refuse one larger than the machine's memory.
  static constexpr u64 least_mapped_bytes = u64{1} << 20;

  static bool is_update(op code) {
    const op last = std::is_integral_v<T> ? op::bit_xor : op::max;
    return code >= op::load && code <= last && code != op::compare_exchange;
  }

  template <class Code>
  bool apply_all(Code code, const cell_batch& cells) {
    u64 changed = 0;
    cells.answer_each([&changed, code, words = words_, initial = initial_](message asked) {
      const word stored = words[asked.meta];
      const u64 old = stored ^ initial;
      const word value =
          static_cast<word>(apply<T>(code, old, static_cast<word>(asked.value))) ^ initial;
      if (code != op::load) words[asked.meta] = value;
      changed |= stored ^ value;
      return old;
    });
    return changed != 0;
  }

  [[nodiscard]] u64 get(u64 index) const { return words_[index] ^ initial_; }

  void set(u32 index, u64 old, u64 value, outbox& out) {
    if (value == old) return;
    words_[index] = static_cast<word>(value) ^ initial_;
    ++out.changes;
    if (waiting_.empty()) return;
    waiting_.answer_if([index](const wait_line::entry& e) { return e.with.index == index; },
                       {errc::ok, 0, value}, out);
  }

  u64 size_;
  word initial_;
  // Each value is stored xor the initial one, so a huge array needs no filling and its untouched
  // pages stay unmapped.
  word* words_ = nullptr;
  std::vector<word> small_;
  os::mapping large_;
  wait_line waiting_;
};

}  // namespace

std::unique_ptr<service> make_atomic_service(const object_spec& spec) {
  return with_scalar(spec.type, [&]<class T>(T) -> std::unique_ptr<service> {
    return std::make_unique<atomic_service<T>>(spec);
  });
}

}  // namespace usher::detail
