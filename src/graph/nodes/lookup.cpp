#include <algorithm>

#include "graph/frame.hpp"
#include "graph/nodes/table_gradient.hpp"

namespace hl::detail::graph {
namespace {

Tensor inputs_of(const Lookup::Stretch& own, const Tensor& x) {
  return x.slice(1, own.from, own.from + own.inputs);
}
Tensor outputs_of(const Lookup::Stretch& own, const Tensor& y) {
  return y.slice(1, own.to, own.to + own.outputs);
}

rows::Categories categories_of(const Call& call, const Lookup::Stretch& own, const Tensor& vectors) {
  const Tensor& x = call.input(0);
  return {inputs_of(own, x).data<float>(), x.size(1), call.input(own.table).size(0),
          rows::floats(outputs_of(own, vectors)), vectors.size(1)};
}

}  // namespace

std::vector<Lookup::Stretch> Lookup::stretches(std::int64_t width) const {
  std::vector<Stretch> result;
  std::int64_t from = 0;
  std::int64_t to = 0;
  const auto add = [&](std::int64_t taken, std::int64_t made, std::size_t table) {
    if (taken > 0) result.push_back({from, taken, to, made, table});
    from += taken;
    to = checked_count("Embedding", {to + made});
  };
  for (std::size_t i = 0; i < columns.size(); ++i) {
    add(columns[i].column - from, columns[i].column - from, 0);
    add(1, columns[i].width, 1 + i);
  }
  add(width - from, width - from, 0);
  return result;
}

Types Lookup::types(const Types& inputs) const {
  const Stretch last = stretches(batch_width(inputs[0].shape)).back();
  return {{{kRows, last.to + last.outputs}}};
}

void Lookup::run(const Call& call) const {
  const Tensor& y = call.output(0);
  for (const Stretch& own : stretches(call.input(0).size(1))) {
    if (own.table == 0) {
      ops::copy(inputs_of(own, call.input(0)), outputs_of(own, y));
    } else {
      rows::run(outputs_of(own, y),
                rows::LookUp{categories_of(call, own, y), call.exact(own.table).data<float>()});
    }
  }
}

Type Lookup::gradient_memory(const Types& gradients) {
  std::int64_t elements = 0;
  for (const Type& table : std::span(gradients).subspan(1))
    elements = std::max(elements, count_of(table.shape));
  return table_gradient_memory(elements);
}

void Lookup::run_gradient(const Call& call) const {
  const Tensor& x = call.input(0);
  for (const Stretch& own : stretches(x.size(1))) {
    if (call.output(0).defined())
      ops::copy(own.table != 0 ? ops::Operand(0.0) : outputs_of(own, call.upstream()),
                inputs_of(own, call.output(0)));
    const Tensor& gradient = call.output(own.table);
    if (own.table == 0 || !gradient.defined()) continue;
    sum_table_gradient(
        rows::CategoryTerms{categories_of(call, own, call.upstream()), own.outputs},
        {.parts = 1, .rows = x.size(0), .entries = 1, .rows_per_group = 4, .lanes = own.outputs},
        call.output(call.node().outputs.size() - 1), gradient);
  }
}

}  // namespace hl::detail::graph
