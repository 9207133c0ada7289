// A layer with parameters and a kernel of its own: a gated linear unit. docs/extending.md explains it.
// It runs on the GPU if there is one. Without the CUDA toolkit this file compiles as plain C++.
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <hotloop/hotloop.hpp>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#ifdef __CUDACC__
#define ON_ANY_DEVICE __host__ __device__
#else
#define ON_ANY_DEVICE
#endif

namespace {

/// Each row of `sums` holds `width` values and then `width` gates.
struct Gate {
  std::int64_t width;
  const float* sums;
  const float* output_gradient;  ///< Null on the way forward.
  float* result;                 ///< The output, or the gradient of the sums.

  ON_ANY_DEVICE void operator()(std::int64_t i) const {
    const std::int64_t value = i + i / width * width;
    const float open = 1.0F / (1.0F + expf(-sums[value + width]));
    if (output_gradient == nullptr) {
      result[i] = sums[value] * open;
    } else {
      result[value] = output_gradient[i] * open;
      result[value + width] = output_gradient[i] * sums[value] * open * (1.0F - open);
    }
  }
};

#ifdef __CUDACC__
__global__ void gate_kernel(Gate gate, std::int64_t count) {
  const std::int64_t stride = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) gate(i);
}
#endif

/// Once for each element of the layer's output.
void run(const Gate& gate, const hl::Tensor& output) {
  const std::int64_t count = output.numel();
#ifdef __CUDACC__
  if (output.device().is_cuda()) {
    gate_kernel<<<256, 256, 0, hl::Stream::current(output.device()).handle()>>>(gate, count);
    if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
      throw hl::DeviceError(cudaGetErrorString(status));
    }
    return;
  }
#endif
  for (std::int64_t i = 0; i < count; ++i) gate(i);
}

/// PyTorch's Linear(inputs, 2 * outputs) and then GLU().
class GLU final : public hl::Layer {
 public:
  GLU(std::int64_t inputs, std::int64_t outputs) : inputs_(inputs), outputs_(outputs) {}

  std::string name() const override { return "GLU"; }
  std::optional<std::int64_t> input_width() const override { return inputs_; }
  std::int64_t output_width(std::int64_t /*input_width*/) const override { return outputs_; }

  std::vector<hl::ParameterSpec> parameters() const override {
    return {{"weight", {2 * outputs_, inputs_}, hl::init::xavier_uniform()},
            {"bias", {2 * outputs_}, hl::init::constant(0)}};
  }
  std::vector<hl::ScratchSpec> scratch(std::int64_t /*input_width*/) const override {
    return {{.width = 2 * outputs_, .dtype = hl::DType::F32}};
  }
  hl::LayerDescription description() const override {
    return {"GLU", {static_cast<double>(inputs_), static_cast<double>(outputs_)}};
  }

  void forward(const hl::LayerContext& context, const hl::Tensor& input,
               const hl::Tensor& output) const override {
    const hl::Tensor& sums = context.scratch[0];
    sums.copy_from(hl::matmul(input, context.parameters[0].transpose()) + context.parameters[1]);
    const auto gated = hl::Tensor::empty(output.shape(), hl::DType::F32, output.device());
    run({outputs_, sums.data<float>(), nullptr, gated.data<float>()}, output);
    output.copy_from(gated);
  }

  void backward(const hl::LayerContext& context, const hl::Tensor& input, const hl::Tensor& output,
                const hl::Tensor& output_gradient, const hl::Tensor& input_gradient) const override {
    const hl::Tensor& sums = context.scratch[0];
    const hl::Tensor upstream = output_gradient.to(hl::DType::F32);
    const auto exact = hl::Tensor::empty(sums.shape(), hl::DType::F32, sums.device());
    run({outputs_, sums.data<float>(), upstream.data<float>(), exact.data<float>()}, output);

    const hl::Tensor of_sums = exact.to(input.dtype());
    if (input_gradient.defined()) input_gradient.copy_from(hl::matmul(of_sums, context.parameters[0]));
    if (context.gradients.empty()) return;
    context.gradients[0].copy_from(hl::matmul(of_sums.transpose(), input));
    context.gradients[1].copy_from(hl::sum(exact, 0));
  }

 private:
  std::int64_t inputs_;
  std::int64_t outputs_;
};

/// Two numbers and their product.
hl::Dataset products(std::uint64_t seed) {
  const hl::Tensor x = hl::Tensor::uniform({2048, 2}, -2, 2, seed);
  return {x, x.slice(1, 0, 1) * x.slice(1, 1, 2)};
}

}  // namespace

int main() try {
  std::cout << hl::check_layer(GLU(5, 3)) << "\n\n";

  const hl::Sequential model{GLU(2, 32), GLU(32, 32), hl::Linear(32, 1)};
  hl::Trainer trainer(model, hl::MSE{}, hl::Adam{.lr = 1e-2}, {.batch = 64, .schedule = hl::Cosine{}});
  if (trainer.device().is_cuda()) trainer.set_executor(hl::Executor::Graph);
  std::cout << model << "\n\n" << trainer.executor_reason() << '\n';

  const hl::Dataset test = products(2);
  const double before = trainer.evaluate(test).loss;
  trainer.fit(products(1), {.epochs = 10});
  const double after = trainer.evaluate(test).loss;
  std::cout << "Test loss: " << before << " before training, " << after << " after\n";

  hl::register_layer("GLU", [](const hl::LayerDescription& description) {
    return GLU(std::llround(description.arguments.at(0)), std::llround(description.arguments.at(1)));
  });
  hl::save_model(model, "glu.safetensors");
  const hl::Sequential loaded = hl::load_model("glu.safetensors");

  const double reloaded = hl::Trainer(loaded, hl::MSE{}, hl::SGD{}).evaluate(test).loss;
  std::cout << "Saved as glu.safetensors and loaded again: " << reloaded << '\n';
  return after < before / 100 && reloaded == after ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << "glu: " << error.what() << '\n';
  return EXIT_FAILURE;
}
