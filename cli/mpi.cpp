#include "mpi.hpp"

#if __has_include(<mpi.h>)
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>
#endif

#include <chrono>
#include <cstdlib>
#include <limits>
#include <thread>

#include "hotloop/error.hpp"
#include "tensor/shared_library.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl::cli {
namespace {

int number_in(const char* variable) {
  return static_cast<int>(std::strtol(environment(variable).c_str(), nullptr, 10));
}

}  // namespace

std::unique_ptr<Mpi> Mpi::join() {
  if (number_in("OMPI_COMM_WORLD_SIZE") > 1) return std::make_unique<Mpi>();
  if (number_in("PMI_SIZE") > 1 || number_in("PMIX_RANK") > 0) {
    throw ValueError(
        "ranks can share a sweep only under Open MPI's mpirun, and another launcher started this one; to run "
        "a sweep of its own on each, unset PMI_SIZE and PMIX_RANK");
  }
  return nullptr;
}

#ifdef OPEN_MPI

namespace {

struct OpenMpi {
  // Open MPI 3, 4 and 5 have the same name and binary interface.
  SharedLibrary library{std::vector<std::string>{"libmpi.so.40"}};
  HL_IMPORT(library, MPI_Init_thread);
  HL_IMPORT(library, MPI_Comm_rank);
  HL_IMPORT(library, MPI_Comm_size);
  HL_IMPORT(library, MPI_Ibarrier);
  HL_IMPORT(library, MPI_Test);
  HL_IMPORT(library, MPI_Bcast);
  HL_IMPORT(library, MPI_Finalize);
  // MPI_COMM_WORLD and MPI_BYTE are the addresses of these.
  MPI_Comm world = library.function<ompi_communicator_t>("ompi_mpi_comm_world");
  MPI_Datatype byte = library.function<ompi_datatype_t>("ompi_mpi_byte");
};

const OpenMpi& open_mpi() {
  static const OpenMpi loaded;
  return loaded;
}

void check_mpi(int code) {
  if (code != MPI_SUCCESS) throw Error(text("MPI failed with error ", code));
}

}  // namespace

Mpi::Mpi() : local_rank_(number_in("OMPI_COMM_WORLD_LOCAL_RANK")) {
  const OpenMpi& mpi = open_mpi();
  // The library has threads of its own, but they never call MPI.
  int provided = 0;
  check_mpi(mpi.MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
  check_mpi(mpi.MPI_Comm_rank(mpi.world, &rank_));
  check_mpi(mpi.MPI_Comm_size(mpi.world, &size_));
}

std::vector<std::string> Mpi::all_gather(const std::string& message) const {
  const OpenMpi& mpi = open_mpi();
  // MPI's own waits spin, and would take a core from a rank that is training.
  MPI_Request request = nullptr;
  check_mpi(mpi.MPI_Ibarrier(mpi.world, &request));
  for (int done = 0; done == 0; std::this_thread::sleep_for(std::chrono::milliseconds(1)))
    check_mpi(mpi.MPI_Test(&request, &done, MPI_STATUS_IGNORE));

  std::vector<std::string> messages(size_);
  messages[rank_] = message;
  for (int root = 0; root < size_; ++root) {
    std::size_t size = messages[root].size();
    check_mpi(mpi.MPI_Bcast(&size, sizeof size, mpi.byte, root, mpi.world));
    if (size > std::numeric_limits<int>::max()) throw Error("a message is too long for MPI");
    messages[root].resize(size);
    check_mpi(mpi.MPI_Bcast(messages[root].data(), static_cast<int>(size), mpi.byte, root, mpi.world));
  }
  return messages;
}

void Mpi::leave() const { check_mpi(open_mpi().MPI_Finalize()); }

#else

Mpi::Mpi() : local_rank_(0) {
  throw ValueError(
      "ranks cannot share a sweep, since hotloop was built without Open MPI's header; install it (on Debian "
      "and Ubuntu, libopenmpi-dev) and build hotloop again");
}
std::vector<std::string> Mpi::all_gather(const std::string& message) const { return {message}; }
void Mpi::leave() const {}

#endif

}  // namespace hl::cli
