// Values to bytes and back, for messages between processes of one build.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <usher/error.hpp>

namespace usher::detail {

using byte_vector = std::vector<std::byte>;

template <class T>
void append(byte_vector& to, const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  const std::size_t at = to.size();
  to.resize(at + sizeof(T));
  std::memcpy(&to[at], &value, sizeof(T));
}

inline void append_sized(byte_vector& to, std::span<const std::byte> bytes) {
  append(to, bytes.size());
  to.insert(to.end(), bytes.begin(), bytes.end());
}

inline void append_text(byte_vector& to, std::string_view text) {
  append_sized(to, std::as_bytes(std::span{text}));
}

class byte_reader {
 public:
  explicit byte_reader(std::span<const std::byte> bytes) : rest_{bytes} {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  std::span<const std::byte> read_sized() { return take(read<std::size_t>()); }

  std::string read_text() {
    const std::span<const std::byte> bytes = read_sized();
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

 private:
  std::span<const std::byte> take(std::size_t count) {
    if (count > rest_.size()) throw error{errc::protocol_error, "a message is cut short"};
    const std::span<const std::byte> taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  std::span<const std::byte> rest_;
};

/// Text of fixed room, which may sit in shared memory and need not be trusted to end.
template <std::size_t Room>
struct fixed_text {
  std::array<char, Room> characters{};

  void assign(std::string_view text) {
    characters.fill('\0');
    text.copy(characters.data(), Room - 1);
  }

  [[nodiscard]] std::string str() const {
    return {characters.begin(), std::ranges::find(characters, '\0')};
  }
};

}  // namespace usher::detail
