// The kinds that move elements and compute nothing.
#include <algorithm>

#include "graph/frame.hpp"
#include "graph/term.hpp"
#include "kernels/ops.hpp"

namespace hl::detail::graph {

Types Convert::types(const Types& inputs) const { return {{inputs[0].shape, dtype}}; }

void Convert::run(const Call& call) {
  const Tensor& result = call.output(0);
  const Tensor& source = result.dtype() == DType::F32 ? call.exact(0) : call.input(0);
  if (source.raw_data() != result.raw_data()) ops::copy(source.reshape(result.shape()), result);
}

Term Convert::forward(const Site& /*site*/, std::size_t /*input*/, const Term& tangent) const {
  return stops_gradient ? Term() : tangent;
}
Term Convert::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  return forward(site, input, upstream);
}

Types Reshape::types(const Types& inputs) const { return {{shape, inputs[0].dtype}}; }
void Reshape::run(const Call& call) { Convert::run(call); }
Term Reshape::forward(const Site& site, std::size_t input, const Term& tangent) {
  return site.again(input, tangent);
}
Term Reshape::reverse(const Site& site, std::size_t input, const Term& upstream) {
  return reshaped(upstream, site.input(input).shape());
}

Types Transpose::types(const Types& inputs) const {
  Type type = inputs[0];
  std::swap(type.shape[first], type.shape[second]);
  return {type};
}

void Transpose::run(const Call& call) const {
  ops::copy(call.input(0).transpose(first, second), call.output(0));
}
Term Transpose::forward(const Site& site, std::size_t input, const Term& tangent) {
  return site.again(input, tangent);
}
Term Transpose::reverse(const Site& site, std::size_t input, const Term& upstream) {
  return site.again(input, upstream);
}

Types Slice::types(const Types& inputs) const {
  Type type = inputs[0];
  type.shape[axis] = end - begin;
  return {type};
}

void Slice::run(const Call& call) const { ops::copy(call.input(0).slice(axis, begin, end), call.output(0)); }
Term Slice::forward(const Site& site, std::size_t input, const Term& tangent) {
  return site.again(input, tangent);
}

Term Slice::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  return make(Concat{axis, {begin}, site.input(input).shape()[axis]}, {upstream});
}

Types Concat::types(const Types& inputs) const {
  Type type = inputs[0];
  type.shape[axis] = length;
  if (std::ranges::any_of(inputs, [&](const Type& input) { return input.dtype != type.dtype; }))
    type.dtype = DType::F32;
  return {type};
}

void Concat::run(const Call& call) const {
  const Tensor& result = call.output(0);
  std::int64_t done = 0;
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    ops::copy(0.0, result.slice(axis, done, offsets[i]));
    done = offsets[i] + call.input(i).size(axis);
    ops::copy(call.input(i), result.slice(axis, offsets[i], done));
  }
  ops::copy(0.0, result.slice(axis, done, length));
}

Term Concat::forward(const Site& /*site*/, std::size_t input, const Term& tangent) const {
  return make(Concat{axis, {offsets[input]}, length}, {tangent});
}

Term Concat::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  return make(Slice{axis, offsets[input], offsets[input] + site.input(input).shape()[axis]}, {upstream});
}

}  // namespace hl::detail::graph
