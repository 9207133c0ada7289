#include "table_settings.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <cmath>

namespace hl::python {
namespace {

char character(const std::string& given) {
  if (given.size() != 1)
    throw ValueError("a separator or decimal mark is one ASCII character, but got '" + given + "'");
  return given.front();
}

/// Calls `visit(name, field)` for each setting that needs no parsing.
template <class Settings, class Visit>
void for_each_field(Settings& own, Visit visit) {
  visit("target", own.target);
  visit("more_targets", own.more_targets);
  visit("drop", own.drop);
  visit("weight", own.weight);
  visit("group", own.group);
  visit("time", own.time);
  for_each_setting([&](const char* name, auto member) { visit(keyword_for(name).c_str(), own.*member); });
}

nb::object score_object(const Score& whole, const std::vector<MetricScore>& metrics,
                        const nb::dict& targets) {
  nb::dict values;
  nb::dict baselines;
  for (const MetricScore& own : metrics) {
    const std::string key = keyword_for(to_string(own.metric));
    values[key.c_str()] = own.value;
    baselines[key.c_str()] = own.baseline;
  }
  const auto value_of = [&](Metric metric) {
    const auto found = std::ranges::find(metrics, metric, &MetricScore::metric);
    return found == metrics.end() ? static_cast<double>(NAN) : found->value;
  };
  return make("Score", whole.rows, whole.unseen, value_of(Metric::Accuracy), value_of(Metric::Rmse),
              value_of(Metric::Mae), values, baselines, targets, whole.weighted);
}

}  // namespace

ReadOptions read_options_of(const nb::dict& given) {
  const Fields fields(given);
  ReadOptions options;
  fields.read("encoding", options.encoding);
  fields.read("separator", options.separator, character);
  fields.read("decimal", options.decimal, character);
  fields.read("header", options.header);
  fields.read("skip_lines", options.skip_lines);
  fields.read("missing", options.missing);
  fields.read("not_missing", options.not_missing);
  fields.read("first_year", options.first_year);
  fields.read("categorical", options.categorical);
  fields.read("numeric", options.numeric);
  fields.read("date_order", options.date_order, parse_date_order);
  fields.read("converted", options.converted);
  return options;
}

TableSettings table_settings_of(const Fields& fields, std::vector<std::string>& notes) {
  TableSettings settings;
  for_each_field(settings, [&](const char* name, auto& field) { fields.read(name, field); });
  fields.read("task", settings.task, parse_task);
  fields.read("metric", settings.metric, metric_named);
  std::optional<std::pair<std::filesystem::path, nb::dict>> held_out;
  fields.read("validation_file", held_out);
  if (held_out) {
    settings.validation_table = [&notes, file = held_out->first,
                                 options = read_options_of(held_out->second)](const Encoder& encoder) {
      Table table = encoder.read(file, options);
      notes = table.notes();
      return table;
    };
  }
  return settings;
}

nb::dict object_of(const TableSettings& settings) {
  nb::dict chosen;
  for_each_field(settings, [&](const char* name, const auto& field) { chosen[name] = field; });
  chosen["task"] = to_string(settings.task);
  chosen["metric"] = settings.metric ? str_of(keyword_for(to_string(*settings.metric))) : nb::none();
  nb::list more = nb::list(chosen.attr("pop")("more_targets"));
  if (!settings.more_targets.empty()) {
    more.insert(0, settings.target);
    chosen["target"] = more;
  }
  return chosen;
}

nb::object object_of(const std::optional<Score>& score) {
  if (!score) return nb::none();
  nb::dict targets;
  for (const TargetScore& own : score->targets)
    targets[str_of(own.name)] = score_object(*score, own.metrics, {});
  return score_object(*score, score->metrics, targets);
}

nb::list strings_of(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& one : texts) list.append(str_of(one));
  return list;
}

std::string keyword_for(std::string name) {
  std::ranges::replace(name, '-', '_');
  return name;
}

Metric metric_named(std::string name) {
  std::ranges::replace(name, '_', '-');
  return parse_metric(name);
}

}  // namespace hl::python
