#include "tabular/encode/cells.hpp"

#include <algorithm>
#include <cstring>
#include <numbers>
#include <utility>

#include "hotloop/error.hpp"
#include "math/random.hpp"
#include "tabular/encode/guide.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

using math::ExpandedFeature;

/// A category is stored as kShares * (1 + its code) plus the share that its row belongs to. The code of an
/// unknown one is -1.
constexpr std::int32_t kShares = 8;
/// So that fp32 holds those exactly.
constexpr std::int32_t kMostCodes = (1 << 24) / kShares - 2;

std::int32_t share_of_row(std::int64_t row) {
  return static_cast<std::int32_t>(math::derive_seed(0, row) % kShares);
}

float stored(double value) { return static_cast<float>(std::clamp(value, -1e30, 1e30)); }

/// For each of the words of `column`, the code of that category in `trained`.
std::vector<std::int32_t> codes_among(const ColumnData& column, const ColumnData& trained) {
  std::vector<std::int32_t> usual = usual_codes(trained);
  if (&column == &trained) return usual;
  std::vector<std::string_view> categories(usual.size());
  for (const std::int32_t code : usual) categories[code] = trained.words[code];
  return match_words(column.words, categories);
}

/// For each stored cell of the column, the sums of its category without its share.
std::vector<GuideSums> sums_without_shares(const ColumnData& column, Encoder::Rows rows, const Guide& guide) {
  const std::vector<std::int32_t> usual = usual_codes(column);
  std::vector<GuideSums> sums(kShares * (usual.size() + 1));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (!is_missing(column, rows[i]))
      sums[kShares * (usual[column.codes[rows[i]]] + 1) + share_of_row(rows[i])].add(guide, i);
  }
  for (std::size_t first = 0; first < sums.size(); first += kShares) {
    const std::span shares = std::span(sums).subspan(first, kShares);
    GuideSums all;
    for (const GuideSums& own : shares) all.add(own);
    for (GuideSums& own : shares) own.add(std::exchange(own, all), -1.0);
  }
  return sums;
}

}  // namespace

detail::Expansion CellFeatures::expansion(std::int64_t width, std::span<const double> gains) const {
  std::vector<ExpandedFeature> all = features;
  for (std::size_t i = 0; i < gains.size(); ++i) {
    ExpandedFeature& own = all[i];
    const auto gain = static_cast<float>(gains[i]);
    own.fill *= gain;
    if (own.kind != ExpandedFeature::Sine) own.scale = stored(own.scale * gains[i]);
    if (own.kind == ExpandedFeature::Within) continue;
    own.low *= gain;
    own.high *= gain;
  }
  all.resize(width);
  const Tensor bytes = Tensor::empty({width, sizeof(ExpandedFeature)}, DType::U8, Device::cpu());
  std::memcpy(bytes.raw_data(), all.data(), all.size() * sizeof(ExpandedFeature));
  return {bytes, table};
}

CellCoder::CellCoder(Encoder encoder, Table table)
    : encoder_(std::move(encoder)),
      table_(std::move(table)),
      columns_(EncoderData::of(encoder_).inputs_in(table_)) {
  for (const ColumnData* column : columns_) {
    if (column->is_categorical() && column->words.size() > kMostCodes) {
      throw ValueError(text("column ", quote(column->name), " has more than the limit of ", kMostCodes,
                            " categories; leave it out with --drop"));
    }
    const Feature& standard = EncoderData::of(encoder_).features_of(scales_.size())[0];
    Scale& own = scales_.emplace_back();
    if (standard.kind != Feature::Kind::Scaled) continue;
    // Numbers far from 0, such as times, need their digits for their differences. The others keep those near
    // 0.
    own.centre = std::abs(standard.shift) * standard.scale > 16 ? standard.shift : 0.0;
    own.unit = std::ldexp(1.0, std::ilogb(standard.scale));
  }
}

Dataset CellCoder::encode(const Table& table, Encoder::Rows rows) const {
  Dataset data = EncoderData::encode_targets(encoder_, table, rows);
  const std::vector<const ColumnData*> columns = EncoderData::of(encoder_).inputs_in(table);
  std::vector<std::vector<std::int32_t>> codes(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i]->is_categorical()) codes[i] = codes_among(*columns[i], *columns_[i]);
  }
  data.inputs = Tensor::empty({std::ssize(rows), std::ssize(columns)}, DType::F32, Device::cpu());
  auto* out = data.inputs.data<float>();
  for (const std::int64_t row : rows) {
    const std::int32_t share = share_of_row(row);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const ColumnData& column = *columns[i];
      *out++ = is_missing(column, row) ? NAN
               : column.is_categorical()
                   ? static_cast<float>(kShares * (codes[i][column.codes[row]] + 1) + share)
                   : stored((column.numbers[row] - scales_[i].centre) * scales_[i].unit);
    }
  }
  return data;
}

CellFeatures CellCoder::features_of(const Encoder& encoder, Encoder::Rows rows) const {
  const EncoderData& data = EncoderData::of(encoder);
  CellFeatures result;
  std::vector<float> table{0.0F};
  std::optional<Guide> guide;
  for (std::size_t input = 0; input < columns_.size(); ++input) {
    const ColumnData& column = *columns_[input];
    const auto [centre, unit] = scales_[input];
    std::vector<GuideSums> sums;
    std::size_t means = 0;
    for (const Feature& feature : data.features_of(input)) {
      ExpandedFeature& own = result.features.emplace_back();
      own.column = feature.column;
      own.fill = feature.kind == Feature::Kind::Missing ? 1.0F : static_cast<float>(feature.fill);
      if (feature.kind == Feature::Kind::Missing) continue;
      own.shift = stored((feature.shift - centre) * unit);
      own.scale = stored(feature.scale / unit);
      own.low = static_cast<float>(feature.low);
      own.high = static_cast<float>(feature.high);
      if (feature.kind == Feature::Kind::Sine) {
        // Whole periods change nothing, and would cost digits.
        own.shift =
            stored(std::remainder(feature.shift - centre, 2 * std::numbers::pi / feature.scale) * unit);
        own.scale = stored(feature.scale / unit / (2 * std::numbers::pi));
        own.kind = ExpandedFeature::Sine;
        own.high = 1.0F;
      } else if (feature.kind == Feature::Kind::Equals) {
        own.kind = ExpandedFeature::Within;
        own.low = static_cast<float>(kShares * (column.words.find(feature.category) + 1));
        own.high = own.low > 0 ? own.low + kShares : 0.0F;
      } else if (feature.kind == Feature::Kind::Mean) {
        if (!guide) guide.emplace(TableData::of(table_), data, rows);
        if (sums.empty()) sums = sums_without_shares(column, rows, *guide);
        if (table.size() + sums.size() > std::numeric_limits<std::int32_t>::max())
          throw ValueError("the columns have too many categories for their means; pass --max-categories");
        own.kind = ExpandedFeature::LookedUp;
        own.first = static_cast<std::int32_t>(table.size());
        for (const GuideSums& each : sums) table.push_back(static_cast<float>(each.shrunk_mean(means)));
        means = std::min(means + 1, guide->width - 1);
      }
    }
  }
  result.table = Tensor::from(table, {std::ssize(table)}, Device::cpu());
  return result;
}

}  // namespace hl::io
