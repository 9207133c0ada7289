#include "graph/frame.hpp"
#include "graph/term.hpp"
#include "kernels/rows/work.hpp"

namespace hl::detail::graph {
namespace {

rows::Picking picking_of(const Tensor& whole, const Tensor& indices, int axis) {
  const Shape& shape = whole.shape();
  return {whole.size(axis), indices.size(axis), count_of({shape.begin() + axis + 1, shape.end()}),
          indices.data<float>()};
}

}  // namespace

Types Gather::types(const Types& inputs) { return {{inputs[1].shape, inputs[0].dtype}}; }

void Gather::run(const Call& call) const {
  const Tensor& whole = call.input(0);
  rows::run_on_elements(call.output(0), rows::Gather{picking_of(whole, call.input(1), axis),
                                                     rows::floats(whole), rows::floats(call.output(0))});
}

Term Gather::forward(const Site& site, std::size_t input, const Term& tangent) {
  return input == 0 ? site.again(0, tangent) : Term();
}

Term Gather::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  return input == 0 ? make(Scatter{axis, site.input(0).shape()[axis]}, {upstream, site.input(1)}) : Term();
}

Types Scatter::types(const Types& inputs) const {
  Type type = inputs[0];
  type.shape[axis] = length;
  return {type};
}

void Scatter::run(const Call& call) const {
  const Tensor& whole = call.output(0);
  rows::run_on_elements(whole, rows::Scatter{picking_of(whole, call.input(1), axis), rows::floats(whole),
                                             rows::floats(call.input(0))});
}

Term Scatter::forward(const Site& site, std::size_t input, const Term& tangent) {
  return Gather::forward(site, input, tangent);
}

Term Scatter::reverse(const Site& site, std::size_t input, const Term& upstream) const {
  return input == 0 ? make(Gather{axis}, {upstream, site.input(1)}) : Term();
}

}  // namespace hl::detail::graph
