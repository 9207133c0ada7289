// Several elementwise steps in one pass over memory. The CPU interprets them over short runs of elements, and
// a GPU either interprets them or runs a kernel that is generated for them.
#pragma once

#include "math/steps.hpp"

namespace hl::formula {

using math::i64;
using math::u8;

constexpr int kMaxOperands = 16;
constexpr int kMaxLines = 96;
constexpr int kMaxRank = 6;

/// Defines one number for each element. Later lines name it by its place.
struct Line {
  enum Kind : u8 { Load, Constant, Compute };
  Kind kind;
  math::Step step;
  u8 from[3];  ///< For a Load, an operand. Otherwise the step's lines; those that it does not read are 0.
  float constant;
};

/// The operands are the inputs, and then one for each result.
struct Formula {
  int line_count;
  int input_count;
  int result_count;
  Line lines[kMaxLines];
  u8 results[kMaxOperands];  ///< Lines.

  /// Returns its place.
  HL_FUNCTION u8 add(Line line) {
    lines[line_count] = line;
    return static_cast<u8>(line_count++);
  }
};

/// In the order of hl::DType.
enum class Element : u8 { F32, BF16, I32, U8 };

HL_FUNCTION float load(Element type, const void* data, i64 at) {
  if (type == Element::F32) return static_cast<const float*>(data)[at];
  if (type == Element::BF16) return math::widen(static_cast<const math::Bf16*>(data)[at]);
  return static_cast<float>(type == Element::I32 ? static_cast<const math::i32*>(data)[at]
                                                 : static_cast<const u8*>(data)[at]);
}

/// Results are floats.
HL_FUNCTION void store(Element type, void* data, i64 at, float value) {
  type == Element::BF16 ? math::assign(static_cast<math::Bf16*>(data)[at], value)
                        : math::assign(static_cast<float*>(data)[at], value);
}

/// Axes are innermost first. Results are packed, and inputs have any strides.
struct Operands {
  struct Operand {
    void* data;
    Element type;
    bool is_packed;
    i64 strides[kMaxRank];
  };
  int rank;
  i64 count;
  i64 extents[kMaxRank];
  Operand at[kMaxOperands];

  /// Where an operand has the element of that number. `axes` is the rank, which a kernel may have fixed.
  [[nodiscard]] HL_FUNCTION i64 offset(int operand, i64 element, int axes) const {
    i64 result = 0;
    for (int axis = 0; axis + 1 < axes; element /= extents[axis++])
      result += element % extents[axis] * at[operand].strides[axis];
    return result + element * at[operand].strides[axes - 1];
  }
};

/// As rows::AnyWork, with a row for each element.
struct Interpret {
  Formula formula;
  Operands operands;

  HL_FUNCTION void operator()(i64 element, const auto& /*group*/) const {
    float values[kMaxLines];
    for (int i = 0; i < formula.line_count; ++i) {
      const Line& line = formula.lines[i];
      if (line.kind == Line::Load) {
        const Operands::Operand& input = operands.at[line.from[0]];
        values[i] = load(input.type, input.data,
                         input.is_packed ? element : operands.offset(line.from[0], element, operands.rank));
      } else if (line.kind == Line::Constant) {
        values[i] = line.constant;
      } else {
        values[i] =
            math::evaluate(line.step, values[line.from[0]], values[line.from[1]], values[line.from[2]]);
      }
    }
    for (int i = 0; i < formula.result_count; ++i) {
      const Operands::Operand& result = operands.at[formula.input_count + i];
      store(result.type, result.data, element, values[formula.results[i]]);
    }
  }
};

}  // namespace hl::formula
