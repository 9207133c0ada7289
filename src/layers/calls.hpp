// What the built-in layers have in common: checks of their settings, and of the tensors of a call.
#pragma once

#include <string_view>

#include "hotloop/layer.hpp"

namespace hl {

/// Throws ValueError: "OWNER: SETTING must be RULE, but is VALUE". The trainer checks its settings so too.
void require_setting(bool holds, std::string_view owner, std::string_view setting, std::string_view rule,
                     double value);
/// The value, if a float can hold it and it is above 0.
float positive_setting(std::string_view owner, std::string_view setting, double value);

// Each throws unless the tensors are those that the layer asked for.
void check_forward(const Layer& layer, const LayerContext& context, const Tensor& input,
                   const Tensor& output);
void check_backward(const Layer& layer, const LayerContext& context, const Tensor& input,
                    const Tensor& output, const Tensor& output_gradient, const Tensor& input_gradient);

/// Within a `catch`: throws the same again, with "layer INDEX, NAME, PASS: " before its message. An exception
/// of a class that the user defined passes unchanged.
[[noreturn]] void rethrow_naming(const Layer& layer, std::size_t index, std::string_view pass);

/// A parameter in fp32. A caller who works in fp32 need not list the exact parameters apart.
[[nodiscard]] const float* exact_parameter(const LayerContext& context, std::size_t index);

/// New scratch for a call whose output is of that type.
[[nodiscard]] std::vector<Tensor> make_scratch(const std::vector<ScratchSpec>& specs, std::int64_t rows,
                                               DType output, Device device);

}  // namespace hl
