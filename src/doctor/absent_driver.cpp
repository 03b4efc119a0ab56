// The driver of a build without the CUDA toolkit.
#include "doctor/driver.hpp"

namespace usher::doctor {
namespace {

class absent_driver final : public driver {
 public:
  inventory list() override {
    inventory found;
    found.absence = "This usher-doctor was built without the CUDA toolkit, so it sees no GPU.";
    return found;
  }
  peer_claim claim(int, int) override { refuse(); }
  void fill(place, std::uint32_t) override { refuse(); }
  double move(const path&) override { refuse(); }
  std::span<const std::uint32_t> host_words() override { refuse(); }
  race_counts race_system_atomics(int) override { refuse(); }

 private:
  [[noreturn]] static void refuse() { throw driver_error{"built without the CUDA toolkit"}; }
};

}  // namespace

std::unique_ptr<driver> make_system_driver() { return std::make_unique<absent_driver>(); }

}  // namespace usher::doctor
