// The operations that users call, by name. Each checks what it is given and adds nodes to a graph. Tracing,
// loading a model, Python and the functions on tensors all come here. Model files hold the names and the
// arguments, so neither may change.
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "graph/term.hpp"

namespace hl::operations {

using graph::Term;
using graph::Terms;

/// What an operation is given.
struct Given {
  Terms operands;
  std::vector<double> arguments;
  std::uint64_t place = 0;  ///< In its trace.

  const Term& operator[](std::size_t i) const { return operands[i]; }
  /// Throws ValueError unless that argument is a whole number in the range.
  [[nodiscard]] std::int64_t whole(std::size_t i, const char* name, std::int64_t least,
                                   std::int64_t most = std::int64_t{1} << 40U) const;
  /// An axis of the first operand, as a number from 0.
  [[nodiscard]] int axis(std::size_t i) const;
};

struct Definition {
  std::function<Term(const Given&)> build;
  std::size_t fewest = 1;  ///< Operands.
  std::size_t most = fewest;
  // These concern tensors.
  int any_type = -1;  ///< An operand that holds indices or conditions.
  bool takes_integers = false;
  bool gives_fp32 = false;
  bool needs_trace = false;

  bool is_derivative = false;  ///< Its first operand must have been computed from its second.
};
using Definitions = std::map<std::string, Definition, std::less<>>;

Definitions derivatives();
Definitions elementwise();
Definitions products();
Definitions reductions();
Definitions shapes();

/// Throws ValueError if there is none of that name.
[[nodiscard]] const Definition& find(std::string_view name);
/// What it throws names the operation and the operands' shapes.
[[nodiscard]] Term build(std::string_view name, const Given& given);
/// Builds it into a graph of its own, and runs that. No operand is a Var.
[[nodiscard]] Tensor run(std::string_view name, const std::vector<detail::Operand>& operands,
                         const std::vector<double>& arguments);

/// Throws ShapeError with that reason.
void require_shape(bool holds, const std::string& reason);
/// The shape that they broadcast to.
[[nodiscard]] Shape common_shape(const std::vector<Shape>& all);
[[nodiscard]] Term without_axis(const Term& x, int axis);
[[nodiscard]] Term gathered(const Term& x, int axis, const Term& indices);

}  // namespace hl::operations
