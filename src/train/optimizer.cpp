#include "hotloop/optimizer.hpp"

#include "hotloop/error.hpp"
#include "train/settings.hpp"

namespace hl::detail {

OptimizerParts OptimizerParts::of(Optimizer optimizer) {
  const Named own = std::visit([](auto& chosen) { return named(chosen); }, optimizer);
  return {own.name, settings_of(own)};
}

OptimizerParts OptimizerParts::of(std::shared_ptr<const TensorOptimizer> optimizer) {
  OptimizerParts parts = in(optimizer->rest_);
  if (parts.on_tensors)
    throw ValueError(optimizer->name() +
                     ": the optimizer of the other parameters cannot be a TensorOptimizer");
  parts.except = optimizer->except_;
  parts.on_tensors = std::move(optimizer);
  return parts;
}

const OptimizerParts& OptimizerParts::in(const AnyOptimizer& optimizer) { return optimizer.parts_; }

}  // namespace hl::detail
