#include "kernels/cuda/launch.cuh"
#include "kernels/rows/work.hpp"

namespace hl::rows {
namespace {

template <class Work>
__global__ void __launch_bounds__(Grid::kThreads) rows_kernel(Grid grid, const __grid_constant__ Work work) {
  static_assert(Grid::kThreads == cuda::kThreads);
  // In the order of an update, which some of this work is part of.
  cuda::wait_for_previous_kernels();
  cuda::let_next_kernel_start();
  grid.run(work);
}

}  // namespace

void run_on_gpu(Device device, Grid grid, const AnyWork& work) {
  std::visit(
      [&]<class Work>(const Work& chosen) {
        cuda::launch(rows_kernel<Work>, grid.blocks(), Stream::current(device), grid, chosen);
      },
      work);
}

}  // namespace hl::rows
