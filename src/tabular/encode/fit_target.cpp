// Infers the task, and learns the classes or the scale of the target.
#include <algorithm>
#include <map>

#include "formats/file.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

constexpr std::size_t kMaxClasses = 10000;
/// More whole numbers than this are a quantity, unless the column's name says otherwise.
constexpr std::size_t kFewValues = 20;

DataError target_error(const TableData& table, const ColumnData& column, const std::string& problem) {
  return file_error(table.path, "the target " + quote(column.name) + " " + problem);
}

/// The different label keys in ascending order. Stops once there are more than `most`.
std::vector<double> distinct_keys(const TableData& table, const ColumnData& column, Encoder::Rows rows,
                                  std::size_t most) {
  std::vector<double> keys;
  for (const std::int64_t row : rows) {
    const double key = label_key(target_value(table, column, row));
    const auto place = std::ranges::lower_bound(keys, key);
    if (place == keys.end() || *place != key) keys.insert(place, key);
    if (keys.size() > most) break;
  }
  return keys;
}

/// Allows for a double's rounding, and near zero for that of fp32.
bool are_alike(double one, double other) {
  const double size = std::abs(one);
  return std::abs(one - other) <= std::max(1e-14 * size, 1e-7 * std::min(size, 1.0));
}

/// Whether different numbers share a key, as fractions far from zero may.
bool keys_merge_numbers(const ColumnData& column, Encoder::Rows rows) {
  const auto is_its_key = [&](std::int64_t row) {
    return label_key(column.numbers[row]) == column.numbers[row];
  };
  if (std::ranges::all_of(rows, is_its_key)) return false;
  std::map<double, double> by_key;
  return std::ranges::any_of(rows, [&](std::int64_t row) {
    const double value = column.numbers[row];
    const double key = label_key(value);
    if (value == key && key != std::floor(key)) return false;  // It may have been through fp32.
    return !are_alike(value, by_key.try_emplace(key, value).first->second);
  });
}

struct Choice {
  Task task;
  std::string reason;
};

Choice infer_task(const TableData& table, const ColumnData& column, Encoder::Rows rows) {
  if (column.is_categorical()) return {Task::Classify, "holds categories"};
  const std::vector<std::string> words = name_words(column.name);
  const bool named_so = words.size() <= 2 && std::ranges::any_of(words, [](const std::string& word) {
                          return word == "class" || word == "label" || word == "labels" || word == "category";
                        });
  const std::size_t most = named_so ? 1000 : kFewValues;
  const std::vector<double> keys = distinct_keys(table, column, rows, most);
  const bool whole = std::ranges::all_of(rows, [&](std::int64_t row) {
    return are_alike(column.numbers[row], std::round(column.numbers[row]));
  });
  if ((keys.size() == 2 && !keys_merge_numbers(column, rows)) ||
      (whole && keys.size() <= most && keys.size() * 2 <= rows.size())) {
    return {Task::Classify,
            text("holds only ", keys.size(), " different numbers; if they are amounts, pass --task regress")};
  }
  return {Task::Regress, whole ? "holds many different numbers; if they are labels, pass --task classify"
                               : "holds numbers with fractions"};
}

void fit_classes(const TableData& table, const ColumnData& column, Encoder::Rows rows, EncoderData& encoder) {
  std::vector<std::string>& classes = encoder.target.classes;
  if (column.is_categorical()) {
    const std::vector<std::int64_t> counts = column.count_categories(rows);
    for (std::int32_t code = 0; code < column.words.size() && classes.size() <= kMaxClasses; ++code) {
      if (counts[code] > 0) classes.emplace_back(column.words[code]);
    }
    std::ranges::sort(classes);
  } else {
    encoder.class_keys = distinct_keys(table, column, rows, kMaxClasses);
    if (encoder.class_keys.size() <= kMaxClasses && keys_merge_numbers(column, rows)) {
      throw target_error(
          table, column,
          "has labels that differ only past their seventh digit; pass --categorical, or --task regress");
    }
    for (const double key : encoder.class_keys) classes.push_back(column.spell(key));
  }
  if (classes.size() == 1)
    throw target_error(table, column,
                       "is " + quote(classes[0]) + " in every training row, so there is nothing to learn");
  if (classes.size() > kMaxClasses) {
    throw target_error(
        table, column,
        text("has more than the limit of ", kMaxClasses, " classes; check --target and --task"));
  }
  if (classes.size() == rows.size() && rows.size() > kFewValues) {
    throw target_error(
        table, column,
        "differs in every training row, so it has no classes to learn; check --target and --task");
  }
}

}  // namespace

TargetColumn fit_amounts(const TableData& table, const ColumnData& column, Encoder::Rows rows) {
  TargetColumn target{.name = column.name, .task = Task::Regress};
  if (column.is_categorical()) {
    throw target_error(
        table, column,
        "holds categories such as " + quote(column.text(rows[0])) + ", and --task regress needs numbers");
  }
  const auto count = static_cast<double>(rows.size());
  const double origin = column.numbers[rows[0]];
  double sum = 0.0;
  for (const std::int64_t row : rows) sum += target_value(table, column, row) - origin;
  target.mean = origin + sum / count;
  double squares = 0.0;
  for (const std::int64_t row : rows)
    squares += (column.numbers[row] - target.mean) * (column.numbers[row] - target.mean);
  target.deviation = squares / count > 0 ? std::sqrt(squares / count) : 1.0;
  return target;
}

double target_value(const TableData& table, const ColumnData& column, std::int64_t row) {
  const double value = column.numbers[row];
  if (is_tame(value)) return value;
  throw target_error(table, column,
                     text("is ", value, " in data row ", row + 1,
                          "; to leave such rows out, pass --missing with the cell's spelling"));
}

void fit_target(const TableData& table, const ColumnData& column, Encoder::Rows rows, Task task,
                EncoderData& encoder) {
  if (column.format.type == ColumnType::Date) {
    throw target_error(
        table, column,
        "holds dates; predict a number of days instead, or pass --categorical to make them labels");
  }
  const Choice choice = task == Task::Auto ? infer_task(table, column, rows) : Choice{task, ""};
  encoder.target.name = column.name;
  encoder.target.task = choice.task;
  if (choice.task == Task::Classify) {
    fit_classes(table, column, rows, encoder);
  } else {
    encoder.target = fit_amounts(table, column, rows);
  }
  encoder.notes.push_back(text(
      "The task is ",
      choice.task == Task::Classify ? text("classification into ", encoder.target.classes.size(), " classes")
                                    : "regression",
      task == Task::Auto ? ", since " + quote(column.name) + " " + choice.reason : ", as asked", "."));
}

}  // namespace hl::io
