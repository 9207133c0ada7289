#include "tabular/report/judgement.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tabular/model/class_counts.hpp"
#include "tabular/model/split.hpp"
#include "tabular/report/plot.hpp"
#include "tensor/names.hpp"

namespace hl::io {
namespace {

/// One for each class that a figure shows.
constexpr std::array kColours{"first", "second", "third", "fourth"};
constexpr std::size_t kMostBars = 20;
constexpr std::size_t kMostEffects = 4;

/// The second of two classes, or else the most frequent few.
std::vector<std::int64_t> classes_to_show(const Answers& answers) {
  if (answers.width == 2) return {1};
  const std::vector<double> totals = class_weights_in(answers);
  std::vector<std::int64_t> labels(answers.width);
  std::iota(labels.begin(), labels.end(), 0);
  std::ranges::stable_sort(labels, std::greater(), [&](std::int64_t label) { return totals[label]; });
  labels.resize(std::min(labels.size(), kColours.size()));
  return labels;
}

std::string coloured(std::size_t place, const std::string& words) {
  return text("<b class='", kColours[place], "'>", escape_html(words), "</b>");
}

/// For bins of equally many rows, the mean probability and how often it came true.
std::vector<Point> reliability(const Answers& answers) {
  const auto label_at = [&](std::int64_t row) {
    return answers.width == 2 ? 1 : answers.predicted_class(row);
  };
  const auto chance_at = [&](std::int64_t row) { return answers.given[row * answers.width + label_at(row)]; };
  std::vector<std::int64_t> rows(answers.rows());
  std::iota(rows.begin(), rows.end(), 0);
  std::erase_if(rows, [&](std::int64_t row) { return std::isnan(chance_at(row)); });
  std::ranges::stable_sort(rows, {}, chance_at);
  const std::size_t bins = std::clamp<std::size_t>(rows.size() / 25, 2, 15);
  std::vector<Point> points;
  for (std::size_t bin = 0; bin < bins; ++bin) {
    Point sum{0, 0};
    double total = 0.0;
    for (std::size_t i = bin * rows.size() / bins; i < (bin + 1) * rows.size() / bins; ++i) {
      const double weight = answers.weight(rows[i]);
      sum.x += weight * chance_at(rows[i]);
      sum.y += answers.right[rows[i]] == static_cast<double>(label_at(rows[i])) ? weight : 0.0;
      total += weight;
    }
    if (total > 0) points.push_back({sum.x / total, sum.y / total});
  }
  return points;
}

std::string importance_bars(const std::vector<Importance>& columns, Metric metric, std::size_t rows) {
  std::string html = "<table class='bars'>";
  for (const Importance& own : std::span(columns).first(std::min(columns.size(), kMostBars))) {
    const double share = own.mean > 0 ? own.mean / columns[0].mean : 0.0;
    html += text("<tr><th>", escape_html(own.column), "</th><td><div style='width:", std::lround(100 * share),
                 "%'></div></td><td>", rounded(own.mean, 2), " <span class='soft'>± ",
                 rounded(own.deviation, 1), "</span></td></tr>\n");
  }
  return text(html, "</table>\n<p class='soft'>How much worse the ", title_of(metric), " of ", rows,
              " rows gets when one column is shuffled, ± its deviation over the shuffles. Columns that say "
              "the same stand in for each other.",
              columns.size() > kMostBars
                  ? text(" Another ", columns.size() - kMostBars, " columns matter less.")
                  : "",
              "</p>\n");
}

/// Cuts between the characters of UTF-8.
std::string shortened(const std::string& words, std::size_t most) {
  if (words.size() <= most + 2) return words;
  while (most > 0 && (words[most] & 0xC0) == 0x80) --most;
  return words.substr(0, most) + "…";
}

/// `shown` has the outputs to draw.
std::string effect_figure(const std::vector<Effect>& effects, const InputColumn& column,
                          const TargetColumn& target, const std::vector<std::int64_t>& shown) {
  const bool classifies = target.task == Task::Classify;
  const bool is_numeric = column.type == ColumnType::Numeric;
  std::vector<std::string> names;
  names.reserve(effects.size());
  for (const Effect& effect : effects)
    names.push_back(column.type == ColumnType::Date ? effect.value.substr(0, 16)
                                                    : shortened(effect.value, 14));
  std::vector<std::vector<Point>> curves;
  std::vector<Point> extent;
  for (const std::int64_t output : shown) {
    std::vector<Point>& curve = curves.emplace_back();
    for (const Effect& effect : effects)
      curve.push_back(
          {is_numeric ? effect.number : static_cast<double>(curve.size()), effect.answers[output]});
    extent.insert(extent.end(), curve.begin(), curve.end());
  }
  const std::string y_title = classifies ? "mean probability" : "mean prediction";
  Plot plot = is_numeric ? Plot(extent, column.name, y_title) : Plot(extent, names, column.name, y_title);
  std::string legend;
  for (std::size_t i = 0; i < curves.size(); ++i) {
    if (column.type != ColumnType::Categorical) plot.line(curves[i], kColours[i]);
    plot.dots(curves[i], text("solid ", kColours[i]));
    legend += (i > 0 ? ", " : "") + coloured(i, classifies ? target.classes[shown[i]] : target.name);
  }
  return plot.figure(text(classifies ? "The probability of " : "The predicted ", legend,
                          ", if every row had that ", escape_html(column.name), "."));
}

}  // namespace

std::string title_of(Metric metric) {
  constexpr std::array<std::string_view, 8> kTitles{
      "accuracy", "balanced accuracy", "F1", "AUC", "log loss", "RMSE", "MAE", "R²"};
  return name_of(metric, kTitles);
}

std::string score_table(const Score& score, Metric leading) {
  std::string html = "<div class='wide'><table><tr><th></th>";
  for (const MetricScore& own : score.metrics)
    html += text("<th>", title_of(own.metric), higher_is_better(own.metric) ? " ↑" : " ↓", "</th>");
  const auto add = [&](const std::vector<MetricScore>& scores, const std::string& whose) {
    html += text("</tr>\n<tr><th>", whose, "</th>");
    for (const MetricScore& own : scores)
      html += own.metric == leading ? text("<td><b>", rounded(own.value), "</b></td>")
                                    : text("<td>", rounded(own.value), "</td>");
    html += "</tr>\n<tr class='soft'><td>the best constant</td>";
    for (const MetricScore& own : scores) html += text("<td>", rounded(own.baseline), "</td>");
  };
  add(score.metrics, score.targets.empty() ? "this model" : "mean of the targets");
  for (const TargetScore& own : score.targets) add(own.metrics, escape_html(own.name));
  return html + "</tr></table></div>\n";
}

std::string roc_and_calibration(const Answers& answers, const TargetColumn& target) {
  const std::vector<Point> diagonal{{0, 0}, {1, 1}};
  Plot roc(diagonal, "false positive rate", "true positive rate");
  roc.line(diagonal, "rule");
  std::string legend;
  std::size_t drawn = 0;
  for (const std::int64_t label : classes_to_show(answers)) {
    const std::vector<RocPoint> curve = roc_curve(answers, label);
    if (curve.empty()) continue;
    std::vector<Point> points;
    points.reserve(curve.size());
    for (const RocPoint& own : curve) points.push_back({own.false_positives, own.true_positives});
    roc.line(thinned(points), kColours[drawn]);
    legend += text(drawn > 0 ? ", " : "", coloured(drawn, target.classes[label]), " (AUC ",
                   rounded(area_under(curve)), ")");
    ++drawn;
  }
  Plot trust(diagonal, "probability given", "share that came true");
  trust.line(diagonal, "rule");
  const std::vector<Point> bins = reliability(answers);
  trust.line(bins, "first");
  trust.dots(bins, "solid first");
  return text(
      "<div class='pair'>",
      drawn > 0 ? roc.figure(text("ROC of ", legend, " against the rest. Guessing follows the dashes.")) : "",
      trust.figure(text("Calibration of ",
                        answers.width == 2 ? coloured(0, target.classes[1]) : "the predicted class",
                        ", in bins of equally many rows. True probabilities follow the dashes.")),
      "</div>\n");
}

std::string importance_and_effects(const TableModel& model, const Table& table, Encoder::Rows rows,
                                   Metric metric, const PredictOptions& options) {
  const Encoder& encoder = model.encoder();
  // A wide table or a large ensemble gets fewer rows, so that the page takes seconds.
  constexpr std::int64_t kRepeats = 3;
  constexpr std::int64_t kMostProducts = 50'000'000'000;
  std::int64_t products = 1;
  for (std::int64_t member = 0; member < model.members(); ++member) {
    for (const Parameter& own : model.network(member).parameters()) products += own.value.numel();
  }
  const std::int64_t most = std::clamp<std::int64_t>(
      kMostProducts / products / kRepeats / std::ssize(encoder.columns()), 200, 3000);
  const std::vector<std::int64_t> used = drawn_from(encoder.target_rows(table, rows).usable, most, 0);
  const Answers answers = model.answers(table, used, options);
  if (used.size() < 2 || std::isnan(score_of(metric, answers))) return "";
  const std::vector<Importance> columns = permutation_importance(
      model, table, used, {.metric = metric, .repeats = kRepeats, .predicting = options});

  const std::vector<std::int64_t> shown =
      answers.task == Task::Classify ? classes_to_show(answers) : std::vector<std::int64_t>{0};
  std::string figures;
  for (const Importance& own : std::span(columns).first(std::min(columns.size(), kMostEffects))) {
    const InputColumn& column = *std::ranges::find(encoder.columns(), own.column, &InputColumn::name);
    const std::vector<Effect> effects =
        partial_dependence(model, table, Encoder::Rows(used).first(std::min<std::size_t>(used.size(), 500)),
                           own.column, column.type == ColumnType::Numeric ? 16 : 8, options);
    if (own.mean > 0 && effects.size() > 1)
      figures += effect_figure(effects, column, encoder.target(), shown);
  }
  return text("<h2>Importance of the columns</h2>\n", importance_bars(columns, metric, used.size()),
              figures.empty()
                  ? ""
                  : text("<h2>Effect of the top columns</h2>\n<div class='pair'>", figures, "</div>\n"));
}

}  // namespace hl::io
