// The public Trainer: keeps calls in order across streams, checks them, and hands them to the executor.
#include "hotloop/trainer.hpp"

#include <cmath>
#include <limits>
#include <optional>

#include "hotloop/error.hpp"
#include "hotloop/objective.hpp"
#include "kernels/ops.hpp"
#include "tensor/checks.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"
#include "train/data_checks.hpp"
#include "train/evaluate.hpp"
#include "train/fit.hpp"
#include "train/snapshot.hpp"
#include "train/update.hpp"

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

/// All that gives an optimizer's state its meaning.
std::string layout_of(const Snapshot& own) {
  const Settings& settings = own.settings;
  std::string layout = text(settings.optimizer_name(), " ", settings.slots());
  for (const ModelStorage::Slot& slot : ModelStorage::of(own.model).slots)
    layout += to_string(slot.spec.shape);
  for (const math::Treatment treatment : settings.treatments) layout += text(int{treatment.kind});
  for (const std::vector<Tensor>& kept : own.tensor_states) {
    for (const Tensor& tensor : kept) layout += to_string(tensor.shape());
    layout += ";";
  }
  return layout;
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
      if (trainer.fitting) trainer.state.recall_model();
      if (!trainer.state.model_has_moved()) return;
      stream_.synchronize();
      const Tensor before = trainer.state.weights();
      trainer.state.reclaim_model();
      if (before.raw_data() != trainer.state.weights().raw_data())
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
    if (last_call_) gpu::clean_up([&] { last_call_->synchronize(); });
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  void require_idle(std::string_view operation) const {
    if (fitting) throw ValueError(text(operation, ": cannot be called from a callback of fit"));
  }

  void require_model(std::string_view operation) const {
    if (state.model().is_objective)
      throw ValueError(text(operation, ": the trainer has an objective; this needs one of its models"));
  }

  void require_applied(std::string_view operation) const {
    if (state.has_gradients)
      throw ValueError(text(operation, ": backward has left gradients; call apply or clear_gradients first"));
  }
  void require_known_schedule(std::string_view operation) const {
    if (state.settings().schedule_steps > 0) return;
    throw ValueError(
        text(operation, ": the ", name_of(state.settings().schedule), " schedule needs its number of steps"));
  }

  /// Checks the rows of a `step` or a `backward`, and readies the executor.
  [[nodiscard]] Dataset begin_batch(const std::string& operation, const Dataset& rows) {
    const Settings& settings = state.settings();
    Dataset batch = checked_rows(operation, rows, state);
    const Tensor& inputs = rows.inputs;
    const Tensor& targets = rows.targets.defined() ? rows.targets : inputs;
    if (rows.weights.defined()) require_same_device(operation, inputs, rows.weights);
    for (const Tensor& extra : rows.extras) require_same_device(operation, inputs, extra);
    if (inputs.device() != settings.device || targets.device() != settings.device) {
      throw DeviceError(text(operation, ": the trainer is on ", to_string(settings.device),
                             ", but the inputs are on ", to_string(inputs.device()), " and the targets on ",
                             to_string(targets.device())));
    }
    if (batch.rows() < 1 || batch.rows() > settings.batch) {
      throw ShapeError(text(operation, ": takes 1 to ", settings.batch,
                            " rows (the trainer's batch), but got ", to_string(inputs.shape())));
    }
    require_trainable_rows(operation + ": the batch", batch.rows(), state.model().layers);

    if (state.alarm_raised()) state.read();
    chosen.executor->load_weights();
    return batch;
  }
  void note_scale(const Dataset& batch) const {
    float& scale = ModelStorage::of(state.handle()).input_scale();
    scale = scale_after(batch, scale);
  }

  Tensor backward(const Dataset& batch, bool input_gradient) {
    static_cast<void>(state.gradients());
    Tensor result = chosen.executor->backward(batch, input_gradient);
    state.has_gradients = true;
    return result;
  }
  void apply(float scale) {
    if (!updater_) updater_.emplace(state);
    updater_->apply_collected(ops::lone_batch(1), scale);
    state.has_gradients = false;
  }

  /// A place in Settings::groups.
  [[nodiscard]] std::size_t group_at(std::string_view operation, std::optional<std::int64_t> group) const {
    const std::int64_t count = std::ssize(state.settings().groups) - 1;
    if (group && (*group < 0 || *group >= count))
      throw ValueError(text(operation, ": there is no group ", *group, " among ", count));
    return static_cast<std::size_t>(group.value_or(-1) + 1);
  }

  [[nodiscard]] Dataset verified_inputs(std::string_view operation, const Tensor& inputs, float scale) {
    require_model(operation);
    if (state.alarm_raised()) state.read();
    Dataset rows = checked_inputs(operation, inputs, scale, state.handle());
    check_categories(operation, rows, state.handle());
    return rows;
  }

  TrainingState state;
  Executor wanted;
  ChosenExecutor chosen;
  Pace pace;
  bool fitting = false;

 private:
  std::optional<gpu::Event> last_call_;
  std::optional<Updater> updater_;
};

Trainer::Trainer(const Sequential& model, const Loss& loss, const AnyOptimizer& optimizer,
                 const TrainerOptions& options)
    : impl_(std::make_unique<Impl>(model, Settings(model, loss, optimizer, options), options.executor)) {}

Trainer::Trainer(const Objective& objective, const AnyOptimizer& optimizer, const TrainerOptions& options)
    : Trainer(objective.model_, MSE{}, optimizer, options) {}

Trainer::~Trainer() = default;
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;

FitResult Trainer::fit(const Dataset& data, const FitOptions& options) {
  impl_->require_idle("fit");
  impl_->require_applied("fit");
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
  impl_->require_known_schedule("step");
  const Dataset batch = impl_->begin_batch("step", rows);
  if (impl_->state.has_gradients) {
    impl_->backward(batch, /*input_gradient=*/false);
    impl_->apply(1.0F);
  } else {
    try {
      impl_->chosen.executor->step(batch);
    } catch (const std::exception&) {
      ignoring_errors([&] { impl_->state.clear_gradients(); });  // An executor may have used them.
      throw;
    }
  }
  impl_->note_scale(batch);
}

void Trainer::step(const Tensor& inputs, const Tensor& targets, const Stream& stream) {
  if (stream.device() != device()) {
    throw DeviceError(text("step: the trainer is on ", to_string(device()), ", but the stream is on ",
                           to_string(stream.device())));
  }
  const StreamScope scope(stream);
  step(inputs, targets);
}

Tensor Trainer::backward(const Tensor& inputs, const Tensor& targets, const BackwardOptions& options) {
  return backward(Dataset{inputs, targets}, options);
}

Tensor Trainer::backward(const Dataset& rows, const BackwardOptions& options) {
  impl_->require_idle("backward");
  const Impl::Call call(*impl_, "backward");
  const Dataset batch = impl_->begin_batch("backward", rows);
  Tensor input_gradient = impl_->backward(batch, options.input_gradient);
  impl_->note_scale(batch);
  return input_gradient;
}

std::map<std::string, Tensor> Trainer::gradients() {
  const Impl::Call call(*impl_, "gradients");
  const TrainingState& state = impl_->state;
  std::map<std::string, Tensor> named;
  for (std::size_t i = 0; i < state.model().slots.size(); ++i) {
    const ModelStorage::Slot& slot = state.model().slots[i];
    if (state.settings().treatments[i].is_trained()) named[slot.spec.name] = slot.in(state.gradients());
  }
  return named;
}

void Trainer::apply(double scale) {
  impl_->require_idle("apply");
  const Impl::Call call(*impl_, "apply");
  require_setting(std::abs(scale) <= std::numeric_limits<float>::max(), "apply", "the scale", "finite",
                  scale);
  impl_->require_known_schedule("apply");
  if (impl_->state.alarm_raised()) impl_->state.read();
  impl_->apply(static_cast<float>(scale));
}

void Trainer::clear_gradients() {
  const Impl::Call call(*impl_, "clear_gradients");
  impl_->state.clear_gradients();
}

void Trainer::set_lr(double lr, std::optional<std::int64_t> group) {
  const Impl::Call call(*impl_, "set_lr");
  checked_setting("set_lr", {"lr", math::Setting::NotNegative}, lr);
  impl_->state.set_lr(impl_->group_at("set_lr", group), lr);
}

double Trainer::lr(std::optional<std::int64_t> group) const {
  return impl_->state.settings().lr(impl_->group_at("lr", group));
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

Tensor Trainer::predict(const Dataset& data) {
  if (!data.expansion.defined()) return predict(data.inputs, data.input_scale);
  const Impl::Call call(*impl_, "predict");
  return outputs_for(impl_->state, *impl_->chosen.executor,
                     checked_cells("predict", data, impl_->state.handle()));
}

Tensor Trainer::input_gradient(const Dataset& data) {
  const Impl::Call call(*impl_, "input_gradient");
  impl_->require_model("input_gradient");
  impl_->state.read();
  KeptPass pass(impl_->state, verified_rows("input_gradient", data, impl_->state), /*training=*/false);
  return pass.input_gradient(pass.loss_gradient());
}

Tensor Trainer::input_gradient(const Tensor& inputs, const Tensor& output_gradient) {
  const Impl::Call call(*impl_, "input_gradient");
  KeptPass pass(impl_->state, impl_->verified_inputs("input_gradient", inputs, 1.0F),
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
  impl_->require_model("average");
  return average_of(impl_->state.handle());
}

Sequential Trainer::average_of(const Sequential& part) {
  const Impl::Call call(*impl_, "average");
  TrainingState& state = impl_->state;
  if (state.settings().average_rate == 0.0F)
    throw ValueError("average: the trainer was made without average_decay");
  const bool has_begun = state.read().position.step > 0;
  const Tensor all = state.weights().clone();
  const Tensor own = state.model().stretch_of(ModelStorage::of(part), all);
  if (!own.defined()) throw ValueError("average: that model is no part of what the trainer trains");
  if (has_begun) state.copy_average_to(all);
  Sequential copy = part.clone();
  ModelStorage::of(copy).values.copy_from(own);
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

void Trainer::continue_from(Trainer& former) {
  const Snapshot theirs = Snapshot::of(former, "continue_from");
  // Second, since each claims the model for its device.
  Snapshot own = Snapshot::of(*this, "continue_from", /*replaced=*/true);
  if (layout_of(own) != layout_of(theirs))
    throw ValueError(
        "continue_from: the trainers differ in their parameters, what is frozen, their kind of optimizer or "
        "average_decay");
  own.slots = theirs.slots;
  own.tensor_states = theirs.tensor_states;
  own.step_state.position = {theirs.step_state.position.step, theirs.step_state.position.epoch, 0};
  own.step_state.passes = theirs.step_state.passes;
  own.restore(*this);
}

Snapshot Snapshot::of(Trainer& trainer, std::string_view operation, bool replaced) {
  // A callback sees an epoch whose validation, or whose end of training, is still to come.
  trainer.impl_->require_idle(operation);
  const Trainer::Impl::Call call(*trainer.impl_, operation);
  TrainingState& state = trainer.impl_->state;
  const math::StepState now = state.read();
  if (!replaced) trainer.impl_->require_applied(operation);
  return {state.handle(), state.settings(),      now,           state.weights(),
          state.slots(),  state.tensor_states(), state.progress};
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
  for (std::size_t i = 0; i < tensor_states.size(); ++i) {
    for (std::size_t s = 0; s < tensor_states[i].size(); ++s)
      state.tensor_states()[i][s].copy_from(tensor_states[i][s]);
  }
  for (std::size_t i = 0; i < settings.set_lrs.size(); ++i) state.set_lr(i, settings.set_lrs[i]);
  state.clear_gradients();
  state.write(step_state);
}

Device Trainer::device() const noexcept { return impl_->state.settings().device; }
Executor Trainer::executor() const noexcept { return impl_->chosen.kind; }
Precision Trainer::precision() const noexcept { return impl_->state.settings().precision; }
const std::string& Trainer::executor_reason() const noexcept { return impl_->chosen.reason; }

}  // namespace hl
