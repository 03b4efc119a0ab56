// The library's way into the private parts of its public types.
#pragma once

#include <utility>

#include <usher/detail/config.hpp>

namespace usher::detail {

struct access {
  template <class T, class... Arguments>
  static T make(Arguments&&... arguments) {
    return T{std::forward<Arguments>(arguments)...};
  }

  template <class T>
  static const auto& live_runtime_of(const T& owner) {
    return owner.live();
  }

  template <class T>
  static const auto& backend_of(const T& participant) {
    return participant.backend_;
  }

  template <class T>
  [[nodiscard]] static auto keep_attached(const T& participant) {
    return participant.keep_attached();
  }

  template <class T>
  [[nodiscard]] static auto begin_launch(const T& participant) {
    return participant.begin_launch();
  }

  template <class T>
  static const auto& object_of(const T& owner) {
    return owner.object_;
  }
};

}  // namespace usher::detail
