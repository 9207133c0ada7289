#include <array>

#include "graph/frame.hpp"
#include "graph/term.hpp"
#include "kernels/formula/generated.hpp"
#include "kernels/formula/run.hpp"
#include "kernels/ops.hpp"

namespace hl::detail::graph {
namespace {

/// The operands of a formula.
class CallOperands {
 public:
  explicit CallOperands(const Call& call, const std::map<std::size_t, Slice>& slices = {}) {
    for (std::size_t i = 0; i < call.node().inputs.size(); ++i) tensors_[count_++] = &call.input(i);
    for (const auto& [i, slice] : slices)
      tensors_[i] = &(views_[i] = call.input(i).slice(slice.axis, slice.begin, slice.end));
    for (std::size_t i = 0; i < call.node().outputs.size(); ++i) tensors_[count_++] = &call.output(i);
  }
  [[nodiscard]] std::span<const Tensor* const> all() const { return {tensors_.data(), count_}; }

 private:
  std::array<const Tensor*, formula::kMaxOperands> tensors_{};
  std::array<Tensor, formula::kMaxOperands> views_;
  std::size_t count_ = 0;
};

/// The share of the gradient that goes to `own`, if the larger is taken. Equals get half each.
Term share_of_maximum(const Term& own, const Term& other) {
  return is_less(other, own) + 0.5F * is_equal(own, other);
}

}  // namespace

Types Add::types(const Types& inputs) { return {inputs[0]}; }
void Add::run(const Call& call) {
  ops::arithmetic(math::Add{}, call.input(0), call.input(1), call.output(0));
}
Term Add::forward(const Site& /*site*/, std::size_t /*input*/, const Term& tangent) { return tangent; }
Term Add::reverse(const Site& /*site*/, std::size_t /*input*/, const Term& upstream) { return upstream; }

Types Elementwise::types(const Types& inputs) const {
  Shape result = shape;
  for (const Type& input : inputs) {
    if (input.shape.size() > result.size())
      result.insert(result.begin(), input.shape.size() - result.size(), 1);
    auto extent = result.end() - std::ssize(input.shape);
    for (const std::int64_t own : input.shape) {
      if (*extent == 1) *extent = own;
      if (own != 1 && own != *extent) throw ShapeError("the shapes do not broadcast");
      ++extent;
    }
  }
  return {{result, DType::F32}};
}

void Elementwise::run(const Call& call) const { formula::run(step, CallOperands(call).all()); }

void ElementwiseRun::run(const Call& call) const {
  formula::run(*formula, CallOperands(call, slices).all(), call.frame().generates_kernels);
}

void compile_kernels(const Graph& graph, const Frame& frame) {
  if (!graph.is_traced || !frame.generates_kernels || frame.memory.device().is_cpu()) return;
  std::vector<formula::Use> uses;
  for (const Node& node : graph.nodes) {
    const Call call(node, frame);
    compile_image_kernels(call);
    if (const auto* own = node.as<ElementwiseRun>())
      uses.push_back({own->formula.get(), formula::operands_of(CallOperands(call, own->slices).all())});
  }
  formula::compile(uses, frame.memory.device());
}

Term Elementwise::forward(const Site& site, std::size_t input, const Term& tangent) const {
  using enum math::Step;
  const Term& t = tangent;
  const Term a = site.input(0);
  const Term b = site.input(1);
  const Term y = site.result();
  const Term& own = input == 0 ? a : b;
  const Term& other = input == 0 ? b : a;
  // clang-format off
  switch (step) {
    case Copy: case math::Step::Add: return t;
    case Exponential:         return t * y;
    case ExponentialMinusOne: return t * exponential(a);
    case Logarithm:           return t / a;
    case LogOfOnePlus:        return t / (a + 1.0F);
    case SquareRoot:          return t * (0.5F / y);
    case Sine:                return t * compute(Cosine, {a});
    case Cosine:              return t * -compute(Sine, {a});
    case HyperbolicTangent:   return t * (1.0F - y * y);
    case Logistic:            return t * (y * (1.0F - y));
    case ErrorFunction:       return t * (1.12837917F * exponential(-(a * a)));
    case Rectified:           return if_positive(y, t, 0.0F);
    case Magnitude:           return t * (is_less(0.0F, a) - is_less(a, 0.0F));
    case Subtract:            return input == 0 ? t : -t;
    case Multiply:            return t * other;
    case Divide:              return input == 0 ? t / b : -t * y / b;
    // A 0 is replaced where it would meet an infinity.
    case Power:               return t * (input == 0 ? b * compute(Power, {a, selected(b, b, 1.0F) - 1.0F})
                                                     : y * logarithm(selected(a, a, 1.0F)));
    case Minimum:             return t * share_of_maximum(other, own);
    case Maximum:             return t * share_of_maximum(own, other);
    case Where:               return input == 0 ? Term() : input == 1 ? selected(a, t, 0.0F) : selected(a, 0.0F, t);
    case Floor: case Round: case Less: case LessOrEqual: case Equal: break;
  }
  // clang-format on
  return {};
}

// The Jacobian is diagonal, and so its own transpose.
Term Elementwise::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  return forward(site, input, upstream);
}

}  // namespace hl::detail::graph
