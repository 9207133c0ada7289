// Applies a fitted encoder.
#include <algorithm>
#include <array>
#include <charconv>

#include "formats/file.hpp"
#include "tabular/encode/differences.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/read/date.hpp"
#include "tabular/read/source.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace io {

void check_rows(const TableData& table, Encoder::Rows rows) {
  for (const std::int64_t row : rows) {
    if (row < 0 || row >= table.rows) throw ShapeError(text("no row ", row, " in a table of ", table.rows));
  }
}

void require_sound(const ColumnData& column) {
  if (!column.problem.empty()) throw DataError(column.problem);
}

void softmax_in_place(std::span<double> logits) {
  const double largest = std::ranges::max(logits);
  double sum = 0.0;
  for (double& own : logits) {
    own = std::exp(own - largest);
    sum += own;
  }
  for (double& own : logits) own /= sum;
}

std::vector<std::int32_t> match_features(const Dictionary& words, std::span<const Feature> features) {
  std::vector<std::string_view> categories;
  categories.reserve(features.size());
  for (const Feature& feature : features) categories.emplace_back(feature.category);  // No word is empty.
  return match_words(words, categories);
}

std::vector<std::int32_t> match_means(const Dictionary& words, const Feature& feature) {
  return match_words(words,
                     std::vector<std::string_view>(feature.categories.begin(), feature.categories.end()));
}

std::span<const Feature> EncoderData::features_of(std::size_t input) const {
  return std::ranges::equal_range(features, static_cast<int>(input), {}, &Feature::column);
}

void EncoderData::read_in_parts(const Encoder& encoder, const std::filesystem::path& path,
                                const ReadOptions& options,
                                const std::function<void(const Table&)>& each_part,
                                std::vector<std::string>& notes) {
  Differences differences(*encoder.data_);
  try {
    notes = read_any(path, options, &encoder.data_->schema, {}, [&](TableData part) {
              differences.add(part);
              each_part(std::move(part).handle());
            }).notes;
  } catch (...) {
    differences.append_to(notes);
    throw;
  }
  differences.append_to(notes);
}

namespace {

using Kind = Feature::Kind;
using Role = Schema::Role;

constexpr std::int32_t kUnknown = Dictionary::kAbsent;

/// The table's columns for the entries that have this role, in the schema's order.
std::vector<const ColumnData*> find_columns(const Schema& schema, const TableData& table, Role role) {
  const std::vector<std::size_t> positions = match_columns(schema, table.names(), table.naming, table.path);
  std::vector<const ColumnData*> columns;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Schema::Entry& entry = schema.entries[i];
    if (entry.role != role || (role == Role::Weight && positions[i] == kNoColumn)) continue;
    if (positions[i] == kNoColumn)
      throw file_error(table.path, "lacks the target column " + quote(entry.name));
    const ColumnData& column = table.columns[positions[i]];
    require_sound(column);
    if (column.format.type != entry.format.type) {
      throw file_error(table.path,
                       text("column ", quote(column.name), " was read as ", to_string(column.format.type),
                            ", but the model takes it as ", to_string(entry.format.type),
                            "; pass --categorical or --numeric as in training, or in C++ use Encoder::read"));
    }
    columns.push_back(&column);
  }
  return columns;
}

/// In the order of the outputs.
std::vector<const ColumnData*> find_targets(const Encoder& encoder, const TableData& table) {
  const Schema& schema = EncoderData::of(encoder).schema;
  const std::vector<const ColumnData*> found = find_columns(schema, table, Role::Target);
  const std::vector<TargetColumn> targets = encoder.targets();
  std::vector<const ColumnData*> columns(found.size());
  auto next = found.begin();
  for (const Schema::Entry& entry : schema.entries) {
    if (entry.role == Role::Target)
      columns[std::ranges::find(targets, entry.name, &TargetColumn::name) - targets.begin()] = *next++;
  }
  return columns;
}

/// Writes one column's features into rows that start out as zeros.
class ColumnWriter {
 public:
  ColumnWriter(const ColumnData& column, std::span<const Feature> features)
      : column_(&column), features_(features) {
    if (!column.is_categorical()) return;
    const auto missing = std::ranges::find(features, Kind::Missing, &Feature::kind);
    slots_ = match_features(column.words, features);
    slots_.insert(slots_.begin(), missing != features.end()
                                      ? static_cast<std::int32_t>(missing - features.begin())
                                      : kUnknown);
    for (std::size_t i = 0; i < features.size(); ++i) {
      if (features[i].kind == Kind::Mean) means_.emplace_back(i, match_means(column.words, features[i]));
    }
  }

  [[nodiscard]] std::size_t width() const { return features_.size(); }

  void write(Encoder::Rows rows, float* out, std::size_t stride) const {
    for (std::size_t r = 0; r < rows.size(); ++r) {
      float* const cells = out + r * stride;
      if (column_->is_categorical()) {
        if (const std::int32_t slot = slots_[column_->codes[rows[r]] + 1]; slot != kUnknown)
          cells[slot] = 1.0F;
        for (const auto& [slot, places] : means_) {
          if (const std::int32_t code = column_->codes[rows[r]]; code != kUnknown && places[code] != kUnknown)
            cells[slot] = static_cast<float>(features_[slot].means[places[code]]);
        }
        continue;
      }
      const double x = column_->numbers[rows[r]];
      for (std::size_t i = 0; i < features_.size(); ++i)
        cells[i] = static_cast<float>(apply(features_[i], x));
    }
  }

 private:
  static double apply(const Feature& feature, double x) {
    if (feature.kind == Kind::Missing) return std::isnan(x) ? 1.0 : 0.0;
    if (std::isnan(x)) return feature.fill;
    const double scaled = (x - feature.shift) * feature.scale;
    return feature.kind == Kind::Sine ? std::sin(scaled)
                                      : std::min(std::max(scaled, feature.low), feature.high);
  }

  const ColumnData* column_;
  std::span<const Feature> features_;
  /// The feature that is 1 for a missing cell, then for each of the column's categories.
  std::vector<std::int32_t> slots_;
  /// Each feature of means, with the place of each of the column's categories in it.
  std::vector<std::pair<std::size_t, std::vector<std::int32_t>>> means_;
};

/// Turns target cells into class indices.
class Labels {
 public:
  Labels(const EncoderData& encoder, const ColumnData& column) : column_(&column), keys_(encoder.class_keys) {
    const std::vector<std::string>& classes = encoder.target.classes;
    if (column.is_categorical())
      by_code_ = match_words(column.words, std::vector<std::string_view>(classes.begin(), classes.end()));
  }

  /// For a row whose cell is not missing.
  std::int32_t operator()(std::int64_t row) const {
    if (column_->is_categorical()) return by_code_[column_->codes[row]];
    const double key = label_key(column_->numbers[row]);
    const auto place = std::ranges::lower_bound(keys_, key);
    return place != keys_.end() && *place == key ? static_cast<std::int32_t>(place - keys_.begin())
                                                 : kUnknown;
  }

 private:
  const ColumnData* column_;
  std::span<const double> keys_;
  std::vector<std::int32_t> by_code_;
};

void require_outputs(const Tensor& outputs, std::int64_t width) {
  if (outputs.rank() == 2 && outputs.size(1) == width) return;
  throw ShapeError(text("decode: the outputs must be [rows, ", width, "], not ", to_string(outputs.shape())));
}

}  // namespace

std::string format_amount(double value, const TargetColumn& target) {
  // An fp32 output has 7 digits at the scale of the deviation, and a mean far from zero adds more in front.
  const double extra = std::ceil(std::log10(1 + std::abs(target.mean) / target.deviation));
  std::array<char, 32> digits{};
  const int precision = 7 + static_cast<int>(std::min(extra, 10.0));
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value,
                                       std::chars_format::general, precision)
                             .ptr};
}

std::vector<const ColumnData*> EncoderData::inputs_in(const Table& table) const {
  return find_columns(schema, TableData::of(table), Role::Input);
}

std::vector<const ColumnData*> EncoderData::targets_in(const Table& table) const {
  return find_columns(schema, TableData::of(table), Role::Target);
}

const ColumnData& EncoderData::input_in(const Table& table, std::size_t input) const {
  return *inputs_in(table)[input];
}

Tensor EncoderData::encode_inputs(const Table& table, Encoder::Rows rows, std::size_t input,
                                  Encoder::Rows donors) const {
  check_rows(TableData::of(table), rows);
  std::vector<ColumnWriter> writers;
  for (const ColumnData* column : find_columns(schema, TableData::of(table), Role::Input))
    writers.emplace_back(*column, features_of(writers.size()));

  // A block of rows stays in the cache while one column after another is written into it.
  constexpr std::size_t kBlock = 64;
  const std::size_t width = features.size();
  Tensor inputs = Tensor::empty({std::ssize(rows), std::ssize(features)}, DType::F32, Device::cpu());
  for (std::size_t first = 0; first < rows.size(); first += kBlock) {
    const std::size_t count = std::min(kBlock, rows.size() - first);
    float* out = inputs.data<float>() + first * width;
    std::fill_n(out, count * width, 0.0F);
    for (std::size_t i = 0; i < writers.size(); ++i) {
      writers[i].write((i == input ? donors : rows).subspan(first, count), out, width);
      out += writers[i].width();
    }
  }
  return inputs;
}

}  // namespace io

std::string to_string(Task task) {
  if (task == Task::Auto) return "auto";
  return task == Task::Classify ? "classify" : "regress";
}

Task parse_task(std::string_view name) {
  for (const Task task : {Task::Auto, Task::Classify, Task::Regress}) {
    if (name == to_string(task)) return task;
  }
  throw ValueError("unknown task " + io::quote(name) + "; choose auto, classify or regress");
}

const std::vector<InputColumn>& Encoder::columns() const noexcept { return data_->columns; }
const std::vector<Feature>& Encoder::features() const noexcept { return data_->features; }
const TargetColumn& Encoder::target() const noexcept { return data_->target; }
const std::vector<std::string>& Encoder::notes() const noexcept { return data_->notes; }
std::int64_t Encoder::outputs() const noexcept {
  return target().task == Task::Classify ? std::ssize(target().classes) : 1 + std::ssize(data_->more_targets);
}

std::vector<TargetColumn> Encoder::targets() const {
  std::vector<TargetColumn> all{target()};
  all.insert(all.end(), data_->more_targets.begin(), data_->more_targets.end());
  return all;
}

std::string Encoder::weight() const {
  const auto& entries = data_->schema.entries;
  const auto entry = std::ranges::find(entries, io::Role::Weight, &io::Schema::Entry::role);
  return entry == entries.end() ? "" : entry->name;
}

Table Encoder::read(const std::filesystem::path& path, const ReadOptions& options) const {
  io::TableData table = io::read_any(path, options, &data_->schema);
  io::Differences differences(*data_);
  differences.add(table);
  differences.append_to(table.notes);
  return std::move(table).handle();
}

ReadOptions Encoder::training_options(ReadOptions given) const {
  const ReadOptions& before = data_->schema.options;
  if (!given.encoding) given.encoding = before.encoding;
  if (!given.separator) given.separator = before.separator;
  if (!given.decimal) given.decimal = before.decimal;
  if (!given.header) given.header = before.header;
  if (!given.skip_lines) given.skip_lines = before.skip_lines;
  if (given.missing.empty()) given.missing = before.missing;
  if (given.categorical.empty()) given.categorical = before.categorical;
  if (given.numeric.empty()) given.numeric = before.numeric;
  if (given.date_order == DateOrder::Auto) given.date_order = before.date_order;
  if (given.not_missing.empty()) given.not_missing = before.not_missing;
  if (!given.first_year) given.first_year = before.first_year;
  const auto takes_posix_years = [](const io::Schema::Entry& entry) {
    return entry.role == io::Role::Input && entry.format.type == ColumnType::Date &&
           entry.format.first_year == 0;
  };
  if (!given.first_year && std::ranges::any_of(data_->schema.entries, takes_posix_years))
    given.first_year = io::kPosixFirstYear;
  return given;
}

Tensor Encoder::encode_inputs(const Table& table, Rows rows) const {
  return data_->encode_inputs(table, rows, 0, rows);
}

Tensor Encoder::encode_weights(const Table& table, Rows rows) const {
  io::check_rows(*table.data_, rows);
  const std::vector<const io::ColumnData*> found =
      io::find_columns(data_->schema, *table.data_, io::Role::Weight);
  if (found.empty()) return {};
  Tensor weights = Tensor::empty({std::ssize(rows)}, DType::F32, Device::cpu());
  std::ranges::transform(rows, weights.data<float>(), [&](std::int64_t row) {
    const double value = found[0]->numbers[row];
    if (value >= 0 && io::is_tame(value)) return static_cast<float>(value);
    throw io::file_error(table.data_->path, text("the weight ", io::quote(found[0]->name), " is ",
                                                 std::isnan(value) ? "missing" : text(value), " in data row ",
                                                 row + 1, ", but must be a number from 0 up"));
  });
  return weights;
}

TargetRows Encoder::target_rows(const Table& table, Rows rows) const {
  io::check_rows(*table.data_, rows);
  const std::vector<const io::ColumnData*> columns = io::find_targets(*this, *table.data_);
  const io::Labels labels(*data_, *columns[0]);
  TargetRows sorted;
  sorted.usable.reserve(rows.size());
  for (const std::int64_t row : rows) {
    if (std::ranges::any_of(columns, [&](const io::ColumnData* own) { return io::is_missing(*own, row); })) {
      sorted.missing.push_back(row);
    } else {
      (target().task == Task::Classify && labels(row) == io::kUnknown ? sorted.unseen : sorted.usable)
          .push_back(row);
    }
  }
  return sorted;
}

Dataset io::EncoderData::encode_targets(const Encoder& encoder, const Table& table, Encoder::Rows rows) {
  const std::vector<const ColumnData*> columns = find_targets(encoder, TableData::of(table));
  Tensor right;
  if (encoder.target().task == Task::Classify) {
    right = Tensor::empty({std::ssize(rows)}, DType::I32, Device::cpu());
    std::ranges::transform(rows, right.data<std::int32_t>(), Labels(of(encoder), *columns[0]));
  } else {
    right = Tensor::empty({std::ssize(rows), encoder.outputs()}, DType::F32, Device::cpu());
    const std::vector<TargetColumn> all = encoder.targets();
    float* out = right.data<float>();
    for (const std::int64_t row : rows) {
      for (std::size_t i = 0; i < all.size(); ++i)
        *out++ = static_cast<float>((target_value(TableData::of(table), *columns[i], row) - all[i].mean) /
                                    all[i].deviation);
    }
  }
  return {.targets = right, .weights = encoder.encode_weights(table, rows)};
}

Dataset Encoder::encode(const Table& table, Rows rows) const {
  const std::vector<std::int64_t> usable = target_rows(table, rows).usable;
  Dataset data = io::EncoderData::encode_targets(*this, table, usable);
  data.inputs = encode_inputs(table, usable);
  return data;
}

Tensor Encoder::encode_inputs(const Table& table) const { return encode_inputs(table, io::all_rows(table)); }
Dataset Encoder::encode(const Table& table) const { return encode(table, io::all_rows(table)); }
TargetRows Encoder::target_rows(const Table& table) const { return target_rows(table, io::all_rows(table)); }

std::vector<double> Encoder::values(const Tensor& outputs) const {
  const std::int64_t width = this->outputs();
  io::require_outputs(outputs, width);
  const std::vector<float> raw = outputs.to_vector();
  std::vector<double> result(raw.begin(), raw.end());
  const std::vector<TargetColumn> all =
      target().task == Task::Regress ? targets() : std::vector<TargetColumn>();
  for (std::int64_t row = 0; row < outputs.size(0); ++row) {
    const std::span own = std::span(result).subspan(row * width, width);
    if (all.empty()) io::softmax_in_place(own);
    for (std::size_t i = 0; i < all.size(); ++i) own[i] = own[i] * all[i].deviation + all[i].mean;
  }
  return result;
}

std::vector<std::string> Encoder::decode(const Tensor& outputs) const {
  std::vector<std::string> predictions;
  if (target().task == Task::Regress) {
    const std::vector<TargetColumn> all = targets();
    for (const double value : values(outputs))
      predictions.push_back(io::format_amount(value, all[predictions.size() % all.size()]));
    return predictions;
  }
  const std::int64_t width = this->outputs();
  io::require_outputs(outputs, width);
  const std::vector<float> logits = outputs.to_vector();
  predictions.reserve(outputs.size(0));
  for (auto row = logits.begin(); row != logits.end(); row += width)
    predictions.push_back(target().classes[std::max_element(row, row + width) - row]);
  return predictions;
}

}  // namespace hl
