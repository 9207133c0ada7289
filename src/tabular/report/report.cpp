// The report's page. It has no script, and its policy would run none and load nothing.
#include "tabular/report/report.hpp"

#include <cmath>
#include <map>

#include "tabular/model/settings.hpp"
#include "tabular/read/data.hpp"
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
.chosen circle { opacity: 1 }
.grid { stroke: var(--faint) } .rule { stroke: var(--soft); stroke-width: 1; stroke-dasharray: 4 4 }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .9em; text-align: left; border-bottom: 1px solid var(--faint); max-width: 22em;
  overflow-wrap: break-word }
.matrix { font-size: .85em } .matrix th, .matrix td { text-align: center; padding: .25em .45em }
.none { color: #8886 }
dl { columns: 15em } dl div { display: flex; gap: .6em; break-inside: avoid } dd { margin: 0 }
</style>
)";

std::string summary(const TableTraining& training, const Score& score, const char* judged_on,
                    const std::string& first_tiles) {
  std::string html = "<div class='tiles'>" + first_tiles;
  const std::string rows = text(" on ", score.rows, " ", judged_on, " rows");
  if (!std::isnan(score.accuracy)) html += tile(rounded(100 * score.accuracy) + " %", "accuracy" + rows);
  if (!std::isnan(score.rmse))
    html += tile(rounded(score.rmse), "RMSE" + rows) + tile(rounded(score.mae), "mean absolute error");
  std::int64_t parameters = 0;
  for (std::int64_t member = 0; member < training.model.members(); ++member) {
    for (const Parameter& each : training.model.network(member).parameters())
      parameters += each.value.numel();
  }
  html += tile(text(training.training_rows.size()), "training rows") + tile(text(parameters), "parameters") +
          tile(text(training.epochs.empty() ? 0 : training.epochs.back().number),
               training.stopped ? "epochs, until it was interrupted" : "epochs");
  html += "</div>\n<ul>";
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
  for (const Column& column : table.columns()) {
    const int count = features[column.name()];
    const std::string use = column.name() == encoder.target().name ? "<b>target</b>"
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
  for_each_setting(
      [&](const char* flag, auto member) { add(flag, spelled(io::chosen(training.settings.*member))); });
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
  const char* judged_on = test ? "test" : validated ? "validation" : "training";
  const std::vector<std::int64_t>& own_rows = validated ? training.validation_rows : training.training_rows;
  const Answers answers = training.model.answers(test.value_or(table), test ? io::all_rows(*test) : own_rows,
                                                 {.device = training.device});

  const std::string title = text("Predicting “", escape_html(encoder.target().name), "”");
  std::string html = text(kHead, "<title>", title, "</title></head>\n<body><h1>", title, "</h1>\n",
                          summary(training, score_of(answers), judged_on, additions.tiles),
                          additions.sections, "<h2>Learning</h2>\n", io::learning_curves(training));
  if (!answers.right.empty()) {
    const bool classifies = answers.task == Task::Classify;
    html += text("<h2>", classifies ? "Confusion matrix" : "Residuals", " of the ", judged_on, " rows</h2>\n",
                 classifies ? io::confusion_matrix(answers, encoder.target()) : io::residual_plots(answers));
  }
  html += text("<h2>Columns</h2>\n", columns(table, encoder), "<h2>Settings</h2>\n", settings(training),
               "</body></html>\n");
  write_atomically(path, html);
}

void write_report(const TableTraining& training, const Table& table, const std::filesystem::path& path,
                  const std::optional<Table>& test) {
  io::write_page(training, table, path, test, {});
}

}  // namespace hl
