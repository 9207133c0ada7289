// A tour of hl::Tensor, from adding vectors to multiplying matrices, with a kernel of your own on the way.
// It runs on the GPU if there is one. Without the CUDA toolkit this file compiles as plain C++.
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <hotloop/hotloop.hpp>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

/// Prints a result, and throws unless it holds the expected values.
void show(const std::string& title, const hl::Tensor& result, const std::vector<float>& expected) {
  std::cout << title << '\n' << result << "\n\n";
  if (result.to_vector() != expected) throw std::runtime_error("wrong result for: " + title);
}

void arithmetic() {
  const auto a = hl::Tensor::from<float>({1, 2, 3}, {3});
  const auto b = hl::Tensor::from<float>({10, 20, 30}, {3});
  show("Vectors add element by element: a + b", a + b, {11, 22, 33});
  show("Shapes broadcast: a as a column, times b", a.reshape({3, 1}) * b,
       {10, 20, 30, 20, 40, 60, 30, 60, 90});
}

void views_and_reductions() {
  const auto m = hl::Tensor::from<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  show("A transpose is a view, not a copy", m.transpose(), {1, 4, 2, 5, 3, 6});
  m.slice(1, 2, 3).fill(0);
  show("So is a slice: filling one clears the last column of m", m, {1, 2, 0, 4, 5, 0});
  show("The sum of each row", hl::sum(m, 1), {3, 9});
  show("The position of the largest element", hl::argmax(m), {4});
}

#ifdef __CUDACC__
/// Each thread takes one element, then moves on by the size of the grid, so any grid covers any count.
__global__ void hypot_kernel(const float* x, const float* y, float* out, std::int64_t count) {
  const std::int64_t stride = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) {
    out[i] = sqrtf(x[i] * x[i] + y[i] * y[i]);
  }
}
#endif

/// sqrt(x^2 + y^2), for packed fp32 tensors of one shape on one device.
hl::Tensor hypotenuse(const hl::Tensor& x, const hl::Tensor& y) {
  hl::Tensor out = hl::Tensor::empty(x.shape(), hl::DType::F32, x.device());
  const std::int64_t count = x.numel();
#ifdef __CUDACC__
  if (x.device().is_cuda()) {
    // On hotloop's stream the kernel runs after whatever wrote x and y, and before whatever reads `out`.
    cudaStream_t stream = hl::Stream::current(x.device()).handle();
    hypot_kernel<<<128, 256, 0, stream>>>(x.data<float>(), y.data<float>(), out.data<float>(), count);
    if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
      throw std::runtime_error(cudaGetErrorString(status));
    }
    return out;
  }
#endif
  for (std::int64_t i = 0; i < count; ++i)
    out.data<float>()[i] = std::hypot(x.data<float>()[i], y.data<float>()[i]);
  return out;
}

void own_kernel() {
  // Until the scope ends, hotloop's operations and the kernel above share a stream of their own.
  const hl::StreamScope scope{hl::Stream(hl::Device::automatic())};
  const auto n = hl::Tensor::from<float>({1, 2, 3, 4}, {4});
  show("Your own kernel between hotloop's: hypotenuse(3n, 4n) + 1", hypotenuse(3 * n, 4 * n) + 1,
       {6, 11, 16, 21});
}

void matrix_products() {
  const auto a = hl::Tensor::from<float>({1, 2, 3, 4, 5, 6}, {2, 3});
  show("A matrix times its transpose", hl::matmul(a, a.transpose()), {14, 32, 32, 77});

  const auto weight = hl::Tensor::from<float>({1, 0, -1, 0, 1, 0}, {2, 3});
  const auto bias = hl::Tensor::from<float>({1, -1}, {2});
  show("One layer of a network: relu(a * weight^T + bias)",
       hl::relu(hl::matmul(a, weight.transpose()) + bias), {0, 1, 0, 4});

  try {
    show("[2, 3] times [2, 3]", hl::matmul(a, a), {});
  } catch (const hl::ShapeError& error) {
    std::cout << "A mistake throws a typed error\n" << error.what() << '\n';
  }
}

}  // namespace

int main() try {
  std::cout << "Running on: " << hl::Device::automatic().name() << "\n\n";
  arithmetic();
  views_and_reductions();
  own_kernel();
  matrix_products();
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "tensor_tour: " << error.what() << '\n';
  return EXIT_FAILURE;
}
