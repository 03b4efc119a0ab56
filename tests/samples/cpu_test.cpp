// The samples on CPU participants, and their flags.
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "samples/program.hpp"
#include "support/catch.hpp"

namespace {

using namespace sample_test;
using nlohmann::json;

std::string on_cpus(std::size_t count) { return " --gpus none --cpus " + std::to_string(count); }

constexpr const char* few_photons = "photons --photons 1000003";

}  // namespace

TEST_CASE("uts counts T1 and T3 exactly on any number of participants", "[large]") {
  const std::string tree = GENERATE("T1", "T3");
  const std::size_t cpus = GENERATE(1U, 2U, 3U, 6U);
  CAPTURE(tree, cpus);
  // A participant whose thread is held up may get no task, but not run after run.
  bool is_shared = false;
  for (int runs = 0; runs < 5 && !is_shared; ++runs) {
    const json result = result_of("uts --tree " + tree + on_cpus(cpus));
    check_tree(result, tree);
    CHECK(result.at("participants").size() == cpus);
    is_shared = tree == "T3" || fewest_tasks(result) > 0;
  }
  CHECK(is_shared);
}

TEST_CASE("uts builds the standard trees from their parameters", "[large]") {
  check_tree(result_of("uts --geometric 4,10 --seed 19" + on_cpus(2)), "T1");
  check_tree(result_of("uts --binomial 2000,0.124875,8 --seed 42" + on_cpus(2)), "T3");
}

TEST_CASE("uts counts small trees alike on any number of participants") {
  const std::string command =
      GENERATE("uts --geometric 4,8 --seed 19", "uts --binomial 2000,0.12,8 --seed 42");
  const json alone = result_of(command + on_cpus(1));
  for (const std::string& flags : {on_cpus(2), on_cpus(3) + " --threads 2", on_cpus(6)}) {
    CAPTURE(command, flags);
    const json shared = result_of(command + flags);
    for (const char* key : {"nodes", "leaves"})
      CHECK(shared.at(key).dump() == alone.at(key).dump());
    CHECK(all_tasks(shared) == all_tasks(alone));
  }
}

TEST_CASE("tickets gives each participant its number") {
  const json result = result_of("tickets --tickets 500 --threads 2" + on_cpus(3));
  CHECK(result.at("tickets").get<int>() == 1500);
  CHECK(fewest_tasks(result) == 500);
}

TEST_CASE("photons tallies the same however the photons are shared out") {
  const std::string command = "photons --photons 100003";
  const json alone = result_of(command + on_cpus(1));
  for (const char* flags : {"--cpus 2", "--cpus 5", "--cpus 2 --threads 3", "--cpus 3 --static",
                            "--processes 3", "--processes 2 --cpus 2 --static"}) {
    CAPTURE(flags);
    check_same_tallies(result_of(command + " --gpus none " + flags), alone);
  }
}

TEST_CASE("photons maps absorption by radius as an independent simulation does, and draws it",
          "[large]") {
  const std::filesystem::path image =
      std::filesystem::temp_directory_path() / ("usher-photons-" + std::to_string(getpid()));
  const json result = result_of(few_photons + on_cpus(2) + " --image '" + image.string() + "'");
  check_slab(result);
  const double left =
      1 - result.at("reflectance").get<double>() - result.at("transmittance").get<double>();
  CHECK(std::abs(result.at("absorbed").get<double>() - left) < 1e-12);
  // The parts of all photons that end in the first, second and last band, by 2 x 10^7 photons
  // that were traced in double precision with three direction cosines.
  for (const auto& [band, part] : {std::pair{0U, 0.13407}, {1U, 0.02399}, {15U, 0.01256}}) {
    const double count = result.at("absorbed_by_radius").at(band);
    CHECK(std::abs(count - part * 1e6) < 4 * std::sqrt(part * 1e6));
  }
  std::string head(24, '\0');
  std::ifstream{image, std::ios::binary}.read(head.data(), 24);
  std::filesystem::remove(image);
  CHECK(head.starts_with("\x89PNG"));
  CHECK(head.substr(16) == std::string{"\0\0\3\xf8\0\0\1\0", 8});  // 1,016 by 256
}

TEST_CASE("photons --static gives equal parts, even of fewer photons than participants") {
  CHECK(fewest_tasks(result_of("photons --photons 3000 --static" + on_cpus(3))) == 1000);
  CHECK(all_tasks(result_of("photons --photons 2 --static" + on_cpus(5))) == 2);
}

TEST_CASE("heat gives the same bits in any number of slabs") {
  const std::string command = "heat --size 37 --steps 101";
  const json alone = result_of(command + on_cpus(1));
  CHECK(alone.at("analytic_error").get<double>() < 1e-3);
  CHECK(alone.at("host_driven_seconds_per_step").get<double>() > 0);
  for (const std::string& flags : {on_cpus(2) + " --threads 2", on_cpus(5)}) {
    const json result = result_of(command + flags);
    CHECK(result.at("checksum").dump() == alone.at("checksum").dump());
    CHECK(result.at("residual").dump() == alone.at("residual").dump());
    CHECK(all_tasks(result) == 37);
    CHECK(fewest_tasks(result) < 37 / result.at("participants").size());
  }
  CHECK(result_of("heat --size 37 --steps 100" + on_cpus(1)).at("checksum").dump() !=
        alone.at("checksum").dump());
}

TEST_CASE("heat stops at its tolerance, and draws the field") {
  const std::filesystem::path picture =
      std::filesystem::temp_directory_path() / ("usher-heat-" + std::to_string(getpid()));
  const json result = result_of("heat --size 16 --steps 100000 --tolerance 0.002 --picture '" +
                                picture.string() + "'" + on_cpus(2));
  CHECK(result.at("steps").get<int>() == 200);
  CHECK(result.at("residual").get<double>() < 0.002);

  const std::string header = "P6\n18 18\n255\n";
  std::string bytes(header.size() + std::size_t{3} * 18 * 18, ' ');
  CHECK(std::filesystem::file_size(picture) == bytes.size());
  std::ifstream{picture, std::ios::binary}.read(bytes.data(), std::ssize(bytes));
  std::filesystem::remove(picture);
  const auto pixel = [&](std::size_t x, std::size_t y) {
    return bytes.substr(header.size() + 3 * (18 * y + x), 3);
  };
  CHECK(bytes.starts_with(header));
  CHECK(pixel(0, 0) == "\xff\xff\xff");
  CHECK(pixel(8, 8) == std::string{'\xff', '\0', '\0'});
}

TEST_CASE("bank conserves the total under audit") {
  const int accounts = GENERATE(2, 16);
  const json result = result_of("bank --transfers 200 --threads 2 --accounts " +
                                std::to_string(accounts) + on_cpus(2));
  CHECK(result.at("total").get<int>() == 1000 * accounts);
  CHECK(result.at("audits").get<int>() >= 2);
  CHECK(result.at("failed_audits").get<int>() == 0);
}

TEST_CASE("branch_and_bound finds the optimal ruler") {
  const std::size_t cpus = GENERATE(1U, 3U);
  const json result = result_of("branch_and_bound --marks 10" + on_cpus(cpus));
  CHECK(result.at("length").get<int>() == 55);
  CHECK(result.at("ruler").dump() == "[0,1,6,10,23,26,34,41,53,55]");
}

TEST_CASE("without --json a sample shows a bar for each participant") {
  const ending ended = run("uts --geometric 4,6 --seed 19" + on_cpus(2));
  CHECK(ended.status == 0);
  for (const char* part : {"nodes", "cpu0", "cpu1", "####"}) {
    CHECK(ended.out.find(part) != std::string::npos);
  }
}

TEST_CASE("every sample has help, and refuses bad common flags in one line") {
  const std::string name =
      GENERATE("tickets", "uts", "photons", "heat", "bank", "branch_and_bound");
  const ending help = run(name + " --help");
  CHECK(help.status == 0);
  for (const char* flag : {"--gpus", "--split", "--partitions", "--cpus", "--json"}) {
    CHECK(help.out.find(flag) != std::string::npos);
  }
  check_refused(name + " --nonsense", "--nonsense");
  check_refused(name + " --cpus", "--cpus");
  check_refused(name + " --cpus -1", "-1");
  check_refused(name + " --cpus 2x", "2x");
  check_refused(name + " --split 0", "--split");
  check_refused(name + " --partitions 8,,8", "--partitions");
  check_refused(name + " --partitions 8 --split 2", "--partitions");
  check_refused(name + " --gpus 999", "999");
  check_refused(name + " --gpus 0,0", "--gpus");
  check_refused(name + on_cpus(0), "--cpus");
}

TEST_CASE("samples refuse bad flags of their own in one line") {
  check_refused("uts --tree T9", "T9");
  check_refused("uts --geometric 4", "--geometric");
  check_refused("uts --binomial 2000,1.5,8", "1.5");
  check_refused("uts --seed 1", "--seed");
  check_refused("uts --ranks-per-node 2", "--ranks-per-node");
  check_refused("photons --photons 0", "--photons");
  check_refused("photons --photons 99999999999999999999999", "--photons");
  check_refused("photons --image /no/such/folder/map.png", "/no/such/folder");
  check_refused("photons --photons 9 --image /dev/full" + on_cpus(1), "--image");
  check_refused("heat --tolerance nan", "--tolerance");
  check_refused("heat --size 16" + on_cpus(9), "--size");
  check_refused("heat --size 16 --steps 1 --picture /" + on_cpus(1), "--picture");
  check_refused("heat --processes 2", "--processes");
  check_refused("bank --accounts 1", "--accounts");
  check_refused("branch_and_bound --marks 15", "--marks");
}

TEST_CASE("several processes refuse a bad flag in one line") {
  check_refused("uts --processes 0", "--processes");
  check_refused("uts --processes 3 --tree T9", "T9");
  check_refused("uts --processes 3 --gpus 999", "999");
  check_refused("photons --processes 3 --gpus 999", "999");
  check_refused("photons --processes 2 --mpi", "--processes");
}

#if defined(USHER_MPIEXEC)
TEST_CASE("photons tallies the same under MPI", "[.][mpi]") {
  const json alone = result_of(few_photons + on_cpus(1));
  for (const char* flags : {"", " --ranks-per-node 2", " --ranks-per-node 1 --static"}) {
    CAPTURE(flags);
    const json result = result_of(std::string{few_photons} + " --gpus none --mpi" + flags,
                                  "'" USHER_MPIEXEC "' -n 4");
    check_same_tallies(result, alone);
    CHECK(result.at("participants").size() == 4);
  }
}
#endif
