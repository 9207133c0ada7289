#include "graph/frame.hpp"
#include "graph/term.hpp"
#include "kernels/rows/work.hpp"

namespace hl::detail::graph {
namespace {

math::Fourier fourier_of(const Call& call) {
  const Tensor& frequencies = call.exact(1);
  return {frequencies.data<float>(), static_cast<math::i32>(frequencies.size(0)),
          static_cast<math::i32>(frequencies.size(1))};
}

}  // namespace

Types Fourier::types(const Types& inputs) {
  static_cast<void>(batch_width(inputs[0].shape));
  return {{{kRows, 2 * inputs[1].shape[0]}}};
}

void Fourier::run(const Call& call) {
  rows::run(call.output(0), rows::FourierForward{fourier_of(call), rows::floats(call.input(0)),
                                                 rows::floats(call.output(0))});
}

void Fourier::run_gradient(const Call& call) {
  if (!call.output(0).defined()) return;
  rows::run(call.input(0),
            rows::FourierBackward{fourier_of(call), rows::floats(call.input(0)),
                                  rows::floats(call.upstream()), rows::floats(call.output(0))});
}

// Not a Product, which would round the angles.
Term Fourier::expand(const Site& site) {
  const Term x = site.input(0);
  const Term terms = reshaped(x, {kRows, 1, x.shape()[1]}) * exact(site.input(1));
  const Term turns = reshaped(reduced(Reduction::Sum, terms, 2), {kRows, terms.shape()[1]});
  return joined({sine_of_turns(turns), sine_of_turns(turns, /*cosine=*/true)}, 1);
}

}  // namespace hl::detail::graph
