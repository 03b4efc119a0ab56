#include "doctor/causes.hpp"

#include "doctor/names.hpp"

namespace usher::doctor {
namespace {

using cause_list = std::vector<std::string>;

void blame_iommu(const machine& facts, const std::vector<int>& gpus, cause_list& causes) {
  std::vector<std::string> translated;
  for (const int gpu : gpus) {
    if (facts.gpu(gpu).pci.iommu == iommu_mode::translating) translated.push_back(place_name(gpu));
  }
  if (translated.empty()) return;
  causes.push_back("The IOMMU translates addresses for " + join(translated, " and ") +
                   ". Boot with iommu=pt, or turn it off in the firmware.");
}

void blame_acs(const machine& facts, const pci_device& a, const pci_device& b, cause_list& causes) {
  const pci_route route = route_between(a, b);
  if (route.switches == 0) return;
  std::vector<std::string> redirecting, unread;
  for (const pci_bridge& port : route.ports) {
    if (!port.acs_redirects) {
      unread.push_back(port.address);
    } else if (*port.acs_redirects) {
      redirecting.push_back(port.address);
    }
  }
  if (!redirecting.empty()) {
    causes.push_back("ACS redirects peer traffic at switch port " + join(redirecting, ", ") + ".");
  } else if (!unread.empty()) {
    // Linux separates the groups of devices on one switch only where ACS isolates them.
    const bool isolated = a.iommu_group && b.iommu_group && a.iommu_group != b.iommu_group &&
                          !facts.settings.acs_override;
    causes.push_back(
        std::string{isolated ? "ACS is probably on: the cards share a switch but no IOMMU group."
                             : "ACS may be on in the switch between the cards."} +
        " Only root can read it: see ACSCtl in lspci -vv for " + join(unread, ", ") + ".");
  }
}

void blame_route(const pci_device& a, const pci_device& b, cause_list& causes) {
  if (a.root_complex.empty() || b.root_complex.empty()) return;
  const int switches = route_between(a, b).switches;
  if (switches > 1) {
    causes.push_back("The PCIe route crosses " + std::to_string(switches) +
                     " switches, each of which must forward peer traffic.");
  } else if (a.numa_node && b.numa_node && a.numa_node != b.numa_node) {
    causes.push_back("The cards are on NUMA nodes " + std::to_string(*a.numa_node) + " and " +
                     std::to_string(*b.numa_node) +
                     ", and the link between those may not carry peer traffic.");
  } else if (switches == 0) {
    causes.emplace_back(
        "The PCIe route leads through the root complex, which need not forward peer traffic.");
  }
}

void blame_bar(const machine& facts, int ordinal, cause_list& causes) {
  const gpu_facts& gpu = facts.gpu(ordinal);
  if (!gpu.pci.bar_bytes || *gpu.pci.bar_bytes >= gpu.properties.memory_bytes) return;
  causes.push_back(place_name(ordinal) + " has a small BAR: " + size_name(*gpu.pci.bar_bytes) +
                   " for " + size_name(gpu.properties.memory_bytes) +
                   " of memory. Turn on Above 4G Decoding and Resizable BAR in the firmware.");
}

}  // namespace

std::vector<std::string> likely_causes(const machine& facts, int gpu, place other) {
  cause_list causes;
  if (other == host) {
    blame_iommu(facts, {gpu}, causes);
  } else {
    blame_iommu(facts, {gpu, other}, causes);
    blame_acs(facts, facts.gpu(gpu).pci, facts.gpu(other).pci, causes);
    blame_route(facts.gpu(gpu).pci, facts.gpu(other).pci, causes);
    blame_bar(facts, gpu, causes);
    blame_bar(facts, other, causes);
  }
  if (facts.settings.virtual_machine) {
    causes.emplace_back(
        "This is a virtual machine: its host's IOMMU and ACS settings cannot be seen from here.");
  }
  if (causes.empty()) {
    causes.emplace_back(
        "None shows in the settings that could be read. Look for Xid, DMAR or AMD-Vi faults in the "
        "kernel log.");
  }
  return causes;
}

}  // namespace usher::doctor
