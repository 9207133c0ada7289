// A model and its data, held both for the reference and for the library.
#pragma once

#include <cstdint>
#include <string>

#include "array.hpp"
#include "hotloop/trainer.hpp"
#include "reference.hpp"

namespace hl::test {

/// A user's activation, which is Kind::Snake.
HOTLOOP_FUNCTION(Snake,
  float frequency = 1.0F;
  float value(float x) const { return x + sinf(frequency * x) * sinf(frequency * x) / frequency; }
  float derivative(float x, float /*y*/) const { return 1.0F + sinf(2.0F * frequency * x); }
);

/// A user's loss, which the reference knows.
HOTLOOP_FUNCTION(LogCosh,
  float value(float output, float target) const { return logf(coshf(output - target)); }
  float derivative(float output, float target) const { return tanhf(output - target); }
);

[[nodiscard]] AnyLayer make_layer(const LayerSpec& layer);
/// A model whose parameters do not exist yet.
[[nodiscard]] Sequential make_model(const Architecture& layers);

/// Random parameters that keep the signal's size from layer to layer.
[[nodiscard]] Arrays draw_parameters(Random& random, const Architecture& layers);
/// Fills the columns that an Embedding looks up.
void draw_categories(Random& random, const LayerSpec& layer, Array& inputs);
/// Gives each Dropout the seed that a Trainer with seed 0 hands to a user's layer in its place, on the CPU.
[[nodiscard]] Architecture with_noise_seeds(Architecture layers);

void set_parameters(const Sequential& model, const Arrays& values, Device device);
[[nodiscard]] Arrays parameters_of(const Sequential& model);

struct Problem {
  reference::Model start{};
  Loss loss{};
  Array inputs{};
  Array targets{};
  /// Empty, or one for each row.
  Array weights{};

  /// A new model with the starting parameters.
  [[nodiscard]] Sequential model(Device device) const;
  [[nodiscard]] Dataset dataset(Device device) const;
  /// The same model with rows [begin, end) of the data.
  [[nodiscard]] Problem rows(std::int64_t begin, std::int64_t end) const;

  // These round as `eager` does.
  [[nodiscard]] reference::Model reference_model(Precision precision) const;
  [[nodiscard]] reference::Trainer reference_trainer(Precision precision, const Optimizer& optimizer,
                                                     const Schedule& schedule = Constant{}) const;
  // These round as `like` does. They take `fused` for its rows schedule: the others differ only in slopes.
  [[nodiscard]] reference::Model reference_model(const Trainer& like) const;
  [[nodiscard]] reference::Trainer reference_trainer(const Trainer& like, const Optimizer& optimizer,
                                                     const Schedule& schedule = Constant{}) const;

  /// How far `parameters` have moved from the start. Comparing the parameters themselves would hide a wrong
  /// update behind the starting values.
  [[nodiscard]] Arrays change(const Arrays& parameters) const;
  [[nodiscard]] Arrays change(const Sequential& trained) const { return change(parameters_of(trained)); }

  /// The relative error allowed in an output, a loss or a gradient: that of one product for each Linear,
  /// and one more for the loss, but at most 1 %, so that a gradient that is 2 % off fails. bf16 keeps within
  /// that at any depth only because the reference rounds with it.
  [[nodiscard]] double step_tolerance(Precision precision) const;
  /// The same for the change over many stable steps, which feed their errors to each other.
  [[nodiscard]] double run_tolerance(Precision precision) const;

  /// For SCOPED_TRACE.
  [[nodiscard]] std::string description() const;
};

/// Random parameters, with targets that are off centre, so that no gradient cancels by chance.
[[nodiscard]] Problem make_problem(const Architecture& layers, const Loss& loss, const Array& inputs,
                                   std::uint64_t seed = 1);
/// The same, with random inputs of mean 0 and variance 1, or categories where an Embedding wants them.
[[nodiscard]] Problem make_problem(const Architecture& layers, const Loss& loss, std::int64_t rows,
                                   std::uint64_t seed = 1);
/// All parameters are 0, so the outputs are the last bias and every precision is exact.
[[nodiscard]] Problem zero_problem(const Architecture& layers, const Loss& loss, const Array& inputs,
                                   const Array& targets);

/// Redraws each unit that feeds a kink until no row brings it within 3 % of its terms' size of 0. Rounding,
/// even to bf16, then cannot flip a sign and blur the comparison of gradients. The cost doubles with about
/// every 30 rows, so this takes at most 200.
[[nodiscard]] Problem clear_of_kinks(Problem problem);

/// Makes one SGD step through `fit` on all of `data`, which stands for the problem's rows, and expects the
/// loss and every parameter's update to match the reference. `model` holds the starting parameters.
void expect_step_matches(const Problem& problem, const Sequential& model, const Dataset& data,
                         const TrainerOptions& options);
void expect_step_matches(const Problem& problem, const TrainerOptions& options);

/// Makes three epochs in order, and expects their losses, every parameter's change, the moving average and
/// the predictions to match the reference.
void expect_epochs_match(const Problem& problem, const Optimizer& optimizer, const TrainerOptions& options);

}  // namespace hl::test
