#include "fused/scalar_code.hpp"

#include <algorithm>
#include <bit>

#include "graph/term.hpp"
#include "tensor/text.hpp"

namespace hl::fused::derivatives {
namespace {

/// More would take the compiler too long.
constexpr int kMostLines = 20'000;

graph::Term scalar_in(graph::Graph& graph) { return {graph, graph.declare({{}, DType::F32})}; }

}  // namespace

int ScalarCode::Definition::differentiable() const {
  if (kind == Compute) return math::operands_of(step);
  return kind == Alias || kind == Activation ? 1 : 0;
}

ScalarCode::ScalarCode() {
  number(0.0F);
  number(1.0F);
}

Line ScalarCode::add(const Definition& definition) {
  const auto [place, is_new] = places_.try_emplace(definition, static_cast<Line>(lines_.size()));
  if (is_new) lines_.push_back(definition);
  if (std::ssize(lines_) > kMostLines) throw Obstacle("the objective has too many operations for each row");
  return place->second;
}

Line ScalarCode::leaf() {
  return add({.kind = Definition::Leaf, .bits = static_cast<math::u32>(lines_.size())});
}

Line ScalarCode::alias(Line x) {
  return add({.kind = Definition::Alias, .from = {x}, .bits = static_cast<math::u32>(lines_.size())});
}

Line ScalarCode::number(float value) {
  return add({.kind = Definition::Number, .bits = std::bit_cast<math::u32>(value)});
}

Line ScalarCode::compute(math::Step step, Line a, Line b, Line c) {
  using enum math::Step;
  if (step == Copy) return a;
  if (step == Add || step == Multiply) {
    if (a > b) std::swap(a, b);
    if (a == (step == Add ? kZero : kOne)) return b;
  }
  const Definition definition{Definition::Compute, step, {a, b, c}};
  if (std::ranges::any_of(definition.from, [&](Line x) { return lines_[x].kind != Definition::Number; }))
    return add(definition);
  const auto value = [&](Line x) { return std::bit_cast<float>(lines_[x].bits); };
  return number(math::evaluate(step, value(a), value(b), value(c)));
}

Line ScalarCode::activate(const AnyActivation& function, Line x) {
  graph::Graph formula;
  const graph::Term input = scalar_in(formula);
  const graph::Term value = graph::value_of(function, input);
  if (!value.is_value()) throw Obstacle(text(name_of(function), " is not a built-in activation"));
  const Line y = add(
      {.kind = Definition::Activation, .from = {x, element_of(formula, value.value, {{input.value, x}})}});
  activations_.emplace(y, function);
  return y;
}

bool ScalarCode::is_elementwise(const graph::Node& node) {
  return node.as<graph::Elementwise>() != nullptr || node.as<graph::Add>() != nullptr ||
         node.as<graph::Activate>() != nullptr || node.as<graph::Constant>() != nullptr ||
         node.as<graph::Convert>() != nullptr;
}

Line ScalarCode::apply(const graph::Node& node, Lines operands) {
  operands.resize(3, kZero);
  if (const auto* own = node.as<graph::Elementwise>())
    return compute(own->step, operands[0], operands[1], operands[2]);
  if (node.as<graph::Add>() != nullptr) return sum(operands[0], operands[1]);
  if (const auto* own = node.as<graph::Activate>()) return activate(own->function, operands[0]);
  if (const auto* own = node.as<graph::Constant>()) return number(own->number);
  const auto* convert = node.as<graph::Convert>();
  const bool holds = convert != nullptr && convert->stops_gradient;
  return holds ? add({.kind = Definition::Held, .from = {operands[0]}}) : operands[0];
}

Line ScalarCode::element_of(const graph::Graph& graph, graph::Value value,
                            std::map<graph::Value, Line> known) {
  const std::vector<bool> leads = graph.leading_to({value});
  for (const graph::Node& node : graph.nodes) {
    const bool is_ready = std::ranges::all_of(node.inputs, [&](graph::Value x) { return known.contains(x); });
    if (!leads[node.outputs[0]] || known.contains(node.outputs[0]) || !is_ready) continue;
    Lines operands;
    for (const graph::Value input : node.inputs) operands.push_back(known[input]);
    known[node.outputs[0]] = apply(node, operands);
  }
  return known.at(value);
}

Line ScalarCode::substituted(Line y, Line from, Line to) {
  const std::vector<bool> leads = leading_to({y});
  Lines renamed(y + 1);
  for (Line line = 0; line <= y; ++line) {
    if (!leads[line]) continue;
    Definition own = lines_[line];
    for (Line& operand : own.from) operand = renamed[operand];
    renamed[line] = line == from ? to : add(own);
    if (own.kind == Definition::Activation) activations_.emplace(renamed[line], activations_.at(line));
  }
  return renamed[y];
}

float ScalarCode::value_at_zero(Line y) const {
  std::vector<float> values(y + 1);
  for (Line line = 0; line <= y; ++line) {
    const Definition& own = lines_[line];
    const auto [a, b, c] = own.from;
    values[line] = own.kind == Definition::Number ? std::bit_cast<float>(own.bits)
                   : own.kind == Definition::Activation
                       ? values[b]
                       : math::evaluate(own.step, values[a], values[b], values[c]);
  }
  return values[y];
}

Line ScalarCode::chained(Line line, int operand, Line factor) {
  const Definition own = lines_[line];
  if (factor == kZero || own.kind == Definition::Alias) return factor;
  graph::Graph rule;
  std::map<graph::Value, Line> known;
  const auto standing_for = [&](Line given) {
    const graph::Term term = scalar_in(rule);
    known[term.value] = given;
    return term;
  };
  graph::Node node{graph::Elementwise{own.step}, {}, {standing_for(line).value}};
  for (int i = 0; i < own.differentiable(); ++i) node.inputs.push_back(standing_for(own.from[i]).value);
  const graph::Site site(rule, node);
  const graph::Term part = own.kind == Definition::Activation
                               ? graph::Activate{activations_.at(line)}.forward(site, 0, standing_for(factor))
                               : graph::Elementwise{own.step}.forward(site, operand, standing_for(factor));
  return part.is_value() ? element_of(rule, part.value, known) : kZero;
}

Line ScalarCode::tangent(Line y, const std::function<std::optional<Line>(Line)>& seed) {
  std::vector<bool> is_needed(y + 1);
  std::vector<std::optional<Line>> seeds(y + 1);
  is_needed[y] = true;
  for (Line line = y; line >= 0; --line) {
    if (!is_needed[line]) continue;
    seeds[line] = seed(line);
    for (int i = 0; !seeds[line] && i < lines_[line].differentiable(); ++i)
      is_needed[lines_[line].from[i]] = true;
  }
  Lines tangents(y + 1);
  for (Line line = 0; line <= y; ++line) {
    tangents[line] = seeds[line].value_or(kZero);
    for (int i = 0; is_needed[line] && !seeds[line] && i < lines_[line].differentiable(); ++i)
      tangents[line] = sum(tangents[line], chained(line, i, tangents[lines_[line].from[i]]));
  }
  return tangents[y];
}

Line ScalarCode::derivative(Line y, Line x) {
  return tangent(y, [x](Line line) { return line == x ? std::optional(kOne) : std::nullopt; });
}

Lines ScalarCode::gradients(const Lines& results, const Lines& upstream, const Lines& wanted) {
  const auto count = static_cast<Line>(lines_.size());
  std::vector<bool> follows(count);
  for (const Line line : wanted) follows[line] = true;
  for (Line line = 0; line < count; ++line) {
    if (std::ranges::any_of(lines_[line].from, [&](Line x) -> bool { return follows[x]; }))
      follows[line] = true;
  }
  Lines sums(count, kZero);
  for (std::size_t i = 0; i < results.size(); ++i) sums[results[i]] = sum(sums[results[i]], upstream[i]);
  for (Line line = count; line-- > 0;) {
    for (int i = 0; i < lines_[line].differentiable(); ++i) {
      const Line operand = lines_[line].from[i];
      if (follows[operand]) sums[operand] = sum(sums[operand], chained(line, i, sums[line]));
    }
  }
  Lines found;
  for (const Line line : wanted) found.push_back(sums[line]);
  return found;
}

std::vector<bool> ScalarCode::leading_to(const Lines& results, const LineNames& given) const {
  std::vector<bool> leads(lines_.size());
  for (const Line line : results) leads[line] = true;
  for (auto line = static_cast<Line>(lines_.size()); line-- > 0;) {
    if (!leads[line] || given.contains(line)) continue;
    for (const Line operand : lines_[line].from) leads[operand] = true;
  }
  return leads;
}

bool ScalarCode::is_affine(Line y, const Lines& terms, const Lines& varying) const {
  enum Sort : std::uint8_t { Fixed, Affine, Other };
  std::vector<Sort> sorts(lines_.size(), Fixed);
  for (const Line line : varying) sorts[line] = Other;
  std::vector<bool> holds_term(lines_.size());
  for (Line line = 0; line <= y; ++line) {
    const auto [a, b, c] = lines_[line].from;
    const bool follows_term = holds_term[a] || holds_term[b] || holds_term[c];
    const bool is_term = std::ranges::count(terms, line) > 0;
    holds_term[line] = follows_term || is_term;
    const math::Step step = lines_[line].step;
    const bool keeps = step == math::Step::Add || step == math::Step::Subtract ||
                       (step == math::Step::Multiply && (sorts[a] == Fixed || sorts[b] == Fixed)) ||
                       (step == math::Step::Divide && sorts[b] == Fixed);
    const Sort worst = std::max({sorts[line], sorts[a], sorts[b], sorts[c]});
    if (is_term) {
      sorts[line] = follows_term ? Other : Affine;
    } else {
      sorts[line] = worst == Affine && !keeps ? Other : worst;
    }
  }
  return sorts[y] != Other;
}

std::string ScalarCode::printed(const char* target, const Lines& results, const LineNames& given,
                                const char* evaluate) const {
  const auto value_of = [&](Line line) {
    if (given.contains(line) || lines_[line].kind == Definition::Leaf) return given.at(line);
    const Definition& own = lines_[line];
    const auto [a, b, c] = own.from;
    if (own.kind == Definition::Number) return text("math::bit_cast<float>(", own.bits, "U)");
    if (own.kind != Definition::Compute) return text("v", own.kind == Definition::Activation ? b : a);
    if (own.step == math::Step::Add || own.step == math::Step::Multiply)
      return text("v", a, own.step == math::Step::Add ? " + v" : " * v", b);
    return text(evaluate, "(math::Step(", static_cast<int>(own.step), "), v", a, ", v", b, ", v", c, ")");
  };
  const std::vector<bool> leads = leading_to(results, given);
  std::string code;
  for (Line line = 0; line < std::ssize(lines_); ++line) {
    if (leads[line]) code += text("  const float v", line, " = ", value_of(line), ";\n");
  }
  for (std::size_t i = 0; i < results.size(); ++i)
    code += text("  ", target, "[", i, "] = v", results[i], ";\n");
  return code;
}

}  // namespace hl::fused::derivatives
