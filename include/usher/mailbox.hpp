// Messages from every participant to every other, in phases, at the speed of the link.
#pragma once

#include <cstddef>
#include <cstdint>

#include <usher/detail/object.hpp>
#include <usher/detail/type_tag.hpp>
#include <usher/mailbox_ref.hpp>

namespace usher {
namespace detail {

/// Makes `who` this party of the mailbox, or finds that it is.
mailbox_port take_part(const object& mailbox, const participant& who, u64 party);

}  // namespace detail

/// Settings of a mailbox.
struct mailbox_options {
  /// The most pinned memory that it takes, for messages on their way. Each ordered pair of parties
  /// needs at least 1,280 bytes, and has no use for more than 1,160 KiB.
  std::size_t pinned_bytes = std::size_t{16} << 20;
};

/// Carries any number of messages, of a trivially copyable type of up to 256 bytes, to the parties
/// that own them. A party is one participant, which brings its whole team to each phase.
template <class T>
class mailbox {
 public:
  /// Creates a mailbox for 1 to 256 parties, or opens the one with this name.
  mailbox(arbiter& owner, std::uint64_t parties, const object_name& name = {},
          const mailbox_options& options = {})
      : object_{owner,
                name,
                {.kind = "mailbox",
                 .element_bytes = detail::stride_of<T>,
                 .size = parties,
                 .type_tag = detail::type_tag<T>(),
                 .pinned_bytes = options.pinned_bytes}} {}

  /// The handle for kernels that run on `who` as the party with this number, from 0. The two belong
  /// together for good, and the mailbox breaks if `who` fails or leaves.
  [[nodiscard]] mailbox_ref<T> ref(const participant& who, std::uint64_t party) const& {
    return detail::access::make<mailbox_ref<T>>(detail::take_part(object_, who, party));
  }
  void ref(const participant& who, std::uint64_t party) const&& = delete;

  /// The number of parties.
  [[nodiscard]] std::uint64_t parties() const { return object_.spec().size; }

 private:
  friend struct detail::access;
  detail::object object_;
};

}  // namespace usher
