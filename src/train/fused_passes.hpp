// The fused kernels for ModelPasses, on memory that lasts for one call. The device must be a GPU.
#pragma once

#include <map>
#include <mutex>
#include <tuple>

#include "fused/program.hpp"
#include "hotloop/model_passes.hpp"
#include "train/fused_verdict.hpp"

namespace hl {

class FusedPasses {
 public:
  /// The model and the settings, whose loss is GivenGradient, must outlive it.
  FusedPasses(const ModelStorage& model, const Settings& settings) : model_(model), settings_(settings) {}

  /// Empty if the kernels serve so many rows, and are likely to be the faster.
  [[nodiscard]] std::string unfused_reason(std::int64_t rows);

  // These take rows that are served.

  /// Without Dropout.
  void forward(const PassArguments& arguments, const Tensor& outputs);
  /// With Dropout. It adds to `gradients`.
  void backward(const PassArguments& arguments, const Tensor& output_gradient, const Tensor& gradients);

 private:
  struct Kernels {
    fused::Model model;
    fused::Hardware hardware;
    fused::Layout layout;
    fused::Program program;
  };
  struct Launch;

  [[nodiscard]] const FusedVerdict& verdict_for(std::int64_t rows);
  [[nodiscard]] const Kernels& kernels_for(const Dataset& data);

  const ModelStorage& model_;
  const Settings& settings_;
  std::recursive_mutex mutex_;                     ///< For the maps, whose entries never change.
  std::map<std::int64_t, FusedVerdict> verdicts_;  ///< By the rows, rounded up to a power of two.
  /// By whether they go back, and by the batch that their layout is made for.
  std::map<std::tuple<bool, std::int64_t, fused::DataFormat>, Kernels> kernels_;
};

}  // namespace hl
