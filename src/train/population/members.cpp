#include "train/population/members.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "hotloop/error.hpp"
#include "layers/container.hpp"
#include "tensor/text.hpp"

namespace hl::population {
namespace {

Sequential architecture_of(const Member& member, const Layers& layers) {
  const std::optional<Layers> changed = member.dropout ? with_dropout(layers, *member.dropout) : std::nullopt;
  if (!changed && member.dropout.value_or(0.0) != 0.0)
    throw ValueError(
        text("dropout is ", member.dropout.value_or(0.0), ", but the architecture has no Dropout layer"));
  return Sequential(changed.value_or(layers));
}

detail::OptimizerParts optimizer_of(const Member& member, const AnyOptimizer& optimizer) {
  detail::OptimizerParts parts = detail::OptimizerParts::in(optimizer);
  if (member.lr) parts.settings["lr"] = *member.lr;
  if (member.weight_decay) parts.settings["weight_decay"] = *member.weight_decay;
  return parts;
}

/// `weights` is empty, or has those of all the rows.
Tensor checked_list(const std::string& subject, const Tensor& list, std::int64_t data_rows,
                    const std::vector<float>& weights, Device device) {
  if (list.dtype() != DType::I32)
    throw TypeError(text(subject, " must be int32, but are ", to_string(list.dtype())));
  if (list.rank() != 1 || list.numel() == 0)
    throw ShapeError(text(subject, " must be a list of at least one row, but are ", to_string(list.shape())));
  const std::vector<std::int32_t> rows = list.to_vector<std::int32_t>();
  const auto bad = std::ranges::find_if(rows, [&](std::int32_t row) { return row < 0 || row >= data_rows; });
  if (bad != rows.end())
    throw DataError(text(subject, " name row ", *bad, ", but the data set has ", data_rows, " rows"));
  if (!weights.empty() && std::ranges::all_of(rows, [&](std::int32_t row) { return weights[row] == 0.0F; }))
    throw DataError(text(subject, " all have weight 0"));
  return list.to(device).contiguous();
}

}  // namespace

MemberState::MemberState(const Sequential& shared, const Loss& loss, const AnyOptimizer& optimizer,
                         const Member& member, const TrainerOptions& options)
    : architecture(architecture_of(member, shared.layers())),
      settings(architecture, loss, optimizer_of(member, optimizer), options),
      rows(member.rows),
      validation_rows(member.validation_rows),
      expansion(member.expansion.to(settings.device)) {}

std::vector<RowLists> checked_lists(const std::vector<MemberState>& members, const Dataset& data,
                                    std::int64_t patience) {
  const std::int64_t data_rows = data.rows();
  const std::vector<float> weights = data.weights.defined() ? data.weights.to_vector() : std::vector<float>();
  std::map<std::tuple<const void*, DType, Shape, Shape>, Tensor> copies;
  std::vector<RowLists> lists;
  for (const MemberState& member : members) {
    const std::string subject = text("fit: member ", lists.size());
    const auto checked = [&](const Tensor& list, const char* name) {
      if (!list.defined()) return list;
      Tensor& copy = copies[{list.raw_data(), list.dtype(), list.shape(), list.strides()}];
      if (!copy.defined())
        copy = checked_list(subject + name, list, data_rows, weights, member.settings.device);
      return copy;
    };
    if (patience > 0 && !member.validation_rows.defined())
      throw ValueError(text(subject, " has no validation_rows, which patience needs"));
    lists.push_back({checked(member.rows, "'s rows"), checked(member.validation_rows, "'s validation_rows")});
    require_trainable_rows(subject, member.rows.defined() ? member.rows.numel() : data_rows,
                           member.architecture.layers());
  }
  return lists;
}

}  // namespace hl::population
