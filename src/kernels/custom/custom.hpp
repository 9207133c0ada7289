// Runs a user's struct: through its loops on the CPU, and through kernels compiled from its text on a GPU.
#pragma once

#include <string>

#include "hotloop/custom.hpp"
#include "hotloop/tensor.hpp"
#include "kernels/rows/loss.hpp"
#include "kernels/rows/update.hpp"

namespace hl::custom {

// Tensors are packed and not empty. The two gradients may be the same memory.
void activate(const detail::Function& function, const Tensor& input, const Tensor& output);
void activation_backward(const detail::Function& function, const Tensor& input, const Tensor& output,
                         const Tensor& output_gradient, const Tensor& input_gradient);
void loss(const detail::Function& function, Device device, std::int64_t width,
          const rows::LossTensors& batch);
/// On a GPU alone.
void update(const detail::Function& function, const rows::FlatParameters& flat, Device device);

/// Device code that defines the struct, with the name `alias` in namespace hl::custom.
[[nodiscard]] std::string definition(const detail::Function& function, const std::string& alias);
/// The whole program of an activation, a loss or an update rule.
[[nodiscard]] std::string program_source(const detail::Function& function, bool is_loss);

}  // namespace hl::custom
