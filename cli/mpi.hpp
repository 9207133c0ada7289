// Open MPI, loaded only when its launcher has started this process, so that the program runs without it.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace hl::cli {

class Mpi {
 public:
  /// Null unless this is one of several ranks. Throws if another MPI has launched them.
  [[nodiscard]] static std::unique_ptr<Mpi> join();
  Mpi();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// Among the ranks of this machine.
  [[nodiscard]] int local_rank() const { return local_rank_; }

  /// Every rank's message. It sleeps while others are still at work.
  [[nodiscard]] std::vector<std::string> all_gather(const std::string& message) const;
  /// Waits for all. A rank that fails exits without it, and mpirun then ends the others.
  void leave() const;

 private:
  int rank_ = 0;
  int size_ = 1;
  int local_rank_;
};

}  // namespace hl::cli
