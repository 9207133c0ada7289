#include "tabular/search/folds.hpp"

#include <algorithm>

#include "hotloop/error.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/model/split.hpp"
#include "tabular/search/parts.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// Adds where `rows` stand among `all`, plus `offset`. Both are in ascending order.
void add_places(Encoder::Rows rows, Encoder::Rows all, std::int64_t offset,
                std::vector<std::int32_t>& places) {
  auto next = all.begin();
  for (const std::int64_t row : rows) {
    next = std::find(next, all.end(), row);
    places.push_back(static_cast<std::int32_t>(offset + (next - all.begin())));
  }
}

Tensor tensor_of(const std::vector<std::int32_t>& rows) {
  return Tensor::from(rows, {std::ssize(rows)}, Device::cpu());
}

Tensor stacked(const Tensor& top, const Tensor& bottom) {
  Shape shape = top.shape();
  shape[0] += bottom.size(0);
  const Tensor both = Tensor::empty(shape, top.dtype(), Device::cpu());
  both.slice(0, 0, top.size(0)).copy_from(top);
  both.slice(0, top.size(0), shape[0]).copy_from(bottom);
  return both;
}

EncoderOptions with_unit_ramps(const TableSettings& settings) {
  EncoderOptions options = encoder_options_for(settings);
  if (options.ramp_scale) options.ramp_scale = 1.0;
  return options;
}

void require_weight_in_each(const Folds& folds, const Table& table, const Encoder& encoder) {
  if (encoder.weight().empty()) return;
  require_some_weight(encoder.encode_weights(table, folds.rows), encoder, "training row");
  for (std::int64_t fold = 0; fold < folds.count(); ++fold) {
    const auto row_that_it = [&](const char* does) {
      return text("row that fold ", fold + 1, does, "; leave out such rows, or pass fewer --folds");
    };
    require_some_weight(encoder.encode_weights(table, folds.training(fold)), encoder,
                        row_that_it(" trains on"));
    require_some_weight(
        encoder.encode_weights(folds.validation_table.value_or(table), folds.each[fold].validation), encoder,
        row_that_it(" holds out"));
  }
}

}  // namespace

std::int64_t Folds::training_rows() const {
  std::int64_t most = 0;
  for (std::int64_t fold = 0; fold < networks(); ++fold) most = std::max(most, std::ssize(training(fold)));
  return most;
}

Folds make_folds(const Table& table, const TableSettings& settings, const Encoder& encoder,
                 std::int64_t count) {
  Folds folds{encoder.target_rows(table).usable, {}, {}};
  if (!settings.validation_table) {
    folds.each = deal_folds(table, settings, count);
    require_weight_in_each(folds, table, encoder);
    return folds;
  }
  const Table other = folds.validation_table.emplace(settings.validation_table(encoder));
  const std::vector<std::int64_t> usable = encoder.target_rows(other).usable;
  if (count < 2) throw ValueError(text("--folds must be at least 2, but is ", count));
  if (count > std::ssize(usable)) {
    throw ValueError(text("--folds is ", count, ", but only ", usable.size(),
                          " rows of the validation file have a target that training knows"));
  }
  // By their targets, so that each part has the same share of every class or range of amounts.
  const Tensor targets = EncoderData::encode_targets(encoder, other, usable).targets;
  const std::vector<float> values = targets.to_vector();
  std::vector<std::pair<float, std::int64_t>> order;
  order.reserve(usable.size());
  for (const std::int64_t row : usable)
    order.emplace_back(values[order.size() * (values.size() / usable.size())], row);
  std::ranges::sort(order);
  folds.each.resize(count);
  for (std::size_t i = 0; i < order.size(); ++i) folds.each[i % count].validation.push_back(order[i].second);
  for (TableSplit& fold : folds.each) std::ranges::sort(fold.validation);
  require_weight_in_each(folds, table, encoder);
  return folds;
}

void require_rows_of_each_class(const Table& table, const Encoder& encoder, const Folds& folds) {
  std::vector<std::int64_t> counts(encoder.outputs());
  const Tensor labels = EncoderData::encode_targets(encoder, table, folds.rows).targets;
  for (const std::int32_t label : labels.to_vector<std::int32_t>()) ++counts[label];
  const auto rarest = std::ranges::min_element(counts);
  if (*rarest >= folds.networks()) return;
  throw ValueError(text("--folds is ", folds.count(), ", but the class '",
                        encoder.target().classes[rarest - counts.begin()], "' has only ", *rarest,
                        *rarest == 1 ? " row" : " rows", ", and each fold needs one; ",
                        *rarest > 1 ? text("pass --folds ", *rarest, ", or ") : "", "leave that class out",
                        table.column(encoder.target().name).type() == ColumnType::Numeric
                            ? ", or pass --task regress if the labels are amounts"
                            : ""));
}

FoldEncoders::FoldEncoders(const Table& table, const Folds& folds, const CellCoder& cells,
                           const EncoderOptions& options, Device device)
    : all(folds.count() + 1, Encoder::fit(table, folds.rows, options)), features(all.size()) {
  for_each_part(std::ssize(all), [&](std::int64_t fold) {
    if (fold >= folds.networks() && fold != folds.whole()) return;
    const Encoder::Rows rows = folds.training(fold);
    if (rows.size() < folds.rows.size()) all[fold] = EncoderData::fit_like(all.back(), table, rows, options);
    features[fold] = cells.features_of(all[fold], rows);
  });
  for (CellFeatures& own : features) {
    if (own.table.defined()) own.table = own.table.to(device);
    width = std::max(width, std::ssize(own.features));
  }
  // Whole tiles cost a GPU nothing more, are read faster, and let similar tables share their kernels.
  if (width > 64) width = math::round_up<std::int64_t>(width, 16);
}

Encoding encoding_of(const TableSettings& settings) {
  return {chosen(settings.numeric_bins), chosen(settings.max_categories),
          settings.binning.value_or("quantile"), settings.ramp_scale.has_value(),
          chosen(settings.category_means)};
}

FoldData::FoldData(Table table, const Folds& folds, const Encoder& encoder, Device device)
    : training(folds.count() + 1),
      held_out(training.size()),
      table_(std::move(table)),
      folds_(&folds),
      cells_(encoder, table_) {
  data = cells_.encode(table_, folds.rows);
  std::vector<std::int64_t> others;
  if (const std::optional<Table>& other = folds.validation_table) {
    others = encoder.target_rows(*other).usable;
    Dataset more = cells_.encode(*other, others);
    if (!more.weights.defined())
      more.weights = Tensor::from(std::vector(others.size(), 1.0F), {more.rows()}, Device::cpu());
    data = {stacked(data.inputs, more.inputs), stacked(data.targets, more.targets), 1.0F,
            data.weights.defined() ? stacked(data.weights, more.weights) : Tensor()};
  }
  data = data.to(device);

  std::vector<std::int32_t> places;
  for (std::int64_t fold = 0; fold < folds.count(); ++fold) {
    if (others.empty()) {
      places.clear();
      add_places(folds.each[fold].validation, folds.rows, 0, places);
    } else {
      add_places(folds.each[fold].validation, others, std::ssize(folds.rows), places);
    }
    held_out[fold % folds.networks()] = tensor_of(places);
  }
  for (std::int64_t fold = 0; fold <= folds.count(); ++fold) {
    if (fold >= folds.networks() && fold != folds.whole()) continue;
    places.clear();
    add_places(folds.training(fold), folds.rows, 0, places);
    training[fold] = tensor_of(places);
  }
}

const FoldEncoders& FoldData::encoders(const TableSettings& settings) {
  return encoders_
      .try_emplace(encoding_of(settings), table_, *folds_, cells_, with_unit_ramps(settings),
                   data.inputs.device())
      .first->second;
}

}  // namespace hl::io
