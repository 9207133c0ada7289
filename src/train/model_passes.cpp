// The public ModelPasses: checks each call, and hands it to the fused kernels or to the nodes.
#include "hotloop/model_passes.hpp"

#include <algorithm>
#include <limits>

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "tensor/checks.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"
#include "train/fused_passes.hpp"
#include "train/node_pass.hpp"

namespace hl {

class ModelPasses::Impl {
 public:
  Impl(const Sequential& chain, const PassOptions& options)
      : handle(chain),
        model(ModelStorage::of(chain)),
        settings(chain, GivenGradient(), SGD(),
                 {.batch = std::numeric_limits<std::int64_t>::max(),
                  .device = options.device,
                  .precision = options.precision}),
        fused(model, settings),
        drops(has<graph::Dropout>()),
        always_draws(has<graph::Random>() || has<graph::Opaque>()) {
    ModelStorage::of(chain).place(options.device, options.seed);
    weights = model.values;
    ops::prepare_matmul(options.device);
  }

  void require_flat(std::string_view operation, std::string_view role, const Tensor& flat) const {
    require_packed(operation, role, flat, {model.count}, DType::F32, settings.device);
    if (reinterpret_cast<std::uintptr_t>(flat.raw_data()) % 16 != 0)
      throw ValueError(text(operation, ": the ", role, " must be aligned to 16 bytes"));
  }

  /// Checks the arguments.
  [[nodiscard]] std::int64_t rows_in(std::string_view operation, const PassArguments& arguments) const {
    const Tensor& inputs = arguments.inputs;
    require_flat(operation, "weights", arguments.weights);
    require_float(operation, inputs);
    require_same_device(operation, arguments.weights, inputs);
    if (inputs.rank() != 2 || inputs.size(1) != handle.input_width()) {
      throw ShapeError(text(operation, ": the inputs are ", to_string(inputs.shape()),
                            ", but the model needs [rows, ", handle.input_width(), "]"));
    }
    if (arguments.training && inputs.size(0) > 0)
      require_trainable_rows(text(operation, ": the batch"), inputs.size(0), model.layers);
    return inputs.size(0);
  }

  [[nodiscard]] const NodePass& by_nodes(PassKind kind) {
    const std::scoped_lock lock(mutex_);
    return passes_.try_emplace(kind, model, settings, kind).first->second;
  }

  Sequential handle;
  const ModelStorage& model;
  Settings settings;
  FusedPasses fused;
  bool drops;
  bool always_draws;
  Tensor weights;

 private:
  template <class Kind>
  [[nodiscard]] bool has() const {
    return std::ranges::any_of(model.graph.nodes,
                               [](const graph::Node& node) { return node.as<Kind>() != nullptr; });
  }

  std::mutex mutex_;
  std::map<PassKind, NodePass> passes_;
};

ModelPasses::ModelPasses(const Sequential& model, const PassOptions& options)
    : impl_(std::make_shared<Impl>(model, options)) {}

const Tensor& ModelPasses::weights() const noexcept { return impl_->weights; }

std::vector<Parameter> ModelPasses::parameters_in(const Tensor& flat) const {
  impl_->require_flat("parameters_in", "values", flat);
  std::vector<Parameter> parameters;
  for (const ModelStorage::Slot& slot : impl_->model.slots)
    parameters.push_back({slot.spec.name, slot.in(flat), slot.gets_gradient ? slot.spec.role : Role::Fixed});
  return parameters;
}

bool ModelPasses::draws(bool training) const noexcept {
  return impl_->always_draws || (training && impl_->drops);
}

std::string ModelPasses::unfused_reason(std::int64_t rows) const {
  require_setting(rows >= 1, "unfused_reason", "rows", "at least 1", static_cast<double>(rows));
  if constexpr (gpu::kCompiled) {
    if (impl_->settings.device.is_cuda()) return impl_->fused.unfused_reason(rows);
  }
  return "the fused kernels need a GPU";
}

void ModelPasses::forward(const PassArguments& arguments, const Tensor& outputs) const {
  const std::int64_t rows = impl_->rows_in("forward", arguments);
  require_packed("forward", "outputs", outputs, {rows, impl_->handle.output_width()}, DType::F32,
                 impl_->settings.device);
  if (rows == 0) return;
  if constexpr (gpu::kCompiled) {
    if (!(arguments.training && impl_->drops) && unfused_reason(rows).empty())
      return impl_->fused.forward(arguments, outputs);
  }
  impl_->by_nodes({arguments.training}).run(arguments, {}, arguments.weights, outputs);
}

void ModelPasses::backward(const PassArguments& arguments, const Tensor& output_gradient,
                           const Tensor& gradients, const Tensor& input_gradient) const {
  const std::int64_t rows = impl_->rows_in("backward", arguments);
  require_alike("backward", arguments.weights, output_gradient);
  if (const Shape outputs{rows, impl_->handle.output_width()}; output_gradient.shape() != outputs) {
    throw ShapeError(text("backward: the outputs are ", to_string(outputs), ", but their gradient is ",
                          to_string(output_gradient.shape())));
  }
  if (input_gradient.defined()) {
    require_packed("backward", "inputs' gradient", input_gradient, arguments.inputs.shape(), DType::F32,
                   impl_->settings.device);
  }
  if (gradients.defined()) {
    impl_->require_flat("backward", "gradients", gradients);
    gradients.fill(0);
  }
  if (rows == 0 || (!gradients.defined() && !input_gradient.defined())) return;
  if constexpr (gpu::kCompiled) {
    if (!input_gradient.defined() && (arguments.training || !impl_->drops) && unfused_reason(rows).empty())
      return impl_->fused.backward(arguments, output_gradient, gradients);
  }
  impl_->by_nodes({arguments.training, gradients.defined(), input_gradient.defined()})
      .run(arguments, output_gradient, gradients, input_gradient);
}

}  // namespace hl
