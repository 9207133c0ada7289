// Trains, evaluates and runs a model.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hotloop/dataset.hpp"
#include "hotloop/optimizer.hpp"
#include "hotloop/recipe.hpp"
#include "hotloop/sequential.hpp"

namespace hl {

class Objective;
namespace detail {
struct Snapshot;
}

/// How a step runs. All executors share one state and do the same training, up to rounding.
enum class Executor : std::uint8_t {
  Auto,   ///< Chosen from the model, the batch and the device alone.
  Eager,  ///< Layer by layer. The only one on the CPU.
  Graph,  ///< The same operations, replayed as a CUDA graph.
  Fused,  ///< A few kernels a step, for most models in bf16 with 1 to 8 hidden layers up to 1,024 wide.
};

/// "auto", "eager", "graph" or "fused".
[[nodiscard]] std::string to_string(Executor executor);
[[nodiscard]] Executor parse_executor(std::string_view name);

/// Parameters with a rate or a decay of their own. What is left unset is the optimizer's.
struct ParameterGroup {
  std::vector<std::string> parameters;  ///< Named as in TrainerOptions::frozen.
  std::optional<double> lr{};
  std::optional<double> weight_decay{};
};

struct TrainerOptions {
  std::int64_t batch = 256;
  Schedule schedule = Constant{};
  /// Seeds the shuffle, and the parameters of a model that has none yet. See Sequential::initialize.
  std::uint64_t seed = 0;
  Device device = Device::automatic();
  Executor executor = Executor::Auto;
  Precision precision = Precision::Auto;
  /// Step t of the first `warmup`, counted from 1, takes t / warmup of the schedule's rate.
  std::int64_t warmup = 0;
  /// If above 0, the gradient of all trained parameters together is scaled down to at most this length.
  double clip_norm = 0.0;
  /// If above 0, the decay of a moving average of the weights, such as 0.999. See `Trainer::average`.
  double average_decay = 0.0;
  /// What the optimizer leaves alone: parameters such as "2.bias", whole layers such as "0", or all with one
  /// ending, such as "*.bias".
  std::vector<std::string> frozen{};
  /// At most 15. A parameter belongs to the first that names it. The schedule applies to every rate.
  std::vector<ParameterGroup> groups{};
};

struct BackwardOptions {
  bool input_gradient = false;
};

/// How far a call of `fit` has come.
struct Progress {
  std::int64_t steps_done = 0;
  std::int64_t steps = 0;
  double loss = 0.0;  ///< Of the latest batch.
};

struct Metrics {
  std::int64_t rows = 0;
  double loss = 0.0;  ///< NaN for no rows.
  /// From 0 to 1, weighted like the rows. NaN for no rows, or unless the loss is a cross-entropy.
  double accuracy = 0.0;
};

struct Epoch {
  std::int64_t number = 0;  ///< Counted from 1 over the trainer's life.
  double loss = 0.0;        ///< The mean over its rows, each taken when its batch was trained.
  std::optional<Metrics> validation{};
};

struct FitOptions {
  std::int64_t epochs = 1;
  /// A new order each epoch, which depends on the seed and the epoch's number alone.
  bool shuffle = true;
  // Callbacks run on the calling thread, and may call `evaluate` and `predict`.
  std::function<void(const Epoch&)> on_epoch{};
  /// Called about every 10 ms, and after the last step.
  std::function<void(const Progress&)> on_progress{};
  /// Read as often; a signal handler or another thread may set it. A later `fit` on as many rows finishes
  /// the epoch that was cut short, and counts it as its first. If it asks for just the epochs that were left,
  /// it also takes up the schedule and the early stopping, as if there had been no stop. A long
  /// validation is cut short too, and with it its epoch.
  const std::atomic<bool>* stop = nullptr;
  /// Evaluated after each epoch: with the moving average of the weights, if there is one.
  std::optional<Dataset> validation{};
  /// If above 0, training ends after this many epochs without a lower validation loss. Whether it ends that
  /// way or runs out of epochs or throws NonFiniteLoss, the model gets back the weights that had the lowest.
  std::int64_t patience = 0;
  /// The bytes of GPU memory that a data set on the host may take. A larger one is streamed, which gives the
  /// same result. 0 stands for what the GPU can spare.
  std::int64_t data_budget = 0;
};

struct FitResult {
  std::vector<Epoch> epochs{};  ///< Those that were completed.
  std::int64_t steps = 0;
  double seconds = 0.0;        ///< Spent in steps, callbacks aside.
  double setup_seconds = 0.0;  ///< Spent before the first: upload, checks, compiling, capture.
  bool stopped = false;        ///< Whether `stop` ended the call early.
  /// With `patience`, the epoch whose weights were restored.
  std::optional<Epoch> best{};
};

/// Work goes to Stream::current(), after the trainer's earlier work on any stream. Use a trainer, and its
/// model, from one thread at a time.
///
/// A step whose loss is not finite (NonFiniteLoss) or whose label is out of range (DataError) changes
/// nothing, nor do steps already queued behind it. Once the error is thrown, the trainer can go on.
class Trainer {
 public:
  /// Shares the model's parameters, and moves them to `options.device`. Throws ValueError for a senseless
  /// setting, or for an executor that cannot serve.
  Trainer(const Sequential& model, const Loss& loss, const AnyOptimizer& optimizer,
          const TrainerOptions& options = {});
  /// Likewise for all the models of an objective. They give their outputs themselves: `predict`, `forward`
  /// and `input_gradient` throw ValueError.
  Trainer(const Objective& objective, const AnyOptimizer& optimizer, const TrainerOptions& options = {});
  ~Trainer();
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;

  /// Trains on every row once an epoch; the last batch may be smaller. Data elsewhere is copied to the
  /// trainer's device.
  FitResult fit(const Dataset& data, const FitOptions& options = {});

  /// Queues one step on 1 to `batch` rows (laid out as in Dataset) that are on the trainer's device, and
  /// returns at once. An error found on the device is thrown by a later call; `last_loss` always finds it.
  void step(const Tensor& inputs, const Tensor& targets);
  void step(const Tensor& inputs, const Tensor& targets, const Stream& stream);
  void step(const Dataset& rows);

  // A step in two halves. `step` takes in the gradients that `backward` has left; `fit` and checkpoints
  // refuse to. An error that the device finds clears them.

  /// Queues a pass in training mode, on rows as for `step`, and adds the gradients of their loss to the
  /// trainer's. If asked, returns that loss's gradient with respect to the inputs: fp32 [rows, features].
  Tensor backward(const Tensor& inputs, const Tensor& targets, const BackwardOptions& options = {});
  Tensor backward(const Dataset& rows, const BackwardOptions& options = {});
  /// The gradient of each parameter that is trained, by name. These are fp32 views that stay valid as long as
  /// the trainer, and writing to them changes what `apply` does. After a write with no `backward`, call
  /// `apply` or `clear_gradients` before any other training.
  [[nodiscard]] std::map<std::string, Tensor> gradients();
  /// Queues an update by `scale` times the gradients, and clears them. After n passes, 1 / n gives their
  /// mean. Clipping follows the scaling. A gradient that is not finite is a NonFiniteLoss.
  void apply(double scale = 1.0);
  void clear_gradients();

  /// Replaces the optimizer's rate, or that of one of TrainerOptions::groups, from the next update on. The
  /// schedule still applies. A callback of `fit` may call this, and a checkpoint keeps the rates so set.
  void set_lr(double lr, std::optional<std::int64_t> group = std::nullopt);
  /// Before the schedule.
  [[nodiscard]] double lr(std::optional<std::int64_t> group = std::nullopt) const;

  /// Waits for queued steps and gives the loss of the latest, or NaN before the first.
  [[nodiscard]] double last_loss();
  /// Waits for queued steps and counts the updates made.
  [[nodiscard]] std::int64_t steps();
  /// Counts the epochs completed, likewise.
  [[nodiscard]] std::int64_t epochs();

  // These run the model in evaluation mode: without Dropout, and with BatchNorm's running statistics.
  [[nodiscard]] Metrics evaluate(const Dataset& data);
  /// The model's outputs (logits, for a classifier): fp32 [rows, outputs] on the trainer's device. Here and
  /// in a Dataset, integer inputs with a scale of 1 take Sequential::input_scale.
  [[nodiscard]] Tensor predict(const Tensor& inputs, float input_scale = 1.0F);
  [[nodiscard]] Tensor predict(const Dataset& data);
  /// The gradient of the loss on all of `data` with respect to its inputs: fp32 [rows, features].
  [[nodiscard]] Tensor input_gradient(const Dataset& data);
  /// The same for any function of the outputs, given its gradient with respect to them.
  [[nodiscard]] Tensor input_gradient(const Tensor& inputs, const Tensor& output_gradient);

  /// The outputs in training mode, as the next `step` or `backward` on these inputs will see them. It changes
  /// nothing.
  [[nodiscard]] Tensor forward(const Tensor& inputs);
  /// A new model with the moving average of the weights. Throws ValueError without `average_decay`.
  [[nodiscard]] Sequential average();
  /// The same for a model that is a part of what is trained.
  [[nodiscard]] Sequential average_of(const Sequential& part);

  /// Takes the optimizer's state and the counts of steps and epochs from a trainer of the same layers, frozen
  /// parameters and kind of optimizer, and begins an epoch. Unlike a checkpoint, it lets the batch and the
  /// schedule differ.
  void continue_from(Trainer& former);
  /// Goes on with another executor. If that cannot serve, throws and keeps the present one.
  void set_executor(Executor executor);

  // What is in use; never Auto.
  [[nodiscard]] Device device() const noexcept;
  [[nodiscard]] Executor executor() const noexcept;
  [[nodiscard]] Precision precision() const noexcept;
  /// One sentence on why that executor runs.
  [[nodiscard]] const std::string& executor_reason() const noexcept;

 private:
  friend struct detail::Snapshot;
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hl
