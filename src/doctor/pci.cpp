#include "doctor/pci.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <fstream>
#include <string_view>

namespace usher::doctor {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& file) {
  std::ifstream in{file};
  std::string line;
  std::getline(in, line);
  return line;
}

template <class T>
std::optional<T> leading_number(std::string_view text) {
  T value{};
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{}) return {};
  return value;
}

bool has_word_starting(const fs::path& file, std::string_view prefix) {
  std::ifstream in{file};
  for (std::string word; in >> word;) {
    if (word.starts_with(prefix)) return true;
  }
  return false;
}

std::optional<pcie_link> read_link(const fs::path& device, const std::string& which) {
  const auto speed = leading_number<double>(first_line(device / (which + "_link_speed")));
  const auto lanes = leading_number<int>(first_line(device / (which + "_link_width")));
  // A device with no link of its own reports a width of 0 or 255.
  if (!speed || !lanes || *lanes < 1 || *lanes > 32) return {};
  return pcie_link{*speed, *lanes};
}

std::optional<std::uint64_t> read_largest_bar(const fs::path& device) {
  constexpr int bar_count = 6;  // Later lines are the ROM and the windows of virtual functions.
  constexpr std::uint64_t is_memory = 0x200;
  std::ifstream in{device / "resource"};
  std::optional<std::uint64_t> largest;
  std::uint64_t first = 0, last = 0, flags = 0;
  for (int bar = 0; bar < bar_count && in >> std::hex >> first >> last >> flags; ++bar) {
    if ((flags & is_memory) != 0 && last > first) {
      largest = std::max(largest.value_or(0), last - first + 1);
    }
  }
  return largest;
}

std::optional<bool> read_acs_redirects(const fs::path& bridge) {
  constexpr std::size_t extended_start = 0x100;
  constexpr std::size_t config_bytes = 0x1000;
  constexpr std::uint32_t acs_id = 0x000d;
  constexpr std::uint32_t redirect_bits = 0x2c;  // Requests, completions and egress control.

  std::ifstream in{bridge / "config", std::ios::binary};
  std::string config(config_bytes, '\0');
  if (!in.read(config.data(), config_bytes)) return {};
  const auto word_at = [&](std::size_t offset) {
    std::uint32_t word = 0;
    for (std::size_t i = 4; i-- > 0;)
      word = word << 8 | static_cast<std::uint8_t>(config[offset + i]);
    return word;
  };

  // Firmware writes this list, and a broken one may loop.
  std::size_t at = extended_start;
  for (std::size_t step = 0; step < config_bytes / 4; ++step) {
    if (at < extended_start) return false;
    if (at + 8 > config_bytes) break;
    if ((word_at(at) & 0xffff) == acs_id) return (word_at(at + 4) >> 16 & redirect_bits) != 0;
    at = word_at(at) >> 20 & 0xffc;
  }
  return {};
}

// The device's real directory lies below that of each bridge above it.
void read_ancestry(const fs::path& device, pci_device& into) {
  std::vector<pci_bridge> bridges;
  for (fs::path above = device.parent_path(); above.has_filename(); above = above.parent_path()) {
    const std::string name = above.filename().string();
    if (name.find(':') == std::string::npos) return;
    if (name.starts_with("pci")) {
      into.root_complex = name;
      into.bridges.assign(bridges.rbegin(), bridges.rend());
      return;
    }
    bridges.push_back({name, read_acs_redirects(above)});
  }
}

void read_iommu(const fs::path& root, const fs::path& device, pci_device& into) {
  std::error_code failure;
  const fs::path group = fs::read_symlink(device / "iommu_group", failure);
  if (failure) {
    if (failure == std::errc::no_such_file_or_directory) into.iommu = iommu_mode::off;
    return;
  }
  into.iommu_group = leading_number<int>(group.filename().string());
  const std::string type = first_line(device / "iommu_group/type");
  if (type.starts_with("DMA")) {
    into.iommu = iommu_mode::translating;
  } else if (type == "identity" ||
             (type.empty() && has_word_starting(root / "proc/cmdline", "iommu=pt"))) {
    into.iommu = iommu_mode::passthrough;
  }
}

}  // namespace

pci_device read_pci_device(const fs::path& root, std::string address) {
  // CUDA writes hexadecimal digits in upper case, and sysfs in lower.
  for (char& c : address) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  std::error_code failure;
  const fs::path device = fs::canonical(root / "sys/bus/pci/devices" / address, failure);
  pci_device found;
  if (failure || address.empty()) return found;

  read_ancestry(device, found);
  read_iommu(root, device, found);
  const auto node = leading_number<int>(first_line(device / "numa_node"));
  if (node && *node >= 0) found.numa_node = node;
  found.link = read_link(device, "current");
  found.best_link = read_link(device, "max");
  found.bar_bytes = read_largest_bar(device);
  return found;
}

host_settings read_host_settings(const fs::path& root) {
  return {.virtual_machine = has_word_starting(root / "proc/cpuinfo", "hypervisor"),
          .acs_override = has_word_starting(root / "proc/cmdline", "pcie_acs_override=")};
}

pci_route route_between(const pci_device& a, const pci_device& b) {
  const auto [rest_a, rest_b] =
      std::ranges::mismatch(a.bridges, b.bridges, {}, &pci_bridge::address, &pci_bridge::address);
  pci_route route;
  route.ports.assign(rest_a, a.bridges.end());
  route.ports.insert(route.ports.end(), rest_b, b.bridges.end());
  // Devices on one switch share a root port and the switch's upstream port. A route enters and
  // leaves each switch by a port.
  if (rest_a - a.bridges.begin() >= 2) route.switches = static_cast<int>(route.ports.size() / 2);
  return route;
}

}  // namespace usher::doctor
