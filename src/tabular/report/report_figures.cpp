#include "tabular/report/report_figures.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tabular/report/plot.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

constexpr std::size_t kMostClasses = 30;

}  // namespace

std::string learning_curves(const TableTraining& training) {
  if (training.epochs.empty()) return "<p>No epoch was completed.</p>\n";
  std::vector<Point> trained;
  std::vector<Point> validated;
  std::vector<Point> accuracy;
  for (const Epoch& epoch : training.epochs) {
    const auto number = static_cast<double>(epoch.number);
    trained.push_back({number, epoch.loss});
    if (!epoch.validation) continue;
    validated.push_back({number, epoch.validation->loss});
    if (!std::isnan(epoch.validation->accuracy)) accuracy.push_back({number, epoch.validation->accuracy});
  }
  const auto best = static_cast<double>(training.best_epoch);
  std::vector<Point> extent = trained;
  extent.insert(extent.end(), validated.begin(), validated.end());
  Plot losses(extent, "epoch", "loss", Plot::Scale::Whole);
  if (best > 0) losses.vertical_rule(best);
  losses.line(thinned(trained), "first");
  losses.line(thinned(validated), "second");
  std::string html = losses.figure(
      text("Loss on the <b class='first'>training</b>",
           validated.empty() ? "" : " and <b class='second'>validation</b>", " rows.",
           best > 0 ? text(" The model has the weights of epoch ", training.best_epoch, ".") : ""));
  if (!accuracy.empty()) {
    Plot hits(accuracy, "epoch", "accuracy", Plot::Scale::Whole);
    if (best > 0) hits.vertical_rule(best);
    hits.line(thinned(accuracy), "second");
    html += hits.figure("Accuracy on the <b class='second'>validation</b> rows.");
  }
  return "<div class='pair'>" + html + "</div>\n";
}

std::string confusion_matrix(const Answers& answers, const TargetColumn& target) {
  // The rarest classes share a last row and column.
  std::vector<std::int64_t> totals(target.classes.size());
  for (const double label : answers.right) {
    if (label >= 0) ++totals[static_cast<std::size_t>(label)];
  }
  std::vector<std::size_t> shown(totals.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, std::greater(), [&](std::size_t label) { return totals[label]; });
  shown.resize(std::min(shown.size(), kMostClasses));
  std::ranges::sort(shown);
  std::vector<std::size_t> place(totals.size(), shown.size());
  std::vector<std::string> names;
  for (const std::size_t label : shown) {
    place[label] = names.size();
    names.push_back(escape_html(target.classes[label]));
  }
  if (shown.size() < totals.size()) names.push_back(text("<i>", totals.size() - shown.size(), " others</i>"));

  std::vector counts(names.size(), std::vector<std::int64_t>(names.size()));
  for (std::int64_t row = 0; row < answers.rows(); ++row) {
    if (answers.right[row] >= 0)
      ++counts[place[static_cast<std::size_t>(answers.right[row])]][place[answers.predicted_class(row)]];
  }

  std::string html = "<div class='wide'><table class='matrix'><tr><th>true ↓ predicted →</th>";
  for (const std::string& name : names) html += text("<th>", name, "</th>");
  html += "</tr>\n";
  for (std::size_t row = 0; row < names.size(); ++row) {
    const auto total = static_cast<double>(std::reduce(counts[row].begin(), counts[row].end()));
    html += text("<tr><th>", names[row], "</th>");
    for (std::size_t column = 0; column < names.size(); ++column) {
      const auto count = static_cast<double>(counts[row][column]);
      html += count == 0 ? "<td class='none'>0</td>"
                         : text("<td style='background:rgba(", row == column ? "47,125,209," : "224,112,32,",
                                rounded(0.12 + 0.43 * count / total), ")'>", counts[row][column], "</td>");
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

std::string residual_plots(const Answers& answers) {
  std::vector<Point> pairs;
  pairs.reserve(answers.right.size());
  for (std::size_t i = 0; i < answers.right.size(); ++i)
    pairs.push_back({answers.given[i], answers.right[i]});
  pairs = thinned(pairs);
  std::vector<Point> residuals = pairs;
  for (Point& point : residuals) point.y -= point.x;
  const auto [least, most] = std::ranges::minmax(pairs, {}, &Point::x);
  const auto with = [](std::vector<Point> points, const std::vector<Point>& more) {
    points.insert(points.end(), more.begin(), more.end());
    return points;
  };

  Plot errors(with(residuals, {{least.x, 0}}), "predicted", "true − predicted");
  errors.horizontal_rule(0);
  errors.dots(residuals, "first");
  const std::vector<Point> diagonal{{least.x, least.x}, {most.x, most.x}};
  Plot truths(with(pairs, diagonal), "predicted", "true");
  truths.line(diagonal, "rule");
  truths.dots(pairs, "first");
  return text("<div class='pair'>", errors.figure(text("Residuals of ", pairs.size(), " rows.")),
              truths.figure("A perfect model would put every row on the line."), "</div>\n");
}

}  // namespace hl::io
