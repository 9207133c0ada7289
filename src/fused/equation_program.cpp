#include "fused/equation_program.hpp"

#include <algorithm>
#include <bit>
#include <span>

#include "tensor/text.hpp"

namespace hl::fused::derivatives {
namespace {

constexpr int kPassWarps = 8;
/// Of a thread's 255 registers, what is left beside those for operands and addresses.
constexpr int kRegisters = 176;
/// Up to here, what does not fit stays within the stack that the driver gives every thread anyway.
constexpr int kMostFloats = 384;

/// What a thread holds: each hidden level but the first, and one in the making.
int floats_in_thread(const Plan& plan) {
  int tiles = 0;
  for (int level = 2; level < plan.layers; ++level) tiles += plan.warp_tiles(level);
  return 4 * plan.channels * (tiles + ceil_div(plan.widest() / kTile, plan.groups()));
}

/// As many points at a time as fit, and as leave work for every multiprocessor.
Plan choose_plan(const Shapes& shapes, i64 batch, const Hardware& hardware) {
  Plan plan{shapes, kPassWarps, 1, false};
  const int fewest = floats_in_thread(plan);
  if (fewest > kMostFloats) throw Obstacle("the network's values and derivatives do not fit in registers");
  const i64 wanted =
      std::min<i64>(ceil_div<i64>(batch, i64{kTilePoints} * hardware.multiprocessors), kPassWarps);
  plan.point_tiles = static_cast<int>(std::bit_ceil(static_cast<math::u64>(wanted)));
  for (; plan.point_tiles > 0; plan.point_tiles /= 2) {
    if (floats_in_thread(plan) > std::max(fewest, kRegisters)) continue;
    for (const bool keeps_weights : {true, false}) {
      plan.keeps_weights = keeps_weights;
      if (plan.shared_bytes() <= hardware.shared_bytes) return plan;
    }
  }
  throw Obstacle("a layer's weights, values and derivatives do not fit in shared memory");
}

std::string array_of(const int* values, int count) {
  std::string items;
  for (const int value : std::span(values, count)) items += text(items.empty() ? "" : ", ", value);
  return text("{", items, "}");
}

std::string plan_source(const Plan& plan) {
  return text(std::boolalpha, "constexpr Plan kPlan{{", plan.layers, ", ",
              array_of(plan.widths, plan.layers + 1), ", ", array_of(plan.weight_offset, plan.layers), ", ",
              array_of(plan.bias_offset, plan.layers), ", ", plan.has_fourier, ", ", plan.channels, ", ",
              plan.value_channels, "U, ", plan.parts, ", ", array_of(plan.part_widths, plan.parts), ", ",
              plan.scalars, ", ", array_of(plan.scalar_offset, plan.scalars), ", ", plan.parameter_count,
              "}, ", plan.warps, ", ", plan.point_tiles, ", ", plan.keeps_weights, "};\n");
}

void name_as_array(LineNames& names, const char* array, const Lines& lines) {
  for (std::size_t i = 0; i < lines.size(); ++i) names[lines[i]] = text(array, "[", i, "]");
}

/// See `Activation` in formulas.cuh.
std::string activation_source(Equation& equation, Line formula) {
  ScalarCode& code = equation.code;
  Lines z;
  Lines upstream;
  Lines y;
  for (const Channel& channel : equation.channels) {
    const Line own = z.emplace_back(code.leaf());
    upstream.push_back(code.leaf());
    if (z[channel.value] == own) {
      y.push_back(code.substituted(formula, equation.preactivation, own));
      continue;
    }
    const Line slope = code.derivative(y[channel.value], z[channel.value]);
    Line squares = ScalarCode::kZero;
    for (const auto& [a, b] : channel.pairs) squares = code.sum(squares, code.product(z[a], z[b]));
    const Line bend = channel.pairs.empty() ? ScalarCode::kZero : code.derivative(slope, z[channel.value]);
    y.push_back(
        code.sum(code.product(slope, own), bend == ScalarCode::kZero ? bend : code.product(bend, squares)));
  }
  const Lines deltas = code.gradients(y, upstream, z);

  // Where an activation's value tells all, as that of tanh does, it is kept in place of z.
  Lines both = y;
  both.insert(both.end(), deltas.begin(), deltas.end());
  Lines kept = z;
  for (int i = 0; i < std::ssize(z); ++i) {
    if (equation.channels[i].value == i && !code.leading_to(both, {{y[i], ""}})[z[i]]) kept[i] = y[i];
  }
  LineNames before;
  name_as_array(before, "z", z);
  LineNames after;
  name_as_array(after, "kept", kept);
  name_as_array(after, "gradient", upstream);
  return text("HL_DEVICE static void keep(float* z) {\n", code.printed("z", kept, before, "approximate"),
              "}\nHL_DEVICE static void forward(const float* kept, float* y) {\n",
              code.printed("y", y, after, "approximate"),
              "}\nHL_DEVICE static void backward(const float* kept, float* gradient) {\n",
              code.printed("gradient", deltas, after, "approximate"), "}\n");
}

/// See `network_inputs` and `residual` in formulas.cuh.
std::string row_source(Equation& equation) {
  LineNames names;
  name_as_array(names, "row", equation.columns);
  name_as_array(names, "scalars", equation.scalars);
  name_as_array(names, "results", equation.results);
  Lines inputs;
  for (const Channel& own : equation.channels)
    inputs.insert(inputs.end(), own.inputs.begin(), own.inputs.end());
  Lines wanted = equation.results;
  wanted.insert(wanted.end(), equation.scalars.begin(), equation.scalars.end());
  Lines found = equation.code.gradients({equation.loss}, {ScalarCode::kOne}, wanted);
  found.push_back(equation.loss);
  return text("HL_DEVICE void network_inputs(const float* row, const float* scalars, float* inputs) {\n",
              equation.code.printed("inputs", inputs, names, "math::evaluate"),
              "}\nHL_DEVICE void residual(const float* row, const float* scalars, const float* results, "
              "float* found) {\n",
              equation.code.printed("found", found, names, "math::evaluate"), "}\n");
}

}  // namespace

EquationProgram::EquationProgram(Equation equation, i64 batch, const Hardware& hardware)
    : plan(choose_plan(equation.shapes, batch, hardware)),
      source(text(std::boolalpha, "#include \"fused/derivatives/plan.hpp\"\nnamespace hl::fused {\n",
                  "constexpr bool kHopper = ", hardware.hopper,
                  ";\n}\n#include \"fused/derivatives/formulas.cuh\"\nnamespace hl::fused::derivatives {\n",
                  plan_source(plan), row_source(equation))) {
  const Lines& activations = equation.activations;
  for (int i = 0; i < std::ssize(activations); ++i) {
    const auto first = std::ranges::find(activations, activations[i]) - activations.begin();
    source += text("template <> struct Activation<", i + 1, ">",
                   first < i ? text(" : Activation<", first + 1, "> {")
                             : text(" {\n", activation_source(equation, activations[i])),
                   "};\n");
  }
  source += "}\n#include \"fused/derivatives/pass_kernel.cuh\"\n";
}

}  // namespace hl::fused::derivatives
