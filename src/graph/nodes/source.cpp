// The kinds that have no inputs.
#include "graph/frame.hpp"
#include "kernels/ops.hpp"
#include "kernels/rows/work.hpp"

namespace hl::detail::graph {

Types Constant::types(const Types& /*inputs*/) const { return {{shape, DType::F32}}; }
void Constant::run(const Call& call) const { ops::copy(number, call.output(0)); }

Types Training::types(const Types& /*inputs*/) { return {{{}, DType::F32}}; }
void Training::run(const Call& call) { ops::copy(call.training() ? 1.0 : 0.0, call.output(0)); }

Types Random::types(const Types& /*inputs*/) const { return {{shape, DType::F32}}; }

void Random::run(const Call& call) const {
  const Tensor& result = call.output(0);
  const rows::NoiseSource source{math::derive_seed(call.noise().seed, purpose), call.noise().step};
  is_normal ? rows::run(as_matrix(result), rows::NormalNoise{source, result.data<float>()})
            : rows::run(as_matrix(result), rows::UniformNoise{source, result.data<float>()});
}

}  // namespace hl::detail::graph
