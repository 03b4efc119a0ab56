// Tests of a user's function, so that a wrong one gets a message rather than an error inside usher.
// They are expressions and not traits, because libcu++'s traits reject extended lambdas.
#pragma once

#include <usher/detail/config.hpp>

namespace usher::detail {

template <class Function, class... Arguments>
concept takes = requires(Function& function, Arguments... arguments) {
  function(static_cast<Arguments&&>(arguments)...);
};

template <class Function, class Index, class Result>
concept makes = requires(Function& function, void (&accept)(Result)) { accept(function(Index{})); };

template <class Function>
concept decides = requires(Function& function, bool answer) { answer = function(); };

}  // namespace usher::detail
