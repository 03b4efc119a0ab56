// Every call to the operating system. A port to another system replaces os_linux.cpp.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace usher::detail::os {

/// Zeroed memory that takes space only once it is touched, or a view of a shared file.
class mapping {
 public:
  mapping() = default;
  explicit mapping(std::size_t bytes, bool prefer_huge_pages = false);
  ~mapping();
  mapping(mapping&& other) noexcept;
  mapping& operator=(mapping&& other) noexcept;

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  friend class shared_file;

  char* data_ = nullptr;
  std::size_t size_ = 0;
};

/// Named shared memory that only this user can open. It carries numbered locks, which the system
/// releases when their process ends in any way. A forked child inherits neither memory nor locks.
class shared_file {
 public:
  /// Takes the name and lock 0, replacing whatever a crashed process left under that name.
  static shared_file create(std::string_view name, std::size_t bytes);

  /// Opens the file if it has a live creator and has its full size.
  static std::optional<shared_file> open(std::string_view name);

  ~shared_file();
  shared_file(shared_file&& other) noexcept;
  shared_file& operator=(shared_file&& other) noexcept;

  [[nodiscard]] mapping map() const;
  [[nodiscard]] bool try_lock(unsigned number) const;
  void unlock(unsigned number) const;
  [[nodiscard]] bool is_locked_by_another(unsigned number) const;

  /// Removes the name, if this is its creator or the creator has died. The memory lasts while it
  /// is open.
  void remove_name() noexcept;

 private:
  shared_file(int descriptor, std::string path) : descriptor_{descriptor}, path_{std::move(path)} {}

  [[nodiscard]] bool has_its_name() const;
  [[nodiscard]] std::size_t size() const;

  int descriptor_ = -1;
  std::string path_;
  bool created_ = false;
};

/// A function of a shared library, which stays loaded. Null if either is missing.
void* find_function(const char* library, const char* name);

/// The cores that the calling thread may use.
std::vector<unsigned> allowed_cores();

/// The cores nearest to a PCI device such as "0000:3b:00.0", or none if the system does not say.
std::vector<unsigned> cores_near(std::string_view pci_address);

void confine_this_thread(const std::vector<unsigned>& cores);
void name_this_thread(const char* name);
std::string environment(const char* variable);
unsigned process_id();

}  // namespace usher::detail::os
