#include "doctor/pci.hpp"

#include "fake_tree.hpp"
#include "support/catch.hpp"

using namespace usher::doctor;
using namespace usher::doctor::testing;

namespace {

struct one_card : fake_tree {
  const path device = add_device("pci0000:3a/0000:3a:00.0/0000:3b:00.0");

  [[nodiscard]] pci_device read() const { return read_pci_device(root(), "0000:3B:00.0"); }

  [[nodiscard]] std::optional<bool> acs_given(const std::string& config) const {
    write(device.parent_path() / "config", config);
    return read().bridges.at(0).acs_redirects;
  }
};

pci_device below(std::initializer_list<const char*> bridges) {
  pci_device device;
  for (const char* address : bridges) device.bridges.push_back({address, {}});
  return device;
}

}  // namespace

TEST_CASE_METHOD(one_card, "sysfs gives a card's place, link and largest BAR") {
  write(device / "numa_node", "1\n");
  write(device / "current_link_speed", "2.5 GT/s PCIe\n");
  write(device / "current_link_width", "8\n");
  write(device / "max_link_speed", "16 GT/s\n");
  write(device / "max_link_width", "16\n");
  write(device / "resource",
        "0x00000000b7000000 0x00000000b7ffffff 0x0000000000040200\n"
        "0x0000038000000000 0x00000387ffffffff 0x000000000014220c\n"
        "0x0000000000000000 0x0000000000000000 0x0000000000000000\n"
        "0x0000038800000000 0x0000038801ffffff 0x000000000014220c\n"
        "0x0000000000000000 0x0000000000000000 0x0000000000000000\n"
        "0x0000000000007000 0x000000000000707f 0x0000000000040101\n"
        "0x0000040000000000 0x000004ffffffffff 0x000000000014220c\n");
  const pci_device card = read();
  CHECK(card.root_complex == "pci0000:3a");
  REQUIRE(card.bridges.size() == 1);
  CHECK(card.bridges[0].address == "0000:3a:00.0");
  CHECK(card.numa_node == 1);
  CHECK(card.link.value().gigatransfers == 2.5);
  CHECK(card.link.value().lanes == 8);
  CHECK(card.best_link.value().gigatransfers == 16);
  CHECK(card.best_link.value().lanes == 16);
  CHECK(card.bar_bytes == std::uint64_t{32} << 30);
  CHECK(card.iommu == iommu_mode::off);
}

TEST_CASE_METHOD(one_card, "values that sysfs does not know stay unknown") {
  write(device / "numa_node", "-1\n");
  write(device / "current_link_speed", "Unknown\n");
  write(device / "current_link_width", "16\n");
  write(device / "max_link_speed", "8.0 GT/s PCIe\n");
  write(device / "max_link_width", "255\n");
  write(device / "resource", "nonsense\n");
  const pci_device card = read();
  CHECK_FALSE(card.numa_node);
  CHECK_FALSE(card.link);
  CHECK_FALSE(card.best_link);
  CHECK_FALSE(card.bar_bytes);
}

TEST_CASE_METHOD(one_card, "a card missing from sysfs is not said to have no IOMMU") {
  const pci_device card = read_pci_device(root(), "0000:99:00.0");
  CHECK(card.root_complex.empty());
  CHECK(card.iommu == iommu_mode::unknown);
}

TEST_CASE_METHOD(one_card, "the IOMMU's mode comes from the group, or else the command line") {
  SECTION("the group overrules the command line") {
    write("proc/cmdline", "ro iommu=pt\n");
    add_to_iommu_group(device, 7, "DMA-FQ");
    CHECK(read().iommu == iommu_mode::translating);
    CHECK(read().iommu_group == 7);
  }
  SECTION("identity") {
    add_to_iommu_group(device, 7, "identity");
    CHECK(read().iommu == iommu_mode::passthrough);
  }
  SECTION("a group with no type") {
    add_to_iommu_group(device, 7, "");
    CHECK(read().iommu == iommu_mode::unknown);
    write("proc/cmdline", "ro iommu=pt quiet\n");
    CHECK(read().iommu == iommu_mode::passthrough);
  }
}

TEST_CASE_METHOD(one_card, "ACS is known only where all of the configuration space is readable") {
  CHECK(acs_given(config_with_acs(0x1d)) == true);
  CHECK(acs_given(config_with_acs(0x01)) == false);
  CHECK(acs_given(std::string(4096, '\0')) == false);
  CHECK_FALSE(acs_given(config_with_acs(0x1d).substr(0, 64)).has_value());

  std::string looping = config_with_acs(0x1d);
  looping[0x103] = 0x10;
  CHECK_FALSE(acs_given(looping).has_value());
  CHECK_FALSE(acs_given(std::string(4096, '\xff')).has_value());
}

TEST_CASE_METHOD(fake_tree, "procfs shows a hypervisor and an ACS override") {
  CHECK_FALSE(read_host_settings(root()).virtual_machine);
  CHECK_FALSE(read_host_settings(root()).acs_override);
  write("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu hypervisor avx2\n");
  write("proc/cmdline", "ro pcie_acs_override=downstream\n");
  CHECK(read_host_settings(root()).virtual_machine);
  CHECK(read_host_settings(root()).acs_override);
}

TEST_CASE("a route counts the switches that it crosses") {
  CHECK(route_between(below({"root1"}), below({"root2"})).switches == 0);
  CHECK(route_between(below({"root1", "up1", "a"}), below({"root2", "up2", "b"})).switches == 0);
  CHECK(route_between(below({"root", "up", "a"}), below({"root", "up", "b"})).switches == 1);
  CHECK(
      route_between(below({"root", "up", "a"}), below({"root", "up", "b", "up2", "c"})).switches ==
      2);
}
