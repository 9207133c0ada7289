// A program as images::program_source writes it, with both kinds of kernel.
#include "kernels/images/plan.hpp"

constexpr bool kHopper = true;
constexpr hl::rows::Window kWindow{16, {14, 3, 1, 1}, {14, 3, 1, 1}};
constexpr int kFilters = 32;

#include "kernels/images/convolution.cuh"
#include "kernels/images/pooling.cuh"
