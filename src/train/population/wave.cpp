#include "train/population/wave.hpp"

#include <algorithm>

#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "train/fit.hpp"
#include "train/fused_executor.hpp"
#include "train/fused_verdict.hpp"

namespace hl::population {
namespace {

using fused::MemberStatus;

static_assert(static_cast<int>(Outcome::Finished) == MemberStatus::Finished &&
              static_cast<int>(Outcome::StoppedEarly) == MemberStatus::StoppedEarly &&
              static_cast<int>(Outcome::Diverged) == MemberStatus::Diverged);

constexpr std::int64_t kArgumentBytes = sizeof(fused::MemberArguments);
constexpr std::int64_t kStatusBytes = sizeof(MemberStatus);

FusedVerdict verdict_on(const MemberState& member) {
  return judge_fused(ModelStorage::of(member.architecture), member.settings, /*in_population=*/true);
}

fused::Layout layout_for(const Job& job, const Blueprint& blueprint, bool trains) {
  const std::optional<fused::Layout> layout = fused::choose_population_layout(
      blueprint.model, trains, job.members[0].settings.batch, blueprint.hardware);
  if (!layout) throw ValueError("the fused executor cannot serve: the model does not fit in shared memory");
  return *layout;
}

/// A member's batches, and where its buffers lie in its part of the wave's memory.
struct Footprint {
  Footprint(const Job& job, const Blueprint& blueprint, std::size_t index) {
    const MemberState& member = job.members[index];
    const RowLists& lists = job.lists[index];
    const ModelStorage& model = ModelStorage::of(member.architecture);
    training = batching_for(job.data, lists.training, model, member.settings, job.options.shuffle);
    validation = ops::lone_batch(lists.validation.defined() ? lists.validation.numel() : 0);
    if (validation.rows > 0) validation.list = lists.validation.data<std::int32_t>();
    slot_count = member.settings.slots();

    const fused::Layout& layout = blueprint.training;
    const fused::Hardware& hardware = blueprint.hardware;
    const fused::Network& network = blueprint.model.network;
    const std::int64_t rows = training.most_rows();
    const auto take = [&](std::int64_t size) {
      return std::exchange(bytes, bytes + math::round_up(size, kAlignment));
    };
    weights = take(4 * model.count);
    slots = take(4 * model.count * slot_count);
    best = take(job.options.patience > 0 ? 4 * model.count : 0);
    packed = take(layout.resident && validation.rows == 0
                      ? 0
                      : std::int64_t{network.packed_tiles()} * fused::kTileBytes);
    outputs = take(4 * validation.rows * model.widths.back());
    std::int64_t spilled =
        blueprint.validation ? blueprint.validation->spill_bytes(validation.rows, hardware) : 0;
    if (layout.resident) {
      workspace = take((1 + slot_count) * network.tiles_below(network.layers) * 2 * fused::kTileBytes);
    } else {
      workspace = take(layout.workspace_bytes(rows, hardware));
      losses = take(layout.losses_bytes(rows, hardware));
      spilled = std::max<std::int64_t>(spilled, layout.spill_bytes(rows, hardware));
    }
    spill = take(spilled);
    stage = take(network.stage.bytes(std::max(rows, std::int64_t{validation.rows})));
    sums = take(4 * network.stage.sums);
    gradients = take(blueprint.model.clips ? 4 * model.count : 0);
    lengths = take(blueprint.model.clips ? std::int64_t{4} * network.lengths() : 0);
  }

  static constexpr std::int64_t kAlignment = 512;

  math::Batching training{};
  math::Batching validation{};
  std::int64_t slot_count = 0;
  std::int64_t bytes = 0;
  std::int64_t weights = 0, slots = 0, best = 0, packed = 0, outputs = 0, workspace = 0, losses = 0,
               spill = 0, stage = 0, sums = 0, gradients = 0, lengths = 0;
};

}  // namespace

std::string obstacle_to_training_together(const MemberState& member) { return verdict_on(member).obstacle; }

Blueprint::Blueprint(const Job& job)
    : hardware(fused::Hardware::of(job.data.inputs.device())),
      model(verdict_on(job.members[0]).model),
      training(layout_for(job, *this, /*trains=*/true)) {
  if (std::ranges::any_of(job.lists, [](const RowLists& lists) { return lists.validation.defined(); }))
    validation = layout_for(job, *this, /*trains=*/false);
}

std::int64_t Wave::bytes_for(const Job& job, const Blueprint& blueprint, std::size_t member) {
  return Footprint(job, blueprint, member).bytes + kArgumentBytes + kStatusBytes;
}

Wave::Wave(const Job& job, const Blueprint& blueprint, std::size_t begin, std::size_t end)
    : job_(job), blueprint_(blueprint), begin_(begin) {
  const Device device = job.data.inputs.device();
  const auto count = static_cast<std::int64_t>(end - begin);
  std::vector<std::int64_t> offsets{0};
  for (std::size_t member = begin; member < end; ++member)
    offsets.push_back(offsets.back() + Footprint(job, blueprint, member).bytes);
  memory_ = Tensor::zeros({offsets.back()}, DType::U8, device);
  arguments_ = Tensor::empty({count * kArgumentBytes}, DType::U8, device);
  statuses_ = Tensor::empty({count * kStatusBytes}, DType::U8, device);
  mirror_ = Tensor::pinned(statuses_.shape(), DType::U8);
  mirror_.fill(0);
  for (std::size_t member = begin; member < end; ++member)
    running_.push_back(
        {member, set_up(member, static_cast<char*>(memory_.raw_data()) + offsets[member - begin])});
  statuses_.copy_from(mirror_);
  list_active();
}

fused::MemberArguments Wave::set_up(std::size_t index, char* memory) {
  const MemberState& member = job_.members[index];
  const Settings& settings = member.settings;
  const ModelStorage& model = ModelStorage::of(member.architecture);
  const Footprint at(job_, blueprint_, index);
  const auto floats = [&](std::int64_t offset) { return reinterpret_cast<float*>(memory + offset); };

  fused::MemberArguments arguments{};
  arguments.status = static_cast<MemberStatus*>(statuses_.raw_data()) + (index - begin_);
  arguments.best_weights = floats(at.best);
  math::StepState& state = static_cast<MemberStatus*>(mirror_.raw_data())[index - begin_].state;
  state.timetable = settings.timetable();
  if (settings.schedule_steps == 0)
    state.timetable.steps = job_.options.epochs * at.training.batches_per_epoch;
  for (std::size_t i = 0; i < settings.groups.size(); ++i) state.groups[i] = settings.group(i);
  state.alarm = &arguments.status->alarm;

  fused::Arguments common = arguments_on(job_.data_for(member), verdict_on(member).model);
  common.state = &arguments.status->state;
  common.weights = floats(at.weights);
  common.slots = floats(at.slots);
  common.parameter_count = model.count;
  common.packed = memory + at.packed;
  common.workspace = memory + at.workspace;
  common.losses = floats(at.losses);
  common.spill = memory + at.spill;
  common.stage = memory + at.stage;
  common.sums = reinterpret_cast<math::u64*>(memory + at.sums);
  common.outputs = floats(at.outputs);
  common.gradients = floats(at.gradients);
  common.lengths = floats(at.lengths);
  common.clip_norm = settings.clip_norm;
  const auto arguments_for = [&](const math::Batching& batching, const fused::Layout& layout) {
    fused::Arguments own = common;
    own.batching = batching;
    if (!layout.resident) layout.count_parts(own, blueprint_.hardware);
    return own;
  };
  arguments.training = arguments_for(at.training, blueprint_.training);
  arguments.validation = arguments_for(at.validation, blueprint_.validation.value_or(blueprint_.training));

  const auto flat = [&](float* first) {
    return Tensor::wrap(first, {model.count}, DType::F32, settings.device);
  };
  model.draw_into(flat(common.weights), settings.seed);
  if (settings.average_rate > 0.0F) {
    // Parameters that are not trained are their own average.
    arguments.validation.weights = common.slots + (at.slot_count - 1) * model.count;
    flat(arguments.validation.weights).copy_from(flat(common.weights));
  }
  return arguments;
}

void Wave::list_active() {
  active_ = {};
  active_.population.members = static_cast<fused::MemberArguments*>(arguments_.raw_data());
  active_.population.epochs = job_.options.epochs;
  active_.population.patience = job_.options.patience;
  active_.members = std::ssize(running_);
  if (running_.empty()) return;
  std::vector<fused::MemberArguments> members;
  for (const Running& own : running_) {
    const fused::MemberArguments& arguments = members.emplace_back(own.arguments);
    active_.most_rows = std::max(active_.most_rows, arguments.training.batching.most_rows());
    active_.most_validation_rows = std::max(active_.most_validation_rows, arguments.validation.batching.rows);
    most_batches_ = std::max<std::int64_t>(most_batches_, arguments.training.batching.batches_per_epoch);
  }
  const std::int64_t bytes = active_.members * kArgumentBytes;
  arguments_.slice(0, 0, bytes).copy_from(Tensor::wrap(members.data(), {bytes}, DType::U8, Device::cpu()));
}

std::vector<std::int64_t> Wave::look() {
  mirror_.copy_from(statuses_);
  std::vector<std::int64_t> ended;
  for (Running& own : running_) {
    const MemberStatus& status = static_cast<const MemberStatus*>(mirror_.raw_data())[own.member - begin_];
    const fused::Arguments& validation = own.arguments.validation;
    MemberResult& result = own.result;
    for (auto epoch = std::ssize(result.epochs); epoch < status.epochs; ++epoch) {
      const std::int64_t kept = epoch % math::StepState::kEpochsKept;
      result.epochs.push_back({epoch + 1, status.state.epoch_losses[kept]});
      if (validation.batching.rows == 0) continue;
      result.epochs.back().validation = {validation.batching.rows, status.validation_losses[kept],
                                         status.accuracies[kept]};
    }
    if (status.outcome == MemberStatus::Unfinished) continue;

    result.outcome = static_cast<Outcome>(status.outcome);
    result.steps = status.state.position.step;
    if (status.best_epoch > 0) result.best = result.epochs[status.best_epoch - 1];
    MemberState& member = job_.members[own.member];
    member.weights = Tensor::wrap(result.best ? own.arguments.best_weights : validation.weights,
                                  {validation.parameter_count}, DType::F32, member.settings.device)
                         .to(Device::cpu());
    if (job_.options.keep_outputs && validation.batching.rows > 0 && result.outcome == Outcome::Finished) {
      result.outputs =
          Tensor::wrap(validation.outputs, {validation.batching.rows, member.architecture.output_width()},
                       DType::F32, member.settings.device)
              .to(Device::cpu());
    }
    member.result = std::move(result);
    ended.push_back(static_cast<std::int64_t>(own.member));
  }
  if (std::erase_if(running_,
                    [&](const Running& own) { return job_.members[own.member].weights.defined(); }) > 0)
    list_active();
  return ended;
}

}  // namespace hl::population
