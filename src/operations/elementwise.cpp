// The operations that treat each element on its own.
#include "operations/operation.hpp"

namespace hl::operations {
namespace {

using math::Step;

/// Of that many operands, which must broadcast.
Definition broadcasting(std::size_t count, const std::function<Term(const Given&)>& formula,
                        int any_type = -1) {
  const auto checked = [formula](const Given& given) {
    std::vector<Shape> all;
    for (const Term& operand : given.operands) all.push_back(operand.shape());
    static_cast<void>(common_shape(all));
    return formula(given);
  };
  return {.build = checked, .fewest = count, .any_type = any_type};
}

Definition one_step(Step step) {
  return broadcasting(
      math::operands_of(step), [step](const Given& given) { return graph::compute(step, given.operands); },
      step == Step::Where ? 0 : -1);
}

Term activated(const AnyActivation& function, const Term& x) {
  return graph::make(graph::Activate{function}, {x});
}

Definition activation(const AnyActivation& function) {
  return {[function](const Given& given) { return activated(function, given[0]); }};
}

Definition source(const std::function<graph::Operation(const Given&)>& kind) {
  const auto added = [kind](const Given& given) {
    return Term(*given[0].graph, given[0].graph->apply(kind(given), {}));
  };
  return {.build = added, .needs_trace = true};
}

Term binary_cross_entropy(const Given& given) {
  const Term logits = exact(given[0]);
  return activated(math::Softplus{1.0F}, logits) - logits * given[1];
}

}  // namespace

Definitions elementwise() {
  return {
      {"abs", one_step(Step::Magnitude)},
      {"add", one_step(Step::Add)},
      {"binary_cross_entropy", broadcasting(2, binary_cross_entropy)},
      {"clamp", broadcasting(3,
                             [](const Given& x) {
                               return selected(is_less(x[0], x[1]), at_most(x[1], x[2]),
                                               selected(is_less(x[2], x[0]), x[2], x[0]));
                             })},
      {"cos", one_step(Step::Cosine)},
      {"divide", one_step(Step::Divide)},
      {"equal", one_step(Step::Equal)},
      {"erf", one_step(Step::ErrorFunction)},
      {"exp", one_step(Step::Exponential)},
      {"expm1", one_step(Step::ExponentialMinusOne)},
      {"floor", one_step(Step::Floor)},
      {"gelu", activation(math::GELU{})},
      {"is_training", source([](const Given& /*given*/) { return graph::Training{}; })},
      {"less", one_step(Step::Less)},
      {"less_equal", one_step(Step::LessOrEqual)},
      {"log", one_step(Step::Logarithm)},
      {"log1p", one_step(Step::LogOfOnePlus)},
      {"maximum", one_step(Step::Maximum)},
      {"minimum", one_step(Step::Minimum)},
      {"multiply", one_step(Step::Multiply)},
      {"normal_like", source([](const Given& x) { return graph::Random{true, x[0].shape(), x.place}; })},
      {"not_equal", broadcasting(2, [](const Given& x) { return 1.0F - is_equal(x[0], x[1]); })},
      {"pow", one_step(Step::Power)},
      {"relu", activation(math::ReLU{})},
      {"round", one_step(Step::Round)},
      {"sigmoid", activation(math::Sigmoid{})},
      {"sign", {[](const Given& x) { return is_less(0.0F, x[0]) - is_less(x[0], 0.0F); }}},
      {"silu", activation(math::SiLU{})},
      {"sin", one_step(Step::Sine)},
      {"softplus", activation(math::Softplus{1.0F})},
      {"sqrt", one_step(Step::SquareRoot)},
      {"square", {[](const Given& x) { return x[0] * x[0]; }}},
      {"subtract", one_step(Step::Subtract)},
      {"tanh", activation(math::Tanh{})},
      {"uniform_like", source([](const Given& x) { return graph::Random{false, x[0].shape(), x.place}; })},
      {"where", one_step(Step::Where)},
  };
}

}  // namespace hl::operations
