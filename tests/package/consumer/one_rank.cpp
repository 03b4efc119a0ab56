// Uses usher::mpi, and takes MPI itself from that target.
#include <usher/mpi.hpp>
#include <usher/usher.hpp>

namespace {

bool counts_ranks() {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  usher::arbiter arbiter = usher::mpi::connect(MPI_COMM_WORLD);
  const usher::atomic<int> present{arbiter, 0, "present"};
  present.fetch_add(1);
  MPI_Barrier(MPI_COMM_WORLD);
  return present.load() == ranks;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, with its message
int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  const bool passed = counts_ranks();
  MPI_Finalize();
  return passed ? 0 : 1;
}
