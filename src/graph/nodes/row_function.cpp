#include "graph/frame.hpp"
#include "graph/term.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"

namespace hl::detail::graph {
namespace {

enum RowOutput : std::uint8_t { RowValues = 1, RowStats, RowProducts };

rows::RowMemory row_memory(const Call& call, std::size_t inputs, const Tensor& values, const Tensor& stats) {
  const auto vector = [&](std::size_t i) { return i < inputs ? call.exact(i).data<float>() : nullptr; };
  return {vector(1), vector(2), values.data<float>(), static_cast<math::RowStats*>(stats.raw_data())};
}

}  // namespace

Types RowFunction::types(const Types& inputs) {
  const std::int64_t width = inputs[0].shape[1];
  return {inputs[0],
          {{kRows, width}, DType::F32},
          {{kRows, sizeof(math::RowStats) / sizeof(float)}, DType::F32},
          {{kRows, inputs.size() > 1 ? width : 0}, DType::F32}};
}

void RowFunction::run(const Call& call) const {
  const rows::RowMemory memory =
      row_memory(call, call.node().inputs.size(), call.output(RowValues), call.output(RowStats));
  std::visit(
      [&]<class F>(const F& chosen) {
        rows::run(call.input(0), rows::Forward<F>{chosen, memory, rows::floats(call.input(0)),
                                                  rows::floats(call.output(0))});
      },
      function);
}

void RowFunction::run_gradient(const Call& call) const {
  const rows::RowMemory memory =
      row_memory(call, call.node().outputs.size(), call.saved(RowValues), call.saved(RowStats));
  const Tensor& of_gain = call.output(1);
  const Tensor& of_bias = call.output(2);
  float* products = of_gain.defined() ? call.saved(RowProducts).data<float>() : nullptr;
  std::visit(
      [&]<class F>(const F& chosen) {
        rows::run(call.input(0), rows::Backward<F>{chosen, memory, rows::floats(call.upstream()),
                                                   rows::floats(call.output(0)), products});
      },
      function);
  if (of_gain.defined()) ops::reduce(Reduction::Sum, call.saved(RowProducts), 0, of_gain);
  if (of_bias.defined()) ops::reduce(Reduction::Sum, call.upstream(), 0, of_bias);
}

Term RowFunction::expand(const Site& site) const {
  Term x = site.input(0);
  if (const auto* norm = std::get_if<math::Normalize>(&function)) {
    if (norm->centres != 0.0F) x = x - reduced(Reduction::Mean, x, -1);
    x = x / square_root(reduced(Reduction::Mean, x * x, -1) + norm->eps);
  } else {
    x = std::holds_alternative<math::Softmax>(function) ? softmax_of(x, -1) : log_softmax_of(x, -1);
  }
  if (site.input(1).is_value()) x = x * exact(site.input(1));
  return site.input(2).is_value() ? x + exact(site.input(2)) : x;
}

}  // namespace hl::detail::graph
