#include "owners/tally_shares.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <future>
#include <optional>

#include "services/scalar.hpp"
#include "services/tally_service.hpp"
#include "support/thread.hpp"

namespace usher::detail {
namespace {

/// Atomics on this many words run as fast as a card can do them.
constexpr u64 enough_words = 1 << 16;
constexpr u64 most_copies = 128;

/// One thread reads shares at the speed of its core, which is far below that of the bus.
constexpr u64 least_for_a_thread = 1 << 19;
constexpr u64 most_threads = read_buffers::count;

/// The smallest cache of a participant that is too small for the elements, but not far too small
/// for their bytes. Bytes gain nothing if there is none.
std::optional<u64> cache_for_bytes(const object_spec& spec, const runtime& process) {
  if (spec.fold != atomic_op::add) return {};
  if (with_scalar(spec.type, []<class T>(T) { return std::is_floating_point_v<T>; })) return {};
  std::optional<u64> smallest;
  for (const auto& one : process.participants()) {
    const u64 cache = one->info().cache_bytes;
    if (spec.size * spec.element_bytes > cache && spec.size <= 2 * cache)
      smallest = std::min(cache, smallest.value_or(cache));
  }
  return smallest;
}

/// These elements and the others' bytes fill two thirds of the cache. More than half the elements
/// would gain nothing.
u64 plain_elements(const object_spec& spec, u64 cache) {
  const u64 room = std::max(cache / 3 * 2, spec.size) - spec.size;
  return std::min(room / (spec.element_bytes - 1), spec.size / 2);
}

share_shape shape_for(const object_spec& spec, const runtime& process) {
  const std::optional<u64> cache = cache_for_bytes(spec, process);
  const u64 stride = round_up(spec.size, cache ? byte_block : 128 / spec.element_bytes);
  const u64 copies = std::bit_floor(std::clamp<u64>(enough_words / stride, 1, most_copies));
  return {static_cast<u32>(spec.size), static_cast<u32>(stride), static_cast<u8>(copies),
          cache.has_value(),
          static_cast<u16>(cache ? plain_elements(spec, *cache) / byte_block : 0)};
}

/// The length of a share, in elements.
u64 length_of(share_shape shape, u64 element_bytes) {
  return u64{shape.stride} * shape.copies + (shape.has_bytes ? shape.stride / element_bytes : 0);
}

/// Adds the bytes of the elements from `first` on. `bytes` starts with the block of `first`.
template <class T>
void add_bytes(std::span<T> elements, u64 first, const u32* bytes) {
  for (auto index = static_cast<u32>(first % byte_block); !elements.empty();) {
    const u32 run =
        static_cast<u32>(smaller<u64>(byte_distance - index % byte_distance, elements.size()));
    const u32* const from = bytes + word_of_byte(index);
    const u32 shift = shift_of_byte(index);
    for (std::size_t i = 0; i < run; ++i) {
      elements[i] =
          from_bits<T>(apply<T>(atomic_op::add, to_bits(elements[i]), from[i] >> shift & 0xff));
    }
    elements = elements.subspan(run);
    index += run;
  }
}

template <class T>
void fold_share(atomic_op code, std::span<T> totals, const bits_type<T>* share) {
  if (code == atomic_op::add) {
    for (std::size_t i = 0; i < totals.size(); ++i)
      totals[i] = from_bits<T>(apply<T>(atomic_op::add, to_bits(totals[i]), share[i]));
    return;
  }
  for (std::size_t i = 0; i < totals.size(); ++i) {
    totals[i] =
        from_bits<T>(apply<T>(code, to_bits(totals[i]), from_preference<T>(code, share[i])));
  }
}

}  // namespace

tally_shares::tally_shares(arbiter& owner, const runtime& process, const object_spec& spec)
    : code_{spec.fold},
      type_{spec.type},
      element_bytes_{spec.element_bytes},
      shape_{shape_for(spec, process)},
      arrays_{owner, length_of(shape_, element_bytes_), element_bytes_} {}

/// Adds the bytes of the elements from `first` on, for which it reads whole blocks.
template <class T>
void tally_shares::fold_bytes(const participant& who, u64 first, std::span<T> totals) const {
  const u64 begin = first - first % byte_block;
  const u64 end = round_up(first + totals.size(), byte_block);
  if (!shape_.has_bytes || end <= u64{shape_.plain_blocks} * byte_block) return;
  const auto bytes =
      access::backend_of(who)->view(data_of(who) + shape_.stride * sizeof(T) + begin, end - begin);
  add_bytes(totals, first, reinterpret_cast<const u32*>(bytes.get()));
}

template <class T>
void tally_shares::fold_as(const std::vector<participant>& users, u64 first, std::span<T> totals,
                           bool has_total) const {
  // A piece of the totals stays in the host's cache. A share with copies is a single piece.
  constexpr u64 piece_size = read_buffers::bytes_each / sizeof(T);
  static_assert(enough_words <= piece_size);
  const u64 other_copies = u64{shape_.copies - 1U} * shape_.stride;
  for (u64 done = 0; done < totals.size(); done += piece_size) {
    const std::span<T> piece = totals.subspan(done, std::min(totals.size() - done, piece_size));
    if (!has_total) std::ranges::fill(piece, from_bits<T>(identity_of<T>(code_)));
    for (const participant& who : users) {
      auto share = access::backend_of(who)->view(data_of(who) + (first + done) * sizeof(T),
                                                 (other_copies + piece.size()) * sizeof(T));
      const auto* words = reinterpret_cast<const bits_type<T>*>(share.get());
      for (u64 copy = 0; copy < shape_.copies; ++copy)
        fold_share(code_, piece, words + copy * shape_.stride);
      share.reset();  // so that a thread needs only one buffer
      fold_bytes(who, first + done, piece);
    }
  }
}

void tally_shares::fold(const std::vector<participant>& users, u64 first, u64 count, void* totals,
                        bool has_total) const {
  const u64 parts = std::clamp<u64>(count / least_for_a_thread, 1, most_threads);
  const auto fold_part = [&](u64 part) {
    const u64 begin = count * part / parts;
    const u64 end = count * (part + 1) / parts;
    with_scalar(type_, [&]<class T>(T) {
      fold_as(users, first + begin, std::span{static_cast<T*>(totals) + begin, end - begin},
              has_total);
    });
  };
  std::vector<std::packaged_task<void()>> tasks(parts - 1);
  std::vector<joining_thread> helpers(parts - 1);
  for (u64 i = 0; i < tasks.size(); ++i) {
    tasks[i] = std::packaged_task<void()>{[&fold_part, i] { fold_part(i + 1); }};
    helpers[i] = {"usher-read", std::ref(tasks[i])};
  }
  fold_part(0);
  helpers.clear();
  for (std::packaged_task<void()>& task : tasks) task.get_future().get();
}

void tally_shares::zero(const participant& who) const {
  access::backend_of(who)->fill(data_of(who), arrays_.size() * element_bytes_, {"\0", 1});
}

}  // namespace usher::detail
