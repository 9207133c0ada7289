// Tests a layer, an activation or a loss of your own in one line.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hotloop/error.hpp"
#include "hotloop/layer.hpp"
#include "hotloop/recipe.hpp"

namespace hl {

/// The message names the check, the device, the tensor and the element.
class LayerCheckFailed : public Error {
 public:
  using Error::Error;
};

struct CheckOptions {
  /// [rows, width]. By default 7 rows of random numbers, as wide as the layer needs or else 13.
  Tensor inputs{};
  /// Turn this off for inputs that cannot be nudged, such as categories.
  bool input_gradient = true;
  /// Turn this off for a layer that runs only on a GPU.
  bool cpu = true;
  std::uint64_t seed = 0;
  /// Turn this off for a layer that runs only in fp32.
  bool bf16 = true;
};

/// Checks, in training and in evaluation mode, that the layer writes all its results and nothing else, that
/// its gradients match finite differences, and that it works in bf16. With a GPU it also checks the GPU
/// against the CPU, and a replayed CUDA graph against direct calls. Throws LayerCheckFailed, or returns what
/// was checked.
std::string check_layer(const AnyLayer& layer, const CheckOptions& options = {});

struct RunOptions {
  /// fp32, in the layer's order. By default its initializers draw them from `seed`, and a model gives
  /// its own.
  std::vector<Tensor> parameters{};
  bool training = true;
  std::uint64_t seed = 0;
};

struct LayerRun {
  Tensor output;
  Tensor input_gradient;
  std::vector<Tensor> parameters;  ///< Those that were used.
  std::vector<Tensor> gradients;   ///< One for each of them.
};

/// Runs one layer forward and backward, on the device and in the type of `input`, for a test that compares
/// the results with its own. `output_gradient` has the shape of the output.
[[nodiscard]] LayerRun run_layer(const AnyLayer& layer, const Tensor& input, const Tensor& output_gradient,
                                 const RunOptions& options = {});

/// Checks on the CPU that the loss's derivative matches finite differences wherever its value is finite: at
/// outputs and targets from -4 to 4, or at those given, which have one shape. Throws LayerCheckFailed, or
/// returns what was checked.
std::string check_loss(const CustomLoss& loss, const Tensor& outputs = {}, const Tensor& targets = {});

}  // namespace hl
