// An activation's formula for an exporter. Its `value` is run on symbols, whose operations write themselves.
#pragma once

#include <string>
#include <vector>

#include "formats/export/frozen.hpp"

namespace hl::io {

/// Values are known by their names in what is being written.
class FormulaWriter {
 public:
  enum class Step : std::uint8_t {
    Add,
    Subtract,
    Multiply,
    Divide,
    Exponential,
    ExponentialMinusOne,
    LogOfOnePlus,
    Rectified,
    Logistic,
    HyperbolicTangent,
    ErrorFunction,
    Magnitude,
    SineOfTurns,
    AtMost,
    IfPositive,
  };

  virtual ~FormulaWriter() = default;
  virtual std::string constant(float value) = 0;
  /// See the functions of the same names in math/scalar.hpp.
  virtual std::string write(Step step, const std::vector<std::string>& operands) = 0;

  /// The activation of an Activate node at `x`. Throws ValueError for a user's.
  std::string activation(const graph::Node& node, const std::string& x);
};

}  // namespace hl::io
