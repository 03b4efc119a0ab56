// Checks for code that runs outside Catch2: in a child process, on a rank, or on another thread.
#pragma once

#include <chrono>
#include <source_location>
#include <stdexcept>
#include <string>
#include <thread>

#include <usher/error.hpp>

namespace usher::test {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

/// The exit status that ctest reports as a skip.
inline constexpr int skipped = 77;

inline void expect(bool holds, const std::string& otherwise = "a check failed",
                   std::source_location where = std::source_location::current()) {
  if (holds) return;
  throw std::runtime_error{std::string{where.file_name()} + ":" + std::to_string(where.line()) +
                           ": " + otherwise};
}

/// The error that `call` throws, or one with `errc::ok`.
template <class Call>
error error_of(const Call& call) {
  try {
    call();
  } catch (const error& thrown) {
    return thrown;
  }
  return {errc::ok, ""};
}

template <class Call>
void expect_error(errc code, Call call, const std::string& mention = "",
                  std::source_location where = std::source_location::current()) {
  const error thrown = error_of(call);
  const std::string text = thrown.what();
  expect(thrown.code() == code && text.find(mention) != std::string::npos,
         "expected " + std::string{to_string(code)} + " '" + mention + "', got " + text, where);
}

template <class Condition>
void await(Condition condition, std::source_location where = std::source_location::current()) {
  for (const auto deadline = clock::now() + 30s; !condition(); std::this_thread::sleep_for(200us)) {
    expect(clock::now() < deadline, "it did not happen within 30 s", where);
  }
}

}  // namespace usher::test
