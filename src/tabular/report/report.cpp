// The report's page. It has no script, and its policy would run none and load nothing.
#include "tabular/report/report.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "tabular/model/runner.hpp"
#include "tabular/model/settings.hpp"
#include "tabular/read/data.hpp"
#include "tabular/report/judgement.hpp"
#include "tabular/report/plot.hpp"
#include "tabular/report/report_figures.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

using io::escape_html;
using io::rounded;
using io::tile;

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --faint: #8883; --soft: #7b8088 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1080px; margin: 2em auto; padding: 0 1em }
h1, p, li, dd { overflow-wrap: anywhere }
h1 { font-size: 1.7em } h2 { font-size: 1.2em; margin-top: 1.8em }
.tiles { display: flex; flex-wrap: wrap; gap: .7em }
.tiles div { border: 1px solid var(--faint); border-radius: 8px; padding: .5em 1.1em }
.tiles b { display: block; font-size: 1.6em }
.pair { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)); gap: 1.5em }
figure { margin: 0 } figcaption, dt, .soft { color: var(--soft) }
svg text { fill: currentColor; font-size: 12px }
polyline { fill: none; stroke: currentColor; stroke-width: 2 } circle { fill: currentColor; opacity: .5 }
.first { color: #2f7dd1 } .second { color: #e07020 }
.third { color: #2a9d6a } .fourth { color: #a55fc9 }
.chosen circle { opacity: 1 } .solid circle { opacity: 1; r: 4px }
.lead { font-size: 1.15em } .tiles { margin: 1em 0 }
.bars { width: 100% } .bars th { font-weight: normal; overflow-wrap: anywhere } .bars td:nth-child(2) { width: 50%; max-width: none }
.bars td:last-child { white-space: nowrap } .bars div { height: .9em; background: #2f7dd1; border-radius: 2px }
.grid { stroke: var(--faint) } .rule { stroke: var(--soft); stroke-width: 1; stroke-dasharray: 4 4 }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .9em; text-align: left; border-bottom: 1px solid var(--faint); max-width: 22em;
  overflow-wrap: break-word }
.board { font-size: .9em } .board th, .board td { padding: .25em .5em } .board td { white-space: nowrap }
.matrix { font-size: .85em } .matrix th, .matrix td { text-align: center; padding: .25em .45em }
.none { color: #8886 }
dl { columns: 15em } dl div { display: flex; gap: .6em; break-inside: avoid } dd { margin: 0 }
</style>
)";

/// The score against the baseline.
std::string verdict(const Score& score, Metric metric, const std::string& judged_on, bool is_flattered) {
  if (score.rows == 0) return "";
  const MetricScore& own = std::isnan(score[metric].value) ? score.metrics[0] : score[metric];
  const bool is_better = higher_is_better(own.metric) ? own.value > own.baseline : own.value < own.baseline;
  const char* caveat =
      judged_on == "training" ? " It has seen these rows, so expect less on new ones."
      : judged_on == "validation"
          ? " These rows also steered its training, so a test file is the stricter judge."
      : is_flattered
          ? " These rows also chose its settings, which the cross-validated figure below allows for."
          : "";
  return text("<p class='lead'>On ", score.rows, score.weighted ? " weighted " : " ", judged_on,
              " rows, the ", io::title_of(own.metric), " is <b>", rounded(own.value), "</b>, against ",
              rounded(own.baseline), " for the best constant answer.",
              is_better ? "" : " <b class='second'>The model is no better than that.</b>", caveat, "</p>\n",
              io::score_table(score, own.metric));
}

std::string on_calibration(const Calibration& calibration, const std::string& judged_on) {
  if (calibration.rows == 0) return "<p>The probabilities are not calibrated.</p>\n";
  return text("<p>The probabilities were calibrated on ", judged_on != "test" ? "these " : "",
              calibration.rows, " held-out rows.</p>\n");
}

std::string summary(const TableTraining& training, const std::string& first_tiles) {
  std::string html = "<div class='tiles'>" + first_tiles;
  std::int64_t parameters = 0;
  for (std::int64_t member = 0; member < training.model.members(); ++member) {
    for (const Parameter& each : training.model.network(member).parameters())
      parameters += each.value.numel();
  }
  html += tile(text(training.training_rows.size()), "training rows") + tile(text(parameters), "parameters") +
          tile(text(training.epochs.empty() ? 0 : training.epochs.back().number),
               training.stopped ? "epochs, until it was interrupted" : "epochs");
  return html + "</div>\n";
}

std::string notes_on(const TableTraining& training, const Score& score, const std::string& judged_on) {
  std::string html = "<ul>";
  for (const std::string& note : training.notes) html += text("<li>", escape_html(note), "</li>");
  if (score.unseen > 0)
    html += text("<li>", score.unseen, " ", judged_on, " rows have a label that training never saw.</li>");
  return html + "</ul>\n";
}

std::string columns(const Table& table, const Encoder& encoder) {
  std::map<std::string, int> features;
  for (const Feature& feature : encoder.features()) ++features[encoder.columns()[feature.column].name];
  std::string html =
      "<div class='wide'><table><tr><th>column</th><th>type</th><th>missing</th><th>values</th>"
      "<th>use</th></tr>\n";
  std::map<std::string, std::string> roles{{encoder.weight(), "weights"}};
  for (const TargetColumn& target : encoder.targets()) roles[target.name] = "<b>target</b>";
  for (const Column& column : table.columns()) {
    const int count = features[column.name()];
    const std::string use = roles.contains(column.name()) ? roles[column.name()]
                            : count == 0 ? "<span class='soft'>left out</span>"
                                         : text(count, count == 1 ? " feature" : " features");
    std::string values;
    if (column.type() == ColumnType::Categorical) values = text(column.categories(), " categories");
    if (column.type() == ColumnType::Numeric && !std::isnan(column.mean()))
      values = "mean " + rounded(column.mean());
    html += text("<tr><td>", escape_html(column.name()), "</td><td>", to_string(column.type()), "</td><td>",
                 column.missing(), "</td><td>", values, "</td><td>", use, "</td></tr>\n");
  }
  return html + "</table></div>\n";
}

template <class T>
std::string spelled(const T& value) {
  return text(std::boolalpha, value);
}
std::string spelled(const std::vector<std::int64_t>& widths) {
  std::string list;
  for (const std::int64_t width : widths) list += text(list.empty() ? "" : ",", width);
  return list.empty() ? "none" : list;
}

std::string settings(const TableTraining& training) {
  std::string html = "<dl>";
  const auto add = [&](const char* name, const std::string& value) {
    html += text("<div><dt>", name, "</dt><dd>", escape_html(value), "</dd></div>\n");
  };
  add("task", to_string(training.settings.task));
  const TableSettings& own = training.settings;
  if (own.metric) add("metric", to_string(*own.metric));
  if (!own.group.empty()) add("group", own.group);
  if (!own.time.empty()) add("time", own.time);
  for_each_setting([&](const char* flag, auto member) {
    if (own.*member) add(flag, spelled(io::chosen(own.*member)));
  });
  add("device", training.device.name());
  add("executor", to_string(training.executor));
  add("precision", to_string(training.precision));
  html += "</dl>\n<p class='soft'>";
  for (const AnyLayer& layer : training.model.network().layers())
    html += (html.ends_with('>') ? "" : " → ") + escape_html(layer->name());
  return html + "</p>\n";
}

}  // namespace

std::string io::tile(const std::string& value, const std::string& meaning) {
  return text("<div><b>", value, "</b>", meaning, "</div>");
}

void io::write_page(const TableTraining& training, const Table& table, const std::filesystem::path& path,
                    const std::optional<Table>& test, const Additions& additions) {
  const Encoder& encoder = training.model.encoder();
  const bool validated = !training.validation_rows.empty();
  const bool is_crossed = !test && additions.held_out != nullptr;
  const std::string judged_on = test         ? "test"
                                : is_crossed ? "out-of-fold"
                                : validated  ? "validation"
                                             : "training";
  const Table judged = test.value_or(training.validation_table.value_or(table));
  const std::vector<std::int64_t> rows = test        ? io::all_rows(*test)
                                         : validated ? training.validation_rows
                                                     : training.training_rows;
  const PredictOptions where{.device = training.device};
  const Answers answers = is_crossed ? *additions.held_out : training.model.answers(judged, rows, where);
  const Score score = io::named_score(answers, encoder);
  const Metric metric = training.settings.metric.value_or(usual_metric(encoder));

  const std::vector<TargetColumn> targets = encoder.targets();
  std::string title = "Predicting";
  for (const TargetColumn& target : targets)
    title += text(&target == targets.data() ? " “" : ", “", escape_html(target.name), "”");
  std::string html = text(kHead, "<title>", title, "</title></head>\n<body><h1>", title, "</h1>\n",
                          verdict(score, metric, judged_on, is_crossed && additions.is_flattered),
                          summary(training, additions.tiles), notes_on(training, score, judged_on));
  // On the training rows, importance would show what the model has learned by heart.
  if (test || validated) html += io::importance_and_effects(training.model, judged, rows, metric, where);
  if (const TableTraining* own = additions.explained; own != nullptr && !test) {
    html += io::importance_and_effects(own->model, own->validation_table.value_or(table),
                                       own->validation_rows, metric, where);
  }
  if (score.rows > 0 && answers.task == Task::Classify) {
    html += text("<h2>ROC and calibration</h2>\n", on_calibration(training.model.calibration(), judged_on),
                 io::roc_and_calibration(answers, targets[0]), "<h2>Confusion matrix of the ", judged_on,
                 " rows</h2>\n", io::confusion_matrix(answers, targets[0]));
  } else if (score.rows > 0) {
    constexpr std::int64_t kMostTargets = 8;
    html += text("<h2>Residuals of the ", judged_on, " rows</h2>\n");
    for (std::int64_t i = 0; i < std::min(answers.width, kMostTargets); ++i) {
      if (answers.width > 1) html += text("<h3>", escape_html(targets[i].name), "</h3>\n");
      html += io::residual_plots(answers.of_target(i));
    }
  }
  html += text(additions.sections, "<h2>Learning</h2>\n", io::learning_curves(training));
  html += text("<h2>Columns</h2>\n", columns(table, encoder), "<h2>Settings</h2>\n", settings(training),
               "</body></html>\n");
  write_atomically(path, html);
}

void write_report(const TableTraining& training, const Table& table, const std::filesystem::path& path,
                  const std::optional<Table>& test) {
  io::write_page(training, table, path, test, {});
}

}  // namespace hl
