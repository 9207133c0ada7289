#include "mpi.hpp"

#if __has_include(<mpi.h>)
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>
#endif

#include <dlfcn.h>

#include <chrono>
#include <cstdlib>
#include <limits>
#include <thread>

#include "hotloop/error.hpp"
#include "output.hpp"

namespace hl::cli {
namespace {

int number_in(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  return value == nullptr ? 0 : static_cast<int>(std::strtol(value, nullptr, 10));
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

template <class Symbol>
Symbol* mpi_symbol(const char* name) {
  // Open MPI 3, 4 and 5 have the same name and binary interface.
  static void* const library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_LOCAL);
  if (void* address = library == nullptr ? nullptr : dlsym(library, name))
    return reinterpret_cast<Symbol*>(address);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps it per thread.
  throw DeviceError(text("cannot load libmpi.so.40: add its folder to LD_LIBRARY_PATH; ", dlerror()));
}

/// Declares a member that has the name and type of an MPI function, and points to it.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define IMPORT_MPI(name) decltype(::name)* const name = mpi_symbol<decltype(::name)>(#name)

struct OpenMpi {
  // NOLINTBEGIN(readability-identifier-naming)
  IMPORT_MPI(MPI_Init_thread);
  IMPORT_MPI(MPI_Comm_rank);
  IMPORT_MPI(MPI_Comm_size);
  IMPORT_MPI(MPI_Ibarrier);
  IMPORT_MPI(MPI_Test);
  IMPORT_MPI(MPI_Bcast);
  IMPORT_MPI(MPI_Finalize);
  // NOLINTEND(readability-identifier-naming)
  // MPI_COMM_WORLD and MPI_BYTE are the addresses of these.
  MPI_Comm world = mpi_symbol<ompi_communicator_t>("ompi_mpi_comm_world");
  MPI_Datatype byte = mpi_symbol<ompi_datatype_t>("ompi_mpi_byte");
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
