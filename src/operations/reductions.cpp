// The operations along an axis.
#include "operations/operation.hpp"

namespace hl::operations {
namespace {

void require_choice(const Term& x, int axis) {
  require_shape(x.shape()[axis] != 0, "there is nothing to choose from");
}

Term largest(const Term& x, int axis) {
  require_choice(x, axis);
  return reduced(Reduction::Max, x, axis);
}

Term log_sum_exp(const Term& x, int axis) {
  require_choice(x, axis);
  const Term shift = shift_of(x, axis);
  return logarithm(reduced(Reduction::Sum, exponential(x - shift), axis)) + shift;
}

/// The arguments are an axis and whether to keep it; or none, for all axes.
Definition reduction(Term (*along)(const Term&, int), bool gives_fp32) {
  const auto applied = [along](const Given& given) {
    Term x = given[0];
    if (given.arguments.empty()) {
      for (int axis = x.rank(); axis-- > 0;) x = along(x, axis);
      return reshaped(x, {});
    }
    x = along(x, given.axis(0));
    return given.whole(1, "keep", 0, 1) == 1 ? x : without_axis(x, given.axis(0));
  };
  return {.build = applied, .gives_fp32 = gives_fp32};
}

Term normalized(const AnyRowFunction& function, const Term& x, int axis) {
  require_choice(x, axis);
  if (axis == 1 && graph::is_batch(x.shape())) return graph::make(graph::RowFunction{function}, {x});
  return std::holds_alternative<math::Softmax>(function) ? softmax_of(x, axis) : log_softmax_of(x, axis);
}

Term cross_entropy(const Given& given) {
  require_shape(given[0].rank() > 0, "the logits need an axis of classes");
  const int axis = given[0].rank() - 1;
  Shape shape = given[0].shape();
  shape.back() = 1;
  require_shape(given[1].shape() == shape || given[1].shape() == Shape(shape.begin(), shape.end() - 1),
                "there must be one label for each line of logits");
  const Term logarithms = normalized(math::LogSoftmax{}, exact(given[0]), axis);
  return -without_axis(gathered(logarithms, axis, reshaped(given[1], shape)), axis);
}

Term index_of_largest(const Given& given) {
  require_choice(given[0], given.axis(0));
  return without_axis(exact(reduced(Reduction::ArgMax, given[0], given.axis(0))), given.axis(0));
}

}  // namespace

Definitions reductions() {
  return {
      {"argmax", {.build = index_of_largest, .gives_fp32 = true}},
      {"cross_entropy", {.build = cross_entropy, .fewest = 2, .any_type = 1, .gives_fp32 = true}},
      {"log_softmax", {[](const Given& x) { return normalized(math::LogSoftmax{}, x[0], x.axis(0)); }}},
      {"logsumexp", reduction(log_sum_exp, /*gives_fp32=*/true)},
      {"max", reduction(largest, /*gives_fp32=*/false)},
      {"mean", reduction([](const Term& x, int axis) { return reduced(Reduction::Mean, x, axis); },
                         /*gives_fp32=*/true)},
      {"min", reduction([](const Term& x, int axis) { return -largest(-x, axis); }, /*gives_fp32=*/false)},
      {"softmax", {[](const Given& x) { return normalized(math::Softmax{}, x[0], x.axis(0)); }}},
      {"sum", reduction([](const Term& x, int axis) { return reduced(Reduction::Sum, x, axis); },
                        /*gives_fp32=*/true)},
  };
}

}  // namespace hl::operations
