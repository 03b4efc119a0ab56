// Reads where a card sits from sysfs and procfs. Whatever cannot be read is left unknown.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace usher::doctor {

struct pcie_link {
  double gigatransfers = 0;
  int lanes = 0;
};

enum class iommu_mode { unknown, off, passthrough, translating };

struct pci_bridge {
  std::string address;
  /// Whether ACS sends peer traffic up to the root complex. Linux shows this to root alone.
  std::optional<bool> acs_redirects;
};

struct pci_device {
  std::string root_complex;         ///< Empty if the device is not in sysfs.
  std::vector<pci_bridge> bridges;  ///< From the root port down to the device.
  std::optional<int> numa_node;
  std::optional<pcie_link> link;
  std::optional<pcie_link> best_link;
  std::optional<std::uint64_t> bar_bytes;  ///< The largest memory BAR.
  std::optional<int> iommu_group;
  iommu_mode iommu = iommu_mode::unknown;
};

struct host_settings {
  bool virtual_machine = false;
  bool acs_override = false;  ///< IOMMU groups were split by decree, and so say nothing of ACS.
};

/// `root` is the directory that holds `sys` and `proc`.
pci_device read_pci_device(const std::filesystem::path& root, std::string address);
host_settings read_host_settings(const std::filesystem::path& root);

/// The PCIe route between two devices.
struct pci_route {
  int switches = 0;               ///< 0 if the route leads through the root complex.
  std::vector<pci_bridge> ports;  ///< The bridges below the point where the route turns.
};

pci_route route_between(const pci_device& a, const pci_device& b);

}  // namespace usher::doctor
