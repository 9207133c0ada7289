// The public Trainer: keeps calls in order across streams, checks them, and hands them to the engine.
#include "hotloop/trainer.hpp"

#include <limits>
#include <optional>

#include "hotloop/error.hpp"
#include "hotloop/tensor_math.hpp"
#include "kernels/ops.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"
#include "train/data_checks.hpp"
#include "train/fit.hpp"

namespace hl {
namespace {

double accuracy(const Tensor& outputs, const Tensor& labels) {
  const std::vector<std::int32_t> guessed = argmax(outputs, 1).to_vector<std::int32_t>();
  const std::vector<std::int32_t> truth = labels.to_vector<std::int32_t>();
  double right = 0;
  for (std::size_t row = 0; row < truth.size(); ++row) right += guessed[row] == truth[row] ? 1 : 0;
  return right / static_cast<double>(truth.size());
}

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
      trainer.chosen = choose_engine(trainer.wanted, trainer.state);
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
      : state(model, settings), wanted(executor), chosen(choose_engine(executor, state)) {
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

  [[nodiscard]] Tensor outputs_for(const Dataset& rows) const {
    Tensor outputs =
        Tensor::empty({rows.rows(), state.model().widths.back()}, DType::F32, state.settings().device);
    if (rows.rows() == 0) return outputs;
    chosen.engine->load_weights();
    chosen.engine->predict(rows, outputs);
    return outputs;
  }

  TrainingState state;
  Executor wanted;
  ChosenEngine chosen;
  Pace pace;
  bool fitting = false;

 private:
  std::optional<gpu::Event> last_call_;
};

Trainer::Trainer(const Sequential& model, const Loss& loss, const Optimizer& optimizer,
                 const TrainerOptions& options)
    : impl_(std::make_unique<Impl>(model, Settings(loss, optimizer, options), options.executor)) {}

Trainer::~Trainer() = default;
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;

FitResult Trainer::fit(const Dataset& data, const FitOptions& options) {
  impl_->require_idle("fit");
  const Impl::Call call(*impl_, "fit");
  impl_->fitting = true;
  const std::unique_ptr<bool, void (*)(bool*)> finish(&impl_->fitting,
                                                      [](bool* fitting) { *fitting = false; });
  return hl::fit(impl_->state, *impl_->chosen.engine, impl_->pace, data, options);
}

void Trainer::step(const Tensor& inputs, const Tensor& targets) {
  impl_->require_idle("step");
  const Impl::Call call(*impl_, "step");
  TrainingState& state = impl_->state;
  const Settings& settings = state.settings();
  const Dataset batch = checked_rows("step", {inputs, targets}, state);
  if (inputs.device() != settings.device || targets.device() != settings.device) {
    throw DeviceError(text("step: the trainer is on ", to_string(settings.device), ", but the inputs are on ",
                           to_string(inputs.device()), " and the targets on ", to_string(targets.device())));
  }
  if (batch.rows() < 1 || batch.rows() > settings.batch) {
    throw ShapeError(text("step: takes 1 to ", settings.batch, " rows (the trainer's batch), but got ",
                          to_string(inputs.shape())));
  }
  if (settings.schedule_steps == 0) throw ValueError("step: the Cosine schedule needs its number of steps");

  if (state.alarm_raised()) state.read();
  impl_->chosen.engine->load_weights();
  impl_->chosen.engine->step(batch);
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

Metrics Trainer::evaluate(const Dataset& data) {
  constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
  const Impl::Call call(*impl_, "evaluate");
  const AnyLoss& loss = impl_->state.settings().loss;
  impl_->state.read();  // Metrics of a model whose training failed must not hide the failure.
  const Dataset rows = uploaded_rows("evaluate", data, impl_->state);
  if (rows.rows() == 0) return {0, kUnknown, kUnknown};

  const Tensor outputs = impl_->outputs_for(rows);
  const Tensor targets = rows.targets.to(takes_labels(loss) ? DType::I32 : DType::F32).contiguous();
  const Tensor row_losses = Tensor::empty({rows.rows()}, DType::F32, device());
  ops::loss(loss, outputs, targets, row_losses, {});
  return {rows.rows(), mean(row_losses).item(), takes_labels(loss) ? accuracy(outputs, targets) : kUnknown};
}

Tensor Trainer::predict(const Tensor& inputs, float input_scale) {
  const Impl::Call call(*impl_, "predict");
  if (impl_->state.alarm_raised()) impl_->state.read();
  Dataset rows = checked_inputs("predict", inputs, input_scale, impl_->state);
  rows.inputs = rows.inputs.to(device());
  return impl_->outputs_for(rows);
}

void Trainer::set_executor(Executor executor) {
  impl_->require_idle("set_executor");
  const Impl::Call call(*impl_, "set_executor");
  Stream::current(device()).synchronize();  // Queued steps still use the old engine's memory.
  impl_->chosen = choose_engine(executor, impl_->state);
  impl_->wanted = executor;
  impl_->pace = {};
}

Device Trainer::device() const noexcept { return impl_->state.settings().device; }
Executor Trainer::executor() const noexcept { return impl_->chosen.executor; }
Precision Trainer::precision() const noexcept { return impl_->state.settings().precision; }
const std::string& Trainer::executor_reason() const noexcept { return impl_->chosen.reason; }

}  // namespace hl
