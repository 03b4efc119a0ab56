// From a scalar's code on the wire to its type.
#pragma once

#include <usher/detail/arithmetic.hpp>

namespace usher::detail {

/// Calls `visitor` with a zero of the type.
template <class Visitor>
auto with_scalar(scalar type, Visitor visitor) {
  switch (type) {
    case scalar::int32:
      return visitor(i32{});
    case scalar::uint32:
      return visitor(u32{});
    case scalar::int64:
      return visitor(i64{});
    case scalar::float32:
      return visitor(float{});
    case scalar::float64:
      return visitor(double{});
    default:
      return visitor(u64{});
  }
}

}  // namespace usher::detail
