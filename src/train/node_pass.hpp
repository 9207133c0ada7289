// One of a model's passes for ModelPasses, node by node, on memory that lasts for one call.
#pragma once

#include <utility>

#include "hotloop/model_passes.hpp"
#include "train/settings.hpp"

namespace hl {

/// What a NodePass gives. Without either gradient, that is the outputs.
struct PassKind {
  bool training = false;
  bool gradients = false;
  bool input_gradient = false;

  auto operator<=>(const PassKind&) const = default;
};

class NodePass {
 public:
  /// The model and the settings must outlive it.
  NodePass(const ModelStorage& model, const Settings& settings, PassKind kind);

  /// `flat` takes a value for some of the slots: the gradients, or the next values of tracked parameters.
  /// `result` takes the outputs or the inputs' gradient. What the kind has no use for is undefined.
  void run(const PassArguments& arguments, const Tensor& output_gradient, const Tensor& flat,
           const Tensor& result) const;

 private:
  void add_tracking();
  void add_gradients(PassKind kind);

  const ModelStorage& model_;
  const Settings& settings_;
  graph::Graph graph_;
  graph::Value seed_ = 0;  ///< The outputs' gradient.
  graph::Value result_ = 0;
  std::vector<std::pair<graph::Value, const ModelStorage::Slot*>> for_slots_;
};

}  // namespace hl
