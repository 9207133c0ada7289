#include "tensor_optimizer.hpp"

#include <cmath>

#include "hotloop/gpu.hpp"
#include "hotloop/tensor_math.hpp"
#include "streams.hpp"
#include "tensors.hpp"

namespace hl::python {
namespace {

/// The library calls it without the GIL, and a population does so from threads of its own.
class PythonOptimizer final : public TensorOptimizer {
 public:
  PythonOptimizer(nb::handle own, const Optimizer& rest)
      : TensorOptimizer(rest), own_(own), name_(convert<std::string>(call("name"), "the result of name()")) {}

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] bool can_be_replayed() const override { return false; }

  [[nodiscard]] bool takes(const std::string& name, const Shape& shape) const override {
    const WithGilOnAnyThread acquire;
    return convert<bool>(call("takes", name, nb::tuple(nb::cast(shape))),
                         (name_ + ".takes gives True or False, so its result").c_str());
  }

  [[nodiscard]] std::vector<Shape> state(const Shape& shape) const override {
    const WithGilOnAnyThread acquire;
    return convert<std::vector<Shape>>(call("state", nb::tuple(nb::cast(shape))),
                                       (name_ + ".state gives a list of shapes, so its result").c_str());
  }

  void update(const ParameterUpdate& parameter) const override {
    // The trainer discards such a step and says why, where the rule might fail with an error of its own.
    if (std::isnan(sum(parameter.gradient * 0.0).item())) return;
    try {
      run_update(parameter);
    } catch (const nb::python_error&) {
      wait_for_rule(parameter.weight.device());
      throw;
    }
    wait_for_rule(parameter.weight.device());
  }

 private:
  template <class... Arguments>
  [[nodiscard]] nb::object call(const char* method, Arguments&&... arguments) const {
    return call_python(nb::getattr(own_, method), std::forward<Arguments>(arguments)...);
  }

  void run_update(const ParameterUpdate& parameter) const {
    const double lr = parameter.lr.item();
    const double weight_decay = parameter.weight_decay.item();
    const auto number = static_cast<std::int64_t>(parameter.number.item());
    const WithGilOnAnyThread acquire;
    nb::list kept;
    for (const Tensor& tensor : parameter.state) kept.append(tensor_object(tensor));
    call_python(nb::getattr(own_, "_run"),
                make("ParameterUpdate", parameter.name, tensor_object(parameter.weight),
                     tensor_object(parameter.gradient), nb::tuple(kept), lr, weight_decay, number));
  }

  /// It may have queued work on any stream of any library.
  static void wait_for_rule(Device device) {
    if (device.is_cpu()) return;
    gpu::synchronize_all(device);
    free_retired();
  }

  nb::handle own_;
  std::string name_;
};

}  // namespace

AnyOptimizer tensor_optimizer_of(nb::handle optimizer, const Optimizer& rest) {
  return PythonOptimizer(optimizer, rest);
}

}  // namespace hl::python
