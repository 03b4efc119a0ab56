#include "owners/tally_shares.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <future>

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
constexpr u64 most_threads = 4;

/// Whether some participant's cache is too small for the elements, but not far too small for their
/// bytes.
bool gains_from_bytes(const object_spec& spec, const runtime& process) {
  if (spec.fold != atomic_op::add) return false;
  if (with_scalar(spec.type, []<class T>(T) { return std::is_floating_point_v<T>; })) return false;
  return process.any_participant([&spec](const backend& one) {
    const u64 cache = one.info().cache_bytes;
    return spec.size * spec.element_bytes > cache && spec.size <= 2 * cache;
  });
}

share_shape shape_for(const object_spec& spec, const runtime& process) {
  const bool has_bytes = gains_from_bytes(spec, process);
  const u64 stride = round_up(spec.size, has_bytes ? byte_block : 128 / spec.element_bytes);
  const u64 copies = std::bit_floor(std::clamp<u64>(enough_words / stride, 1, most_copies));
  return {static_cast<u32>(spec.size), static_cast<u32>(stride), static_cast<u8>(copies),
          has_bytes};
}

/// The length of a share, in elements.
u64 length_of(share_shape shape, u64 element_bytes) {
  return u64{shape.stride} * shape.copies + (shape.has_bytes ? shape.stride / element_bytes : 0);
}

/// Adds the bytes of the elements from `first` on. `bytes` starts with the block of `first`.
template <class Element>
void add_bytes(std::span<Element> elements, u64 first, const u32* bytes) {
  for (auto index = static_cast<u32>(first % byte_block); !elements.empty();) {
    const u32 run =
        static_cast<u32>(smaller<u64>(byte_distance - index % byte_distance, elements.size()));
    const u32* const from = bytes + word_of_byte(index);
    const u32 shift = shift_of_byte(index);
    for (std::size_t i = 0; i < run; ++i) elements[i] += from[i] >> shift & 0xff;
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

/// Reads the blocks that have the bytes of `count` elements from `first` on.
void tally_shares::download_bytes(const participant& who, u64 first, u64 count,
                                  std::vector<u32>& into) const {
  const u64 begin = first - first % byte_block;
  const u64 length = round_up(first + count, byte_block) - begin;
  into.resize(length / sizeof(u32));
  const char* const all = data_of(who) + u64{shape_.stride} * element_bytes_;
  access::backend_of(who)->download(into.data(), all + begin, length);
}

template <class T>
void tally_shares::fold_as(const std::vector<participant>& users, u64 first, std::span<T> totals,
                           bool has_total) const {
  const u64 other_copies = u64{shape_.copies - 1U} * shape_.stride;
  std::vector<bits_type<T>> words(other_copies + std::min<u64>(totals.size(), piece_size));
  std::vector<u32> bytes;
  for (u64 done = 0; done < totals.size(); done += piece_size) {
    const std::span<T> piece = totals.subspan(done, std::min(totals.size() - done, piece_size));
    if (!has_total) std::ranges::fill(piece, from_bits<T>(identity_of<T>(code_)));
    for (const participant& who : users) {
      access::backend_of(who)->download(words.data(), data_of(who) + (first + done) * sizeof(T),
                                        (other_copies + piece.size()) * sizeof(T));
      if (shape_.has_bytes) {
        download_bytes(who, first + done, piece.size(), bytes);
        add_bytes(std::span{words}.first(piece.size()), first + done, bytes.data());
      }
      for (u64 copy = 0; copy < shape_.copies; ++copy)
        fold_share(code_, piece, &words[copy * shape_.stride]);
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
