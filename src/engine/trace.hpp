// The Chrome/Perfetto timeline. The arbiter fills a ring, and another thread writes the file.
#pragma once

#include <memory>
#include <string>

#include "engine/region.hpp"
#include "services/service.hpp"

namespace usher::detail {

class trace_writer {
 public:
  /// Throws `system_error` if the file cannot be written.
  explicit trace_writer(const std::string& path, std::size_t ring_events = 1 << 15);
  ~trace_writer();

  /// Never blocks: an event that finds the ring full is dropped, and counted in the file.
  void add(const trace_mark& mark, u64 time, std::string_view object, std::string_view participant);

 private:
  class file;
  std::unique_ptr<file> file_;
};

/// `text` as a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace usher::detail
