// The samples `graph` and `cube` on CPU participants, and the files that `graph` reads.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "samples/program.hpp"
#include "support/catch.hpp"

namespace {

using namespace sample_test;

/// A file that lasts as long as this does.
class matrix_file {
 public:
  explicit matrix_file(const std::string& text) { std::ofstream{path_, std::ios::binary} << text; }
  ~matrix_file() { std::filesystem::remove(path_); }
  matrix_file(const matrix_file&) = delete;
  matrix_file& operator=(const matrix_file&) = delete;

  [[nodiscard]] std::string search() const {
    return "graph --gpus none --cpus 3 --algorithm sssp --file '" + path_.string() + "'";
  }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("usher-graph-" + std::to_string(getpid()));
};

std::string matrix(const std::string& sort, const std::string& rest) {
  return "%%MatrixMarket matrix coordinate " + sort + "\n" + rest;
}

/// The vertices reached, the greatest distance and the sum of the distances.
std::vector<double> figures_of(const std::string& command) {
  const nlohmann::json result = result_of(command);
  return {result.at("reached"), result.at("max_distance"), result.at("distance_sum")};
}

}  // namespace

TEST_CASE("graph finds the same distances by either method, on any participants") {
  const std::string flags = GENERATE("--cpus 1", "--cpus 3 --threads 2", "--cpus 6");
  check_searches(" --gpus none " + flags, {"mailbox", "queue"});
}

TEST_CASE("graph and cube work across processes", "[large]") {
  check_searches(" --gpus none --processes 3", {"mailbox", "queue"});
  check_cube(result_of("cube --metric quarter --gpus none --processes 3"), "quarter");
}

TEST_CASE("cube finds the published number of states at each level", "[large]") {
  const std::string flags = GENERATE("--cpus 1", "--cpus 3 --threads 2", "--cpus 6");
  check_cube(result_of("cube --gpus none " + flags), "half");
}

TEST_CASE("graph reads each sort of Matrix Market file") {
  using figures = std::vector<double>;
  const auto of = [](const std::string& text) { return figures_of(matrix_file{text}.search()); };
  const std::string entries = "4 4 4\n1 2 2.5\n2 3 -1e0\n1 3 7\n4 1 1\n";
  CHECK(of(matrix("real general", entries)) == figures{3, 3.5, 6});
  CHECK(of(matrix("real symmetric", "3 3 2\n2 1 4\n3 2 0\n")) == figures{3, 4, 8});
  CHECK(of(matrix("pattern symmetric", "3 3 3\n1 1\n2 1\n3 2\n")) == figures{3, 2, 3});
  CHECK(of(matrix("integer general", "2 2 2\n1 2 9\n1 2 3\n")) == figures{2, 3, 3});
  CHECK(of(matrix("complex hermitian", "2 2 1\n2 1 3 4\n")) == figures{2, 5, 5});
  CHECK(of(matrix("real general", "1 1 0\n")) == figures{1, 0, 0});
  CHECK(of("\xef\xbb\xbf%%MatrixMarket MATRIX Coordinate Real General\r\n% a remark\r\n\r\n"
           " 2\t2 1 \r\n1 2 .5") == figures{2, 0.5, 0.5});
}

TEST_CASE("graph goes on through phases and rounds in which all its news is held back") {
  const std::string method = GENERATE("mailbox", "queue");
  // Each vertex has its own party. The loops weigh nothing, and so make the first reach short.
  const auto with_weight = [&](const std::string& weight) {
    std::string entries = "3 3 32\n1 2 " + weight + "\n2 3 " + weight + "\n";
    for (int loop = 0; loop < 30; ++loop) entries += "1 1 0\n";
    return figures_of(matrix_file{matrix("real general", entries)}.search() + " --method " +
                      method);
  };
  CHECK(with_weight("1000000") == std::vector<double>{3, 2e6, 3e6});
  CHECK(with_weight("0") == std::vector<double>{3, 0, 0});
  // The mean of these rounds to zero.
  CHECK(with_weight("5e-324") == std::vector<double>{3, 2 * 5e-324, 3 * 5e-324});
}

TEST_CASE("graph follows every edge of hubs, wherever they fall in a frontier's rows") {
  // The source leads to two hubs. Each leaf has one edge to it, so none can be missed unseen.
  const int leaves = 2 * GENERATE(33, 1023, 1024, 1025, 2049, 3100);
  std::string entries = std::to_string(leaves + 3) + " " + std::to_string(leaves + 3) + " " +
                        std::to_string(leaves + 2) + "\n1 2\n1 3\n";
  for (int leaf = 0; leaf < leaves; ++leaf)
    entries += (leaf % 2 == 0 ? "2 " : "3 ") + std::to_string(leaf + 4) + "\n";
  CHECK(figures_of(matrix_file{matrix("pattern general", entries)}.search()) ==
        std::vector<double>{leaves + 3.0, 2, 2.0 * leaves + 2});
}

TEST_CASE("graph's queue follows ways that take several rounds") {
  // A path of 2,000 edges, back and forth between the parties, and a heavy edge beside it.
  std::string entries = "2001 2001 2001\n1 2001 5000\n";
  const auto vertex = [](int step) { return std::to_string(step % 3 * 667 + step / 3 + 1); };
  for (int step = 0; step < 2000; ++step) entries += vertex(step) + " " + vertex(step + 1) + " 2\n";
  CHECK(figures_of(matrix_file{matrix("real general", entries)}.search() + " --method queue") ==
        std::vector<double>{2001, 4000, 2000 * 2001});
}

TEST_CASE("graph names what is wrong with a file or a flag") {
  const auto refuses = [](const std::string& text, const std::string& cause) {
    check_refused(matrix_file{text}.search(), cause);
  };
  refuses("", "%%MatrixMarket");
  refuses("%%MatrixMarket matrix array real general\n1 1\n1\n", "coordinate");
  refuses(matrix("real general", "2 3 0\n"), "square");
  refuses(matrix("real general", "2 2 2\n1 2 1\n"), "1 of its 2 entries");
  refuses(matrix("real general", "2 2 1\n1 2 1\n2 1 1\n"), "line 4");
  for (const char* entry : {"1 3 1", "0 1 1", "1 2", "1 2 1,5", "1 2 nan", "1.5 2 1", "1 2 1e999"})
    refuses(matrix("real general", std::string{"2 2 2\n1 1 1\n"} + entry + "\n"), "line 4");
  refuses(matrix("real general", "900000000000 900000000000 900000000000\n"), "memory");
  check_refused("graph --gpus none --file /no/such/file", "/no/such/file");
  check_refused("graph --gpus none --grid 4 --source 16", "--source");
  check_refused("graph --gpus none --grid 4 --rmat 4", "only one");
  check_refused("graph --gpus none --method post", "--method");
  check_refused("cube --gpus none --metric third", "--metric");
}

#if defined(USHER_MPIEXEC)
TEST_CASE("graph and cube work under MPI", "[.][mpi]") {
  const std::string launcher = "'" USHER_MPIEXEC "' -n 4";
  check_searches(" --gpus none --mpi", {"queue"}, launcher);
  check_searches(" --gpus none --mpi --ranks-per-node 2", {"mailbox"}, launcher);
  check_cube(result_of("cube --gpus none --mpi --ranks-per-node 1", launcher), "half");
}
#endif
