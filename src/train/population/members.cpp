#include "train/population/members.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "hotloop/error.hpp"
#include "hotloop/layers.hpp"
#include "tensor/text.hpp"

namespace hl::population {
namespace {

/// Says whether there was a Dropout to change.
bool set_dropout(std::vector<AnyLayer>& layers, double rate) {
  bool found = false;
  for (AnyLayer& layer : layers) {
    if (dynamic_cast<const Dropout*>(&*layer) != nullptr) {
      layer = Dropout(rate);
      found = true;
    } else if (const auto* residual = dynamic_cast<const Residual*>(&*layer)) {
      std::vector<AnyLayer> inner = residual->layers();
      found |= set_dropout(inner, rate);
      layer = Residual(std::move(inner));
    }
  }
  return found;
}

Sequential architecture_of(const Member& member, std::vector<AnyLayer> layers) {
  if (member.dropout && !set_dropout(layers, *member.dropout) && *member.dropout != 0.0)
    throw ValueError(text("dropout is ", *member.dropout, ", but the architecture has no Dropout layer"));
  return Sequential(std::move(layers));
}

Optimizer optimizer_of(const Member& member, Optimizer optimizer) {
  std::visit(
      [&](auto& own) {
        own.lr = member.lr.value_or(own.lr);
        own.weight_decay = member.weight_decay.value_or(own.weight_decay);
      },
      optimizer);
  return optimizer;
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

MemberState::MemberState(const Sequential& shared, const Loss& loss, const Optimizer& optimizer,
                         const Member& member, const TrainerOptions& options)
    : architecture(architecture_of(member, shared.layers())),
      settings(architecture, loss, optimizer_of(member, optimizer), options),
      rows(member.rows),
      validation_rows(member.validation_rows) {}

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
