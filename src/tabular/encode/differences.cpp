#include "tabular/encode/differences.hpp"

#include <algorithm>

#include "tabular/read/date.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

/// Fewer rows than this may well be unlike the whole.
constexpr std::int64_t kTellingRows = 20;

/// Where a number starts to be clamped, or lies further from the training range than a quarter of its width.
std::pair<double, double> trusted_range(const Feature& standard, const std::optional<Profile>& profile,
                                        bool is_date) {
  // A column of one value and gaps has only the feature for those.
  if (standard.kind == Feature::Kind::Missing)
    return profile && profile->missing > 0 ? std::pair(profile->low, profile->high)
                                           : std::pair(-HUGE_VAL, HUGE_VAL);
  const double low =
      standard.shift + (standard.low == -kClampBesideRamps ? -kClamp : standard.low) / standard.scale;
  const double high =
      standard.shift + (standard.high == kClampBesideRamps ? kClamp : standard.high) / standard.scale;
  if (!profile) return {low, high};
  const double margin = (profile->high - profile->low) / 4;
  // Dates are held at the ends of their range, which does no harm nearby.
  if (is_date) return {profile->low - margin, profile->high + margin};
  return {std::max(low, profile->low - margin), std::min(high, profile->high + margin)};
}

/// A model without profiles may have learned from the two values that one number had in its training table.
bool has_rounding_bin(std::span<const Feature> features) {
  return std::ranges::any_of(features.subspan(1), [&](const Feature& ramp) {
    return ramp.kind == Feature::Kind::Scaled && ramp.scale * std::abs(ramp.shift) > 0x1p23 &&
           ramp.scale > 1e4 * features[0].scale;
  });
}

}  // namespace

void Differences::add_categories(const ColumnData& column, std::size_t input) {
  const std::span features = encoder_->features_of(input);
  const std::vector<std::int32_t> matches = match_features(column.words, features);
  const auto means = std::ranges::find(features, Feature::Kind::Mean, &Feature::kind);
  const std::vector<std::int32_t> places =
      means != features.end() ? match_means(column.words, *means) : matches;
  for (std::int64_t row = 0; row < column.rows; ++row) {
    const std::int32_t code = column.codes[row];
    if (code == Dictionary::kAbsent) continue;
    if (matches[code] == Dictionary::kAbsent) {
      if (places[code] == Dictionary::kAbsent) inputs_[input].unknown.add(column, row);
    } else if (features[matches[code]].category != column.words[code]) {
      inputs_[input].respelled.add(column, row);
    }
  }
}

void Differences::add_numbers(const ColumnData& column, std::size_t input) {
  const Feature& standard = encoder_->features_of(input)[0];
  const auto [low, high] =
      trusted_range(standard, encoder_->profiles[input], column.format.type == ColumnType::Date);
  Input& seen = inputs_[input];
  for (std::int64_t row = 0; row < column.rows; ++row) {
    const double x = column.numbers[row];
    if (x < low || x > high) {
      seen.outside.add(column, row);
    } else if (!std::isnan(x)) {
      ++seen.inside;
      seen.sum += x - standard.shift;
      seen.low = std::min(seen.low, x);
      seen.high = std::max(seen.high, x);
    }
  }
}

void Differences::add(const TableData& part) {
  const Schema& schema = encoder_->schema;
  const std::vector<std::string> names = part.names();
  const std::vector<std::size_t> positions = match_columns(schema, names, part.naming, part.path);
  std::vector<std::string> taken_as(names.size());
  rows_ += part.rows;
  for (std::size_t i = 0, inputs = 0; i < positions.size(); ++i) {
    const Schema::Entry& entry = schema.entries[i];
    if (positions[i] == kNoColumn) continue;
    taken_as[positions[i]] = entry.name;
    if (entry.role == Schema::Role::Unused) continue;
    const ColumnData& column = part.columns[positions[i]];
    if (!column.is_categorical() && column.missing < part.rows &&
        (entry.format.unit == '%') != (column.format.unit == '%'))
      rescaled_.add(column.name);
    if (entry.role != Schema::Role::Input) continue;
    const std::size_t input = inputs++;
    if (column.format.type != entry.format.type || !column.problem.empty())
      continue;  // Encoding refuses these.
    inputs_[input].missing += column.missing;
    column.is_categorical() ? add_categories(column, input) : add_numbers(column, input);
  }
  if (matches_by_position(schema, names, part.naming) && taken_as != names) taken_as_ = taken_as;
}

std::string Differences::count(const Cases& cases) const {
  return text(" in ", cases.rows, " of ", rows_, " rows, such as ", quote(cases.example));
}

std::string Differences::on_missing(std::size_t input) const {
  const std::int64_t missing = inputs_[input].missing;
  if (missing == 0) return "";
  const std::string start = text("is missing in ", missing, " of ", rows_, " rows, ");
  if (std::ranges::count(encoder_->features_of(input), Feature::Kind::Missing, &Feature::kind) == 0) {
    const bool is_category = encoder_->columns[input].type == ColumnType::Categorical;
    return start + "and never was in training; those count as " + (is_category ? "unknown" : "the mean");
  }
  const double share = static_cast<double>(missing) / static_cast<double>(rows_);
  const std::optional<Profile>& profile = encoder_->profiles[input];
  const bool is_gross = profile ? share > profile->missing + 0.3 : missing == rows_;
  return is_gross && rows_ >= kTellingRows ? start + "far more often than in training" : "";
}

std::string Differences::on_numbers(std::size_t input) const {
  const Input& seen = inputs_[input];
  const Feature& standard = encoder_->features_of(input)[0];
  const std::optional<Profile>& profile = encoder_->profiles[input];
  const bool is_date = encoder_->columns[input].type == ColumnType::Date;
  const auto show = [&](double x) { return is_date ? format_date(x) : text(x); };
  if (seen.outside.rows > 0) {
    return text("is far outside the training range",
                profile ? text(", ", show(profile->low), " to ", show(profile->high), ",") : "",
                count(seen.outside), "; the model has learned nothing there, and clamps the farthest values");
  }
  // The dates of one day's file are all alike.
  if (is_date || standard.kind == Feature::Kind::Missing || seen.inside < kTellingRows) return "";
  const double offset = seen.sum / static_cast<double>(seen.inside);
  if (std::abs(offset) * standard.scale > 1.5) {
    return text("has the mean ", standard.shift + offset, " over ", seen.inside, " rows, against ",
                standard.shift, " in training; check its unit");
  }
  if (profile && seen.high - seen.low < profile->interquartile_range / 20) {
    return text("stays within ", seen.low, " and ", seen.high, " over ", seen.inside, " rows, against ",
                profile->low, " to ", profile->high, " in training; check its unit");
  }
  return "";
}

void Differences::append_to(std::vector<std::string>& notes) const {
  ColumnNotes remarks;
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    const auto remark = [&](const std::string& words) { remarks.add(encoder_->columns[input].name, words); };
    const Input& seen = inputs_[input];
    if (seen.unknown.rows > 0) remark("has categories that the model does not know" + count(seen.unknown));
    if (seen.respelled.rows > 0) remark("spells known categories in another way" + count(seen.respelled));
    remark(on_numbers(input));
    remark(on_missing(input));
    if (!encoder_->profiles[input] && has_rounding_bin(encoder_->features_of(input)))
      remark(
          "has a bin as narrow as rounding error, through which the model may have learned its rows' order; "
          "train it anew");
  }
  for (std::int32_t i = 0; i < rescaled_.size(); ++i) {
    remarks.add(std::string(rescaled_[i]),
                "has a % sign in only one of this file and the training file; 12% is read as 12, not 0.12");
  }
  remarks.append_to(notes);
  if (!taken_as_.empty())
    notes.push_back(
        text("Columns were matched by position, as the training file's ", quote_list(taken_as_), "."));
}

}  // namespace hl::io
