#include "graph/frame.hpp"
#include "kernels/ops.hpp"

namespace hl::detail::graph {

Types Loss::types(const Types& inputs) const {
  Types result{{{kRows}, DType::F32}, {inputs[0].shape}};
  if (inputs.size() > 2 || weighs_rows(function)) result.push_back({{kRows}, DType::F32});
  return result;
}

void Loss::run(const Call& call) const {
  ops::loss(function, call.input(0), call.input(1), call.output(RowLosses), call.output(Slopes),
            call.input(2), call.output(RowWeights));
}

void LossHead::run(const Call& call) const {
  ops::head(loss, activation, call.input(1), call.exact(2), call.input(0), call.input(3),
            call.output(Loss::RowLosses), call.output(Loss::Slopes), call.output(2));
}

}  // namespace hl::detail::graph
