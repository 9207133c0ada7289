#include "mpi.hpp"

#include <chrono>
#include <cstdlib>
#include <limits>
#include <thread>

#include "hotloop/error.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl::cli {
namespace {

int number_in(const char* variable) {
  return static_cast<int>(std::strtol(environment(variable).c_str(), nullptr, 10));
}

}  // namespace

template <class... Arguments>
void Mpi::call(const char* name, Arguments... arguments) const {
  if (const int code = library_.function<int(Arguments...)>(name)(arguments...); code != 0)
    throw Error(text(name, " failed with error ", code));
}

std::unique_ptr<Mpi> Mpi::join() {
  if (number_in("OMPI_COMM_WORLD_SIZE") > 1) return std::make_unique<Mpi>();
  if (number_in("PMI_SIZE") > 1 || number_in("PMIX_RANK") > 0) {
    throw ValueError(
        "ranks can share a sweep only under Open MPI's mpirun, and another launcher started this one; to run "
        "a sweep of its own on each, unset PMI_SIZE and PMIX_RANK");
  }
  return nullptr;
}

// Open MPI 3, 4 and 5 have the same name and binary interface.
Mpi::Mpi()
    : library_({"libmpi.so.40"}),
      world_(handle("ompi_mpi_comm_world")),
      local_rank_(number_in("OMPI_COMM_WORLD_LOCAL_RANK")) {
  // The library has threads of its own, but they never call MPI.
  constexpr int kThreadFunneled = 1;
  int provided = 0;
  call<int*, char***, int, int*>("MPI_Init_thread", nullptr, nullptr, kThreadFunneled, &provided);
  call("MPI_Comm_rank", world_, &rank_);
  call("MPI_Comm_size", world_, &size_);
}

std::vector<std::string> Mpi::all_gather(const std::string& message) const {
  // MPI's own waits spin, and would take a core from a rank that is training.
  Handle request = nullptr;
  call("MPI_Ibarrier", world_, &request);
  for (int done = 0; done == 0; std::this_thread::sleep_for(std::chrono::milliseconds(1)))
    call<Handle*, int*, void*>("MPI_Test", &request, &done, /*MPI_STATUS_IGNORE*/ nullptr);

  Handle byte = handle("ompi_mpi_byte");
  std::vector<std::string> messages(size_);
  messages[rank_] = message;
  for (int root = 0; root < size_; ++root) {
    std::size_t size = messages[root].size();
    call<void*>("MPI_Bcast", &size, int{sizeof size}, byte, root, world_);
    if (size > std::numeric_limits<int>::max()) throw Error("a message is too long for MPI");
    messages[root].resize(size);
    call<void*>("MPI_Bcast", messages[root].data(), static_cast<int>(size), byte, root, world_);
  }
  return messages;
}

void Mpi::leave() const { call("MPI_Finalize"); }

}  // namespace hl::cli
