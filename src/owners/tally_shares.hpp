// The shares of a tally in this process's participants: their layout, and how the host reads them.
#pragma once

#include <vector>

#include <usher/local_buffer.hpp>
#include <usher/tally_ref.hpp>

#include "runtime/runtime.hpp"

namespace usher::detail {

class tally_shares {
 public:
  /// The layout suits the participants that are attached now, and works on any.
  tally_shares(arbiter& owner, const runtime& process, const object_spec& spec);

  [[nodiscard]] share_shape shape() const { return shape_; }
  [[nodiscard]] std::vector<participant> users() const { return arrays_.users(); }

  /// The first call for each participant allocates.
  [[nodiscard]] char* data_of(const participant& who) const { return arrays_.of(who).data; }

  /// Folds `count` elements of these shares, from `first` on, into `totals`. Unless `has_total`,
  /// what is there is overwritten.
  void fold(const std::vector<participant>& users, u64 first, u64 count, void* totals,
            bool has_total) const;

  void zero(const participant& who) const;

 private:
  template <class T>
  void fold_as(const std::vector<participant>& users, u64 first, std::span<T> totals,
               bool has_total) const;
  template <class T>
  void fold_bytes(const participant& who, u64 first, std::span<T> totals) const;

  atomic_op code_;
  scalar type_;
  u64 element_bytes_;
  share_shape shape_;
  local_arrays arrays_;
};

}  // namespace usher::detail
