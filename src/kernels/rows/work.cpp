#include "kernels/rows/work.hpp"

#include "kernels/cpu/parallel.hpp"
#include "tensor/gpu.hpp"

namespace hl::rows {

void run(Device device, i64 rows, i64 width, const AnyWork& work) {
  if (rows == 0) return;
  if constexpr (gpu::kCompiled) {
    if (device.is_cuda()) return run_on_gpu(device, Grid::of(rows, width), work);
  }
  constexpr i64 kElementCost = 4;
  std::visit(
      [&](const auto& chosen) {
        cpu::parallel_rows(rows, kElementCost * width,
                           [chosen, width](i64 row) { chosen(row, Group{width, 0, 1}); });
      },
      work);
}

}  // namespace hl::rows
