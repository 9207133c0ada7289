// hotloop-bench: the time of a training step, or of a forward pass, through the public Trainer
// or Population.
// docs/performance.md gives the method.
#include <CLI/CLI.hpp>
#include <cmath>
#include <hotloop/hotloop.hpp>
#include <iostream>
#include <nlohmann/json.hpp>

#include "fields.hpp"
#include "timing.hpp"
#include "workloads.hpp"

namespace {

using bench::Workload;

struct Flags {
  std::string name;
  Workload workload{{}, 0, ""};
  std::optional<std::string> activation, equation, encoding;
  std::optional<std::int64_t> levels, features, log2_size, base_resolution;
  std::optional<double> level_scale;
  bool smoothstep = false;
  std::int64_t psnr_steps = 1000;
  std::string executor = "auto";
  std::string device = "auto";
  std::string precision = "auto";
  double seconds = 0.1;
  std::int64_t data_budget = 0;
  double clip_norm = 0.0;
  std::string calls = "fit";
  bool muon = false;
  bool inference = false;
  bool json = false;
};

void set_field_flags(const Flags& flags, Workload& workload) {
  if ((flags.equation || flags.encoding) && workload.kind != "pinn")
    throw hl::ValueError("--equation and --encoding are for pinn");
  workload.equation = flags.equation.value_or(workload.equation);
  workload.encoding = flags.encoding.value_or(workload.encoding);
  if (workload.encoding != "grid" && (flags.levels || flags.features || flags.log2_size ||
                                      flags.base_resolution || flags.level_scale || flags.smoothstep))
    throw hl::ValueError("a grid's settings are for image, volume, and pinn with --encoding grid");
  const hl::HashGridOptions named = workload.grid;
  workload.grid = {flags.levels.value_or(named.n_levels),
                   flags.features.value_or(named.n_features_per_level),
                   flags.log2_size.value_or(named.log2_hashmap_size),
                   flags.base_resolution.value_or(named.base_resolution),
                   flags.level_scale.value_or(named.per_level_scale),
                   flags.smoothstep ? hl::Interpolation::Smoothstep : named.interpolation};
}

/// Flags override the named workload.
Workload workload_of(const Flags& flags) {
  Workload result = flags.name.empty() ? Workload{{}, 256, "mse"} : bench::named_workloads().at(flags.name);
  if (!flags.workload.widths.empty()) result.widths = flags.workload.widths;
  if (flags.workload.batch > 0) result.batch = flags.workload.batch;
  if (!flags.workload.loss.empty()) result.loss = flags.workload.loss;
  if (flags.workload.members > 0) result.members = flags.workload.members;
  if (result.members > 0 && (flags.inference || flags.data_budget > 0 || flags.calls != "fit"))
    throw hl::ValueError("--inference, --calls and --data-budget are for a single model");
  if (flags.workload.traced) result.traced = true;
  result.activation = flags.activation.value_or(result.activation);
  set_field_flags(flags, result);
  if (!result.kind.empty() && (!flags.workload.loss.empty() || result.traced))
    throw hl::ValueError("--loss and --traced are for a chain of Linear layers");
  if ((result.kind == "vae" || result.kind == "conv") && !flags.workload.widths.empty())
    throw hl::ValueError("the widths of " + result.kind + " are fixed");
  if (result.is_objective() && (result.members > 0 || flags.inference))
    throw hl::ValueError("--members and --inference need a model, and " + result.kind + " is an objective");
  if (result.widths.size() < 2) throw hl::ValueError("name a workload, or give at least two --widths");
  return result;
}

std::int64_t bytes_of(const hl::Tensor& tensor) {
  return !tensor.defined() ? 0 : tensor.numel() * hl::size_of(tensor.dtype());
}

/// What was timed, and how it went.
struct Timing {
  hl::Executor executor;
  std::string executor_reason;
  hl::Precision precision;
  double epoch_seconds;
  double setup_seconds;
  double first_loss;
  double last_loss;
};

/// What a Trainer or a Population is made from.
struct Recipe {
  hl::Sequential model;
  hl::Loss loss;
  hl::AnyOptimizer optimizer;
  hl::TrainerOptions options;
};

hl::Trainer trainer_for(const Recipe& recipe, const Workload& workload) {
  if (!workload.is_objective()) return {recipe.model, recipe.loss, recipe.optimizer, recipe.options};
  return {workload.kind == "vae" ? bench::vae_objective(workload)
                                 : bench::equation_objective(workload, recipe.model),
          recipe.optimizer, recipe.options};
}

Timing time_trainer(const Flags& flags, const Recipe& recipe, const hl::Dataset& data,
                    const Workload& workload) {
  std::optional<hl::Trainer> made;
  const double making = bench::seconds_of([&] { made = trainer_for(recipe, workload); });
  hl::Trainer& trainer = made.value();  // NOLINT(bugprone-unchecked-optional-access)
  const hl::FitResult first = trainer.fit(data, {.data_budget = flags.data_budget});

  double last_loss = first.epochs.back().loss;
  const auto train = [&](std::int64_t epochs) {
    last_loss = trainer.fit(data, {.epochs = epochs, .data_budget = flags.data_budget}).epochs.back().loss;
  };
  const auto call_on_batches = [&](std::int64_t passes) {
    const std::int64_t batch = recipe.options.batch;
    for (std::int64_t row = 0; row < passes * data.rows(); row += batch) {
      const std::int64_t begin = row % data.rows();
      const hl::Tensor inputs = data.inputs.slice(0, begin, begin + batch);
      const hl::Tensor targets = !data.targets.defined() || flags.inference
                                     ? hl::Tensor()
                                     : data.targets.slice(0, begin, begin + batch);
      if (flags.inference) {
        static_cast<void>(trainer.predict(inputs));
      } else if (flags.calls == "step") {
        trainer.step(inputs, targets);
      } else {
        trainer.backward(inputs, targets);
        trainer.apply();
      }
    }
    hl::Stream::current(trainer.device()).synchronize();
  };
  const bool by_batches = flags.inference || flags.calls != "fit";
  if (by_batches) train(1);
  const double epoch_seconds = by_batches ? bench::median_seconds(flags.seconds, call_on_batches)
                                          : bench::median_seconds(flags.seconds, train);
  return {trainer.executor(), trainer.executor_reason(),    trainer.precision(),
          epoch_seconds,      making + first.setup_seconds, first.epochs.back().loss,
          last_loss};
}

/// Each `fit` starts the members anew, so its set-up is kept apart. They differ in seed and learning rate.
Timing time_population(const Flags& flags, const Recipe& recipe, const hl::Dataset& data,
                       std::int64_t count) {
  std::vector<hl::Member> members(static_cast<std::size_t>(count));
  for (std::int64_t i = 0; i < count; ++i) members[i].lr = 1e-3 * std::exp2(-static_cast<double>(i % 16) / 8);
  hl::Population population(recipe.model, recipe.loss, recipe.optimizer, members, recipe.options);
  const double setup_seconds = population.fit(data).setup_seconds;
  const double epoch_seconds = bench::median_of_reported(
      flags.seconds, [&](std::int64_t epochs) { return population.fit(data, {.epochs = epochs}).seconds; },
      2);

  double first_loss = 0.0;
  double last_loss = 0.0;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::vector<hl::Epoch>& epochs = population.result(i).epochs;
    if (population.result(i).outcome != hl::Outcome::Finished || !(epochs.back().loss < epochs.front().loss))
      throw hl::Error("the loss of member " + std::to_string(i) + " did not fall");
    first_loss += epochs.front().loss / static_cast<double>(count);
    last_loss += epochs.back().loss / static_cast<double>(count);
  }
  return {population.executor(),
          population.executor_reason(),
          population.precision(),
          epoch_seconds,
          setup_seconds,
          first_loss,
          last_loss};
}

nlohmann::ordered_json measure(const Flags& flags) {
  const Workload workload = workload_of(flags);
  const hl::Device device = hl::Device::parse(flags.device);
  const hl::Precision precision = hl::parse_precision(flags.precision);
  const bool bf16 =
      precision == hl::Precision::BF16 || (precision == hl::Precision::Auto && device.is_cuda());
  const hl::Dataset data = bench::make_data(workload, bf16 ? hl::DType::BF16 : hl::DType::F32,
                                            flags.data_budget > 0 ? hl::Device::cpu() : device);
  const std::int64_t batches = data.rows() / workload.batch;
  const Recipe recipe{bench::make_model(workload),
                      workload.loss == "mse" ? hl::Loss(hl::MSE()) : hl::CrossEntropy(),
                      flags.muon                ? hl::AnyOptimizer(hl::Muon())
                      : workload.modern         ? hl::Optimizer(hl::AdamW())
                      : workload.kind == "grid" ? hl::Adam{.lr = 1e-2, .beta2 = 0.99, .eps = 1e-15}
                                                : hl::Adam(),
                      {.batch = workload.batch,
                       .device = device,
                       .executor = hl::parse_executor(flags.executor),
                       .precision = precision,
                       .clip_norm = flags.clip_norm}};
  const Timing timing = workload.members > 0 ? time_population(flags, recipe, data, workload.members)
                                             : time_trainer(flags, recipe, data, workload);
  if (!(timing.last_loss < timing.first_loss)) throw hl::Error("the loss did not fall");

  nlohmann::ordered_json result{{"workload", flags.name.empty() ? "custom" : flags.name},
                                {"widths", workload.widths},
                                {"batch", workload.batch},
                                {"members", std::max<std::int64_t>(workload.members, 1)},
                                {"device", device.name()},
                                {"executor", hl::to_string(timing.executor)},
                                {"executor_reason", timing.executor_reason},
                                {"precision", hl::to_string(timing.precision)},
                                {"us_per_step", 1e6 * timing.epoch_seconds / static_cast<double>(batches)},
                                {"setup_seconds", timing.setup_seconds},
                                {"peak_device_bytes", hl::memory_usage(device).peak},
                                {"dataset_bytes", bytes_of(data.inputs) + bytes_of(data.targets)},
                                {"first_loss", timing.first_loss},
                                {"last_loss", timing.last_loss}};
  if (workload.kind == "pinn") result["equation"] = workload.equation;
  if (workload.encoding == "grid") result["table_parameters"] = recipe.model.parameters()[0].value.numel();
  if (workload.kind == "grid" && flags.psnr_steps > 0) {
    recipe.model.initialize(recipe.options.seed, device);
    result["psnr_steps"] = flags.psnr_steps;
    result["psnr_db"] = bench::psnr_after(flags.psnr_steps, trainer_for(recipe, workload), workload, data);
  }
  return result;
}

int run(int argc, char** argv) {
  Flags flags;
  CLI::App app("Times a training step: biases, ReLU between layers, Adam, shuffled batches.");
  app.add_option("workload", flags.name, "A named workload")->check(CLI::IsMember(bench::named_workloads()));
  app.add_option("--widths", flags.workload.widths,
                 "As in 32,128,128,1. With an encoding, the first is the point's")
      ->delimiter(',')
      ->check(CLI::PositiveNumber);
  app.add_option("--batch", flags.workload.batch, "Rows a step")->check(CLI::PositiveNumber);
  app.add_option("--members", flags.workload.members, "Time a Population of so many")
      ->check(CLI::PositiveNumber);
  app.add_option("--loss", flags.workload.loss)->check(CLI::IsMember({"mse", "cross-entropy"}));
  app.add_option("--activation", flags.activation,
                 "Such as ReLU, GELU, SiLU, Tanh, Sine, Softplus or OwnSiLU");
  app.add_option("--equation", flags.equation, "For pinn")
      ->check(CLI::IsMember({"poisson", "heat", "wave", "burgers", "eikonal"}));
  app.add_option("--encoding", flags.encoding, "Put this before pinn's network")
      ->check(CLI::IsMember({"grid", "fourier"}));
  app.add_option("--levels", flags.levels, "The grid's n_levels");
  app.add_option("--features", flags.features, "Its n_features_per_level");
  app.add_option("--log2-size", flags.log2_size, "Its log2_hashmap_size");
  app.add_option("--base-resolution", flags.base_resolution, "Its base_resolution");
  app.add_option("--level-scale", flags.level_scale, "Its per_level_scale");
  app.add_flag("--smoothstep", flags.smoothstep, "Its interpolation");
  app.add_option("--psnr-steps", flags.psnr_steps,
                 "Of the run that gives the PSNR of image or volume; 0 for none")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--executor", flags.executor, "auto, eager, graph or fused");
  app.add_option("--device", flags.device, "auto, cpu, cuda or cuda:N");
  app.add_option("--precision", flags.precision, "auto, fp32, tf32 or bf16");
  app.add_option("--seconds", flags.seconds, "Length of each of the five timed runs")
      ->check(CLI::Range(1e-6, 3600.0));
  app.add_option("--data-budget", flags.data_budget,
                 "Keep the data on the host, and stream it through this many bytes");
  app.add_option("--clip-norm", flags.clip_norm, "Clip the gradient to this length");
  app.add_option("--calls", flags.calls, "What makes the steps: fit, step, or backward and then apply")
      ->check(CLI::IsMember({"fit", "step", "backward"}));
  app.add_flag("--traced", flags.workload.traced, "Write each Linear as a Module");
  app.add_flag("--muon", flags.muon, "Use Muon in place of Adam");
  app.add_flag("--inference", flags.inference, "Time predict instead");
  app.add_flag("--json", flags.json, "Print one JSON object");
  CLI11_PARSE(app, argc, argv);

  const nlohmann::ordered_json result = measure(flags);
  if (flags.json) {
    std::cout << result << '\n';
  } else {
    for (const auto& item : result.items()) std::cout << item.key() << ": " << item.value() << '\n';
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "hotloop-bench: " << error.what() << '\n';
    return 1;
  }
}
