// An atomic, or an array of them.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include <usher/detail/combine.hpp>
#include <usher/detail/posted_adds.hpp>

#include "services/atomic_service.hpp"
#include "services/scalar.hpp"
#include "services/wait_list.hpp"
#include "support/os.hpp"

namespace usher::detail {
namespace {

template <class T>
class atomic_service final : public service {
 public:
  explicit atomic_service(const object_spec& spec)
      : size_{spec.size}, initial_{static_cast<word>(spec.initial)} {
    allocate();
  }

  std::optional<reply> handle(const request& sent, reply_address from, effects& out) override {
    const request asked = with_whole_operands(sent);
    const u32 index = asked.with.index;
    if (index >= size_) return reply{errc::out_of_range};
    const u64 old = get(index);
    if (asked.code == atomic_op::wait) {
      return old == asked.with.value ? waiting_.admit(asked, from, out) : reply{errc::ok, 0, old};
    }
    if (asked.code == atomic_op::compare_exchange) {
      if (old == asked.with.value) set(index, old, asked.with.second, out);
    } else if (const auto code = asked.code.as<atomic_op>(); is_update(code)) {
      set(index, old, apply<T>(code, old, static_cast<word>(asked.with.value)), out);
    } else {
      return reply{errc::protocol_error};
    }
    return reply{errc::ok, 0, old};
  }

  bool handle_all(op asked, const cell_batch& cells, effects& out) override {
    const auto code = asked.as<atomic_op>();
    const bool swaps =
        code == atomic_op::compare_exchange || code == atomic_op::compare_exchange_halves;
    if (!(swaps || is_update(code)) || !waiting_.empty() || !cells.indices_are_below(size_))
      return false;
    if (exceeds_cache()) cells.foresee_indices(prefetcher());
    // The commonest operations get a loop without a switch in it.
    const bool changed = code == atomic_op::add   ? add_all(cells)
                         : swaps                  ? swap_all(asked.has(op::two_cells), cells)
                         : code == atomic_op::min ? apply_all(known<atomic_op::min>{}, cells)
                         : code == atomic_op::max ? apply_all(known<atomic_op::max>{}, cells)
                                                  : apply_all(code, cells);
    out.changes += changed ? 1 : 0;
    return true;
  }

  bool add_strip(strip_cells& cells, effects& out) override {
    const u64 first = cells.first_index();
    if (!std::is_integral_v<T> || cells.code != atomic_op::add || !waiting_.empty() ||
        first >= size_ || !cells.adds_nothing_from(size_ - first))
      return false;
    if (size_ - first >= strip_elements) {
      if (!cells.add_to(words_ + first, initial_)) return false;
    } else {
      std::array<word, strip_elements> padded;
      padded.fill(0 - initial_);
      std::copy(words_ + first, words_ + size_, padded.begin());
      if (!cells.add_to(padded.data(), initial_)) return false;
      std::copy_n(padded.begin(), size_ - first, words_ + first);
    }
    out.changes += cells.adds_nothing_from(0) ? 0 : 1;
    return true;
  }

  u32 post_all(const post_run& posts, effects& out) override {
    if (!waiting_.empty()) return 0;
    if (exceeds_cache()) {
      static_cast<void>(
          visit_adds(posts, [fetch = prefetcher()](u64 index, u64 /*amount*/) { fetch(index); }));
    }
    u64 changed = 0;
    const u32 count =
        visit_adds(posts, [&changed, words = words_, initial = initial_](u64 index, u64 amount) {
          update(adding{}, words[index], initial, amount, changed);
        });
    out.changes += changed != 0 ? 1 : 0;
    return count;
  }

  errc post(caller_id /*from*/, u32 index, u64 value, effects& out) override {
    errc cause = errc::ok;
    const auto add = [&](u64 element, u64 amount) {
      if (element >= size_) {
        cause = errc::out_of_range;
        return;
      }
      const u64 old = get(element);
      set(static_cast<u32>(element), old, apply<T>(atomic_op::add, old, static_cast<word>(amount)),
          out);
    };
    if (pairs_adds<T>(size_)) {
      for_each_add({index, value}, add);
    } else {
      add(index, value);
    }
    return cause;
  }

  void withdraw(reply_address waiting, effects& out) override { waiting_.withdraw(waiting, out); }
  void on_caller_gone(caller_id who, bool /*failed*/, effects& out) override {
    waiting_.drop_caller(who, out);
  }

  reply transfer(bulk_request asked, std::span<std::byte> bytes, effects& out) override {
    const auto code = asked.code.as<atomic_op>();
    const u64 count = bytes.size() / sizeof(word);
    if (asked.first > size_ || count > size_ - asked.first) return {errc::out_of_range};
    const std::span<word> run{words_ + asked.first, count};
    if (code == atomic_op::load) {
      read_run(run, bytes.data());
      return {};
    }
    if (code == atomic_op::fill) {
      os::mapping old = allocate();  // if this throws, the array is as it was
      initial_ = static_cast<word>(asked.value);
      if (exceeds_cache()) out.discards.push_back(std::make_shared<os::mapping>(std::move(old)));
    } else if (code == atomic_op::exchange) {
      update_run(known<atomic_op::exchange>{}, run, bytes.data());
    } else if (is_update(code)) {
      update_run(code, run, bytes.data());
    } else {
      return {errc::protocol_error};
    }
    ++out.changes;
    waiting_.answer_changed([this](u32 index) { return get(index); }, out);
    return {};
  }

  [[nodiscard]] occupancy describe() const override {
    occupancy state;
    waiting_.list(state, true);
    return state;
  }

 private:
  using word = bits_type<T>;

  template <atomic_op Code>
  using known = std::integral_constant<atomic_op, Code>;
  using adding = known<atomic_op::add>;

  // The heap would commit a huge array in full, or refuse one larger than the machine's memory.
  static constexpr u64 least_mapped_bytes = u64{1} << 20;
  // Huge pages spare scattered operations a walk of the page tables each, but commit 2 MiB at a
  // touch.
  static constexpr u64 most_huge_bytes = u64{64} << 20;

  [[nodiscard]] bool exceeds_cache() const { return size_ * sizeof(word) >= least_mapped_bytes; }

  /// A function that prefetches an element. Its index needs no check.
  [[nodiscard]] auto prefetcher() const {
    return [words = words_](u64 index) {
      prefetch_from_afar(bytes_after(words, index * sizeof(word)));
    };
  }

  /// Calls `visit(index, amount)` for each add in the first posts, as far as those have arrived and
  /// name elements that exist. Returns the number of those posts.
  template <class Visit>
  [[nodiscard]] u32 visit_adds(const post_run& posts, Visit visit) const {
    const u64 paired_size = pairs_adds<T>(size_) ? size_ : 0;
    return posts.count_while([visit, paired_size, size = size_](raw_post post) {
      const u64 first = post.index ^ pair_flag;
      if (first < paired_size && post.value >> 32 < paired_size) [[likely]] {
        for_both_adds(first, post.value, visit);
        return true;
      }
      const message sent = post.decoded();
      if (!post.is_expected() || sent.meta >= size) return false;
      visit(sent.meta, sent.value);
      return true;
    });
  }

  /// Gives the array zeroed memory, and returns the mapping that it had.
  os::mapping allocate() {
    if (!exceeds_cache()) {
      small_.assign(size_, 0);
      words_ = small_.data();
      return {};
    }
    os::mapping fresh{size_ * sizeof(word), size_ * sizeof(word) <= most_huge_bytes};
    words_ = reinterpret_cast<word*>(fresh.data());
    return std::exchange(large_, std::move(fresh));
  }

  static bool is_update(atomic_op code) {
    const atomic_op last = std::is_integral_v<T> ? atomic_op::bit_xor : atomic_op::max;
    return code <= last;
  }

  /// Returns the old value, and makes `changed` non-zero if the new one differs. The loops pass
  /// copies of the members, which their stores could otherwise alias.
  template <class Code>
  static u64 update(Code code, word& stored, word initial, u64 operand, u64& changed) {
    const word old = stored + initial;
    const word change = static_cast<word>(apply<T>(code, old, static_cast<word>(operand))) - old;
    if (code != atomic_op::load) stored += change;
    changed |= change;
    return old;
  }

  template <class Code>
  bool apply_all(Code code, const cell_batch& cells) {
    u64 changed = 0;
    cells.answer_each([&changed, code, words = words_, initial = initial_](message asked) {
      return update(code, words[asked.meta], initial, asked.value, changed);
    });
    return changed != 0;
  }

  /// An integer changes unless it gets zero, so the loop need not look at what it does.
  bool add_all(const cell_batch& cells) {
    if constexpr (std::is_integral_v<T>) {
      cells.answer_each([words = words_, initial = initial_](message asked) {
        u64 unused = 0;
        return update(adding{}, words[asked.meta], initial, asked.value, unused);
      });
      for (u32 cell = 0; cell < cells.size(); ++cell) {
        if (static_cast<word>(cells[cell].value) != 0) return true;
      }
      return false;
    } else {
      return apply_all(adding{}, cells);
    }
  }

  /// A lane's two cells, or the halves of its one, hold what it expects and what it desires. The
  /// answer in a second cell is not read.
  bool swap_all(bool in_pairs, const cell_batch& cells) {
    u64 changed = 0;
    const auto swap = [&changed, words = words_, initial = initial_](u64 index, u64 expected,
                                                                     u64 desired) {
      // With no branch, which would be guessed wrong as often as swaps fail.
      const word old = words[index] + initial;
      const word change = (static_cast<word>(desired) - old) * word{old == expected};
      words[index] += change;
      changed |= change;
      return u64{old};
    };
    if (in_pairs) {
      u32 cell = 0;
      cells.answer_each([&](message asked) -> u64 {
        return cell++ % 2 != 0 ? 0 : swap(asked.meta, asked.value, cells[cell].value);
      });
    } else {
      cells.answer_each([swap](message asked) {
        return swap(asked.meta, asked.value >> 32, asked.value & low_bits(32));
      });
    }
    return changed != 0;
  }

  void read_run(std::span<const word> run, std::byte* into) const {
    for (const word initial = initial_; const word stored : run) {
      const word value = stored + initial;
      std::memcpy(into, &value, sizeof value);
      into += sizeof value;
    }
  }

  template <class Code>
  void update_run(Code code, std::span<word> run, const std::byte* operands) {
    u64 changed = 0;
    for (const word initial = initial_; word& stored : run) {
      word operand = 0;
      std::memcpy(&operand, operands, sizeof operand);
      operands += sizeof operand;
      update(code, stored, initial, operand, changed);
    }
  }

  [[nodiscard]] u64 get(u64 index) const { return word{words_[index] + initial_}; }

  void set(u32 index, u64 old, u64 value, effects& out) {
    if (value == old) return;
    words_[index] = static_cast<word>(value) - initial_;
    ++out.changes;
    if (waiting_.empty()) return;
    waiting_.answer_if([index](const wait_list::entry& e) { return e.with.index == index; },
                       {errc::ok, 0, value}, out);
  }

  u64 size_;
  word initial_;
  // Each value's bits are stored less those of the initial one, so a huge array needs no filling
  // and its untouched pages stay unmapped. An integer add is then still one add.
  word* words_ = nullptr;
  std::vector<word> small_;
  os::mapping large_;
  wait_list waiting_;
};

state_size cache_state(const object_spec& spec, const participant_shape& /*who*/) {
  return {static_cast<u32>(smaller<u64>(spec.size, array_cache_entries) * sizeof(cache_entry))};
}

}  // namespace

std::unique_ptr<service> make_atomic_service(const service_setup& setup) {
  return with_scalar(setup.spec.type, [&]<class T>(T) -> std::unique_ptr<service> {
    return std::make_unique<atomic_service<T>>(setup.spec);
  });
}

state_size funnel_state(const object_spec& /*spec*/, const participant_shape& who) {
  return {who.is_host ? funnels_at : atomic_state_bytes(who.funnels)};
}

extern const kind_descriptor atomic_kind{.name = "atomic",
                                         .local_state = funnel_state,
                                         .make_service = make_atomic_service,
                                         .make_proxy = make_atomic_proxy};

extern const kind_descriptor atomic_array_kind{.name = "atomic_array",
                                               .largest_size = u64{1} << 31,
                                               .local_state = cache_state,
                                               .make_service = make_atomic_service,
                                               .make_proxy = make_atomic_proxy,
                                               .is_array = true,
                                               .follows_posts = atomic_op::load};

}  // namespace usher::detail
