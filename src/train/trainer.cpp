// The public Trainer: keeps calls in order across streams, checks them, and hands them to the executor.
#include "hotloop/trainer.hpp"

#include <optional>

#include "hotloop/error.hpp"
#include "tensor/checks.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"
#include "train/data_checks.hpp"
#include "train/evaluate.hpp"
#include "train/fit.hpp"
#include "train/snapshot.hpp"

namespace hl {
namespace {

/// Runs a cleanup that waits on the device. If the device has failed, the next call reports that.
template <class Cleanup>
void ignoring_errors(Cleanup cleanup) noexcept {
  try {
    cleanup();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace

class Trainer::Impl {
 public:
  /// Spans one public call, and orders its work after that of the call before, whatever their streams.
  class Call {
   public:
    Call(Impl& trainer, std::string_view operation)
        : trainer_(trainer), stream_(Stream::current(trainer.state.settings().device)) {
      if (trainer.last_call_) {
        if (gpu::is_capturing(stream_))
          throw ValueError(text(operation, ": the stream is being captured into a graph"));
        trainer.last_call_->hold(stream_);
      }
      if (trainer.fitting || !trainer.state.model_has_moved()) return;
      stream_.synchronize();
      trainer.state.reclaim_model();
      trainer.chosen = choose_executor(trainer.wanted, trainer.state);
    }
    ~Call() {
      if (trainer_.last_call_) ignoring_errors([&] { trainer_.last_call_->record(stream_); });
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;

   private:
    Impl& trainer_;
    Stream stream_;
  };

  Impl(const Sequential& model, const Settings& settings, Executor executor)
      : state(model, settings), wanted(executor), chosen(choose_executor(executor, state)) {
    if (settings.device.is_cuda()) last_call_.emplace(settings.device);
  }
  ~Impl() {
    if (last_call_) ignoring_errors([&] { last_call_->synchronize(); });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void require_idle(std::string_view operation) const {
    if (fitting) throw ValueError(text(operation, ": cannot be called from a callback of fit"));
  }

  [[nodiscard]] Dataset verified_inputs(std::string_view operation, const Tensor& inputs, float scale) {
    if (state.alarm_raised()) state.read();
    Dataset rows = checked_inputs(operation, inputs, scale, state);
    check_categories(operation, rows, state);
    return rows;
  }

  TrainingState state;
  Executor wanted;
  ChosenExecutor chosen;
  Pace pace;
  bool fitting = false;

 private:
  std::optional<gpu::Event> last_call_;
};

Trainer::Trainer(const Sequential& model, const Loss& loss, const Optimizer& optimizer,
                 const TrainerOptions& options)
    : impl_(std::make_unique<Impl>(model, Settings(model, loss, optimizer, options), options.executor)) {}

Trainer::~Trainer() = default;
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;

FitResult Trainer::fit(const Dataset& data, const FitOptions& options) {
  impl_->require_idle("fit");
  const Impl::Call call(*impl_, "fit");
  impl_->fitting = true;
  const std::unique_ptr<bool, void (*)(bool*)> finish(&impl_->fitting,
                                                      [](bool* fitting) { *fitting = false; });
  return hl::fit(impl_->state, *impl_->chosen.executor, impl_->pace, data, options);
}

void Trainer::step(const Tensor& inputs, const Tensor& targets) { step(Dataset{inputs, targets}); }

void Trainer::step(const Dataset& rows) {
  impl_->require_idle("step");
  const Impl::Call call(*impl_, "step");
  TrainingState& state = impl_->state;
  const Settings& settings = state.settings();
  const Dataset batch = checked_rows("step", rows, state);
  const Tensor& inputs = rows.inputs;
  const Tensor& targets = rows.targets;
  if (rows.weights.defined()) require_same_device("step", inputs, rows.weights);
  if (inputs.device() != settings.device || targets.device() != settings.device) {
    throw DeviceError(text("step: the trainer is on ", to_string(settings.device), ", but the inputs are on ",
                           to_string(inputs.device()), " and the targets on ", to_string(targets.device())));
  }
  if (batch.rows() < 1 || batch.rows() > settings.batch) {
    throw ShapeError(text("step: takes 1 to ", settings.batch, " rows (the trainer's batch), but got ",
                          to_string(inputs.shape())));
  }
  if (settings.schedule_steps == 0)
    throw ValueError(text("step: the ", name_of(settings.schedule), " schedule needs its number of steps"));
  require_trainable_rows("step: the batch", batch.rows(), state.model().layers);

  if (state.alarm_raised()) state.read();
  impl_->chosen.executor->load_weights();
  impl_->chosen.executor->step(batch);
  ModelStorage::of(state.handle()).input_scale = scale_after(batch, state.model().input_scale);
}

void Trainer::step(const Tensor& inputs, const Tensor& targets, const Stream& stream) {
  if (stream.device() != device()) {
    throw DeviceError(text("step: the trainer is on ", to_string(device()), ", but the stream is on ",
                           to_string(stream.device())));
  }
  const StreamScope scope(stream);
  step(inputs, targets);
}

double Trainer::last_loss() {
  const Impl::Call call(*impl_, "last_loss");
  return impl_->state.read().last_loss;
}

std::int64_t Trainer::steps() {
  const Impl::Call call(*impl_, "steps");
  return impl_->state.read().position.step;
}

std::int64_t Trainer::epochs() {
  const Impl::Call call(*impl_, "epochs");
  return impl_->state.read().position.epoch;
}

Metrics Trainer::evaluate(const Dataset& data) {
  const Impl::Call call(*impl_, "evaluate");
  impl_->state.read();  // Metrics of a model whose training failed must not hide the failure.
  return hl::evaluate(impl_->state, *impl_->chosen.executor, verified_rows("evaluate", data, impl_->state));
}

Tensor Trainer::predict(const Tensor& inputs, float input_scale) {
  const Impl::Call call(*impl_, "predict");
  return outputs_for(impl_->state, *impl_->chosen.executor,
                     impl_->verified_inputs("predict", inputs, input_scale));
}

Tensor Trainer::input_gradient(const Dataset& data) {
  const Impl::Call call(*impl_, "input_gradient");
  impl_->state.read();
  const KeptPass pass(impl_->state, verified_rows("input_gradient", data, impl_->state), /*training=*/false);
  return pass.input_gradient(pass.loss_gradient());
}

Tensor Trainer::input_gradient(const Tensor& inputs, const Tensor& output_gradient) {
  const Impl::Call call(*impl_, "input_gradient");
  const KeptPass pass(impl_->state, impl_->verified_inputs("input_gradient", inputs, 1.0F),
                      /*training=*/false);
  require_float("input_gradient", output_gradient);
  if (output_gradient.shape() != pass.outputs().shape()) {
    throw ShapeError(text("input_gradient: the outputs are ", to_string(pass.outputs().shape()),
                          ", but their gradient is ", to_string(output_gradient.shape())));
  }
  return pass.input_gradient(output_gradient.to(device()).to(DType::F32).contiguous());
}

Tensor Trainer::forward(const Tensor& inputs) {
  const Impl::Call call(*impl_, "forward");
  return KeptPass(impl_->state, impl_->verified_inputs("forward", inputs, 1.0F), /*training=*/true).outputs();
}

Sequential Trainer::average() {
  const Impl::Call call(*impl_, "average");
  TrainingState& state = impl_->state;
  if (state.settings().average_rate == 0.0F)
    throw ValueError("average: the trainer was made without average_decay");
  const bool has_begun = state.read().position.step > 0;
  Sequential copy = state.handle().clone();
  if (has_begun) state.copy_average_to(ModelStorage::of(copy).values);
  Stream::current(device()).synchronize();
  return copy;
}

void Trainer::set_executor(Executor executor) {
  impl_->require_idle("set_executor");
  const Impl::Call call(*impl_, "set_executor");
  Stream::current(device()).synchronize();  // Queued steps still use the old executor's memory.
  impl_->chosen = choose_executor(executor, impl_->state);
  impl_->wanted = executor;
  impl_->pace = {};
}

Snapshot Snapshot::of(Trainer& trainer, std::string_view operation) {
  // A callback sees an epoch whose validation, or whose end of training, is still to come.
  trainer.impl_->require_idle(operation);
  const Trainer::Impl::Call call(*trainer.impl_, operation);
  TrainingState& state = trainer.impl_->state;
  return {state.handle(), state.settings(), state.read(), state.weights(), state.slots(), state.progress};
}

void Snapshot::restore(Trainer& trainer) const {
  const Trainer::Impl::Call call(*trainer.impl_, "load_checkpoint");
  TrainingState& state = trainer.impl_->state;
  state.progress = progress;
  if (progress.best) {
    state.progress.best_weights = lasting_zeros(weights.shape(), DType::F32, trainer.device());
    state.progress.best_weights.copy_from(progress.best_weights);
  }
  state.weights().copy_from(weights);
  state.slots().copy_from(slots);
  state.write(step_state);
}

Device Trainer::device() const noexcept { return impl_->state.settings().device; }
Executor Trainer::executor() const noexcept { return impl_->chosen.kind; }
Precision Trainer::precision() const noexcept { return impl_->state.settings().precision; }
const std::string& Trainer::executor_reason() const noexcept { return impl_->chosen.reason; }

}  // namespace hl
