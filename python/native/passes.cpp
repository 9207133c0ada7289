// ModelPasses, on arrays that the caller owns and keeps alive in the order of its stream.
#include "hotloop/model_passes.hpp"
#include "streams.hpp"
#include "tensors.hpp"

namespace hl::python {
namespace {

/// From a tuple of the weights, the inputs, the mode, the address of the draw and the stream.
class BorrowedPass {
 public:
  explicit BorrowedPass(const nb::tuple& parts)
      : weights_(parts[0]),
        inputs_(parts[1]),
        scope_(stream_of(nb::cast<std::uintptr_t>(parts[4]), weights_.tensor.device())),
        arguments_{weights_.tensor, inputs_.tensor, nb::cast<bool>(parts[2]),
                   // NOLINTNEXTLINE(performance-no-int-to-ptr)
                   reinterpret_cast<const std::int64_t*>(nb::cast<std::uintptr_t>(parts[3]))} {}

  [[nodiscard]] const PassArguments& arguments() const { return arguments_; }

 private:
  Borrowed weights_;
  Borrowed inputs_;
  StreamScope scope_;
  PassArguments arguments_;
};

nb::list slots_of(const ModelPasses& passes) {
  const Tensor& weights = passes.weights();
  nb::list slots;
  for (const Parameter& own : passes.parameters_in(weights)) {
    slots.append(nb::make_tuple(own.name, own.value.shape(), own.value.data<float>() - weights.data<float>(),
                                own.role == Role::Trained, own.role == Role::Tracked));
  }
  return slots;
}

}  // namespace

void bind_passes(nb::module_& module) {
  nb::class_<ModelPasses>(module, "ModelPasses")
      .def("__init__",
           [](ModelPasses* self, const Sequential& model, const std::string& device,
              const std::string& precision, std::uint64_t seed) {
             const PassOptions options{device_named(device), parse_precision(precision), seed};
             new (self) ModelPasses(finished(options.device, [&] { return ModelPasses(model, options); }));
           })
      .def("weights", [](const ModelPasses& self) { return tensor_object(self.weights()); })
      .def("slots", slots_of)
      .def("draws", &ModelPasses::draws)
      .def("unfused_reason", &ModelPasses::unfused_reason, Released())
      .def("forward",
           [](const ModelPasses& self, const nb::tuple& parts, nb::handle outputs) {
             const BorrowedPass pass(parts);
             const Borrowed results(outputs);
             released([&] { self.forward(pass.arguments(), results.tensor); });
           })
      .def("backward", [](const ModelPasses& self, const nb::tuple& parts, const nb::tuple& arrays) {
        const BorrowedPass pass(parts);
        const Borrowed of_outputs(arrays[0]);
        const Borrowed of_weights(arrays[1]);
        const Borrowed of_inputs(arrays[2]);
        released(
            [&] { self.backward(pass.arguments(), of_outputs.tensor, of_weights.tensor, of_inputs.tensor); });
      });
}

}  // namespace hl::python
