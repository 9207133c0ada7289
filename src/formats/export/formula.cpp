#include "formats/export/formula.hpp"

namespace hl::io {
namespace {

using Step = FormulaWriter::Step;

/// A value that has been written, or a number that has not.
struct Symbol {
  Symbol(float value) : number(value) {}  // NOLINT(google-explicit-constructor): formulas mix the two.
  Symbol(FormulaWriter* own, std::string written) : writer(own), name(std::move(written)) {}

  static Symbol of(Step step, std::initializer_list<Symbol> operands) {
    FormulaWriter* writer = nullptr;
    for (const Symbol& operand : operands) writer = operand.writer != nullptr ? operand.writer : writer;
    if (writer == nullptr) throw Error("a formula has a step on numbers alone");
    std::vector<std::string> names;
    for (const Symbol& operand : operands)
      names.push_back(operand.writer != nullptr ? operand.name : writer->constant(operand.number));
    return {writer, writer->write(step, names)};
  }

  friend Symbol operator+(const Symbol& a, const Symbol& b) { return of(Step::Add, {a, b}); }
  friend Symbol operator-(const Symbol& a, const Symbol& b) { return of(Step::Subtract, {a, b}); }
  friend Symbol operator*(const Symbol& a, const Symbol& b) { return of(Step::Multiply, {a, b}); }
  friend Symbol operator/(const Symbol& a, const Symbol& b) { return of(Step::Divide, {a, b}); }
  friend Symbol operator-(const Symbol& x) { return -1.0F * x; }
  friend Symbol reciprocal(const Symbol& x) { return 1.0F / x; }
  friend Symbol exponential(const Symbol& x) { return of(Step::Exponential, {x}); }
  friend Symbol exponential_minus_one(const Symbol& x) { return of(Step::ExponentialMinusOne, {x}); }
  friend Symbol log_of_one_plus(const Symbol& x) { return of(Step::LogOfOnePlus, {x}); }
  friend Symbol rectified(const Symbol& x) { return of(Step::Rectified, {x}); }
  friend Symbol logistic(const Symbol& x) { return of(Step::Logistic, {x}); }
  friend Symbol hyperbolic_tangent(const Symbol& x) { return of(Step::HyperbolicTangent, {x}); }
  friend Symbol error_function(const Symbol& x) { return of(Step::ErrorFunction, {x}); }
  friend Symbol magnitude(const Symbol& x) { return of(Step::Magnitude, {x}); }
  friend Symbol sine_of_turns(const Symbol& x) { return of(Step::SineOfTurns, {x}); }
  friend Symbol at_most(const Symbol& x, const Symbol& limit) { return of(Step::AtMost, {x, limit}); }
  friend Symbol if_positive(const Symbol& x, const Symbol& then, const Symbol& otherwise) {
    return of(Step::IfPositive, {x, then, otherwise});
  }

  FormulaWriter* writer = nullptr;
  std::string name;
  float number = 0.0F;
};

}  // namespace

std::string FormulaWriter::activation(const graph::Node& node, const std::string& x) {
  std::string y;
  visit_built_in(node.as<graph::Activate>()->function,
                 [&](const auto& function) { y = function.value(Symbol(this, x)).name; });
  if (y.empty()) refuse_to_export(node);
  return y;
}

}  // namespace hl::io
