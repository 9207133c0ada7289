// What a sweep adds to the report: its leaderboard, and the score against each setting.
#include "tabular/report/report.hpp"

#include <algorithm>
#include <cmath>

#include "hotloop/error.hpp"
#include "hotloop/sweep.hpp"
#include "tabular/report/judgement.hpp"
#include "tabular/report/plot.hpp"
#include "tabular/search/axis.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

using io::escape_html;
using io::Plot;
using io::Point;
using io::rounded;

constexpr std::size_t kMostRows = 20;
constexpr std::size_t kMostPoints = 2000;

bool is_chosen(const Sweep& sweep, const Trial& trial) {
  return std::ranges::count(sweep.chosen, trial.number) > 0;
}

std::string share_in_model(const Sweep& sweep, const Trial& trial) {
  if (!sweep.training || !is_chosen(sweep, trial)) return "";
  double share = 0.0;
  for (std::size_t i = 0; i < sweep.chosen.size(); ++i)
    share += sweep.chosen[i] == trial.number ? sweep.training->model.weights()[i] : 0.0;
  return text(std::llround(100 * share), " %");
}

std::string leaderboard(const Sweep& sweep) {
  std::string html = text("<div class='wide'><table class='board'><tr><th>rank</th><th>trial</th><th>",
                          sweep.measure, "</th><th>deviation</th><th>in the model</th>");
  for (const std::string& name : sweep.searched) html += text("<th>", name, "</th>");
  html += "</tr>\n";
  for (std::size_t rank = 0; rank < sweep.trials.size(); ++rank) {
    const Trial& trial = sweep.trials[rank];
    if (rank >= kMostRows && !is_chosen(sweep, trial)) continue;
    const bool diverged = std::isnan(trial.score);
    html += text("<tr><td>", rank + 1, "</td><td>", trial.number, "</td><td>",
                 diverged ? "diverged" : rounded(trial.score), "</td><td>",
                 diverged ? "" : rounded(trial.deviation), "</td><td class='second'>",
                 share_in_model(sweep, trial), "</td>");
    for (const std::string& value : trial.values) html += text("<td>", escape_html(value), "</td>");
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

/// Leaves out trials that diverged, and those so far behind that they would squeeze the others into a line.
std::vector<const Trial*> trials_to_plot(const Sweep& sweep) {
  std::vector<const Trial*> trials;
  for (const Trial& trial : sweep.trials) {
    if (!std::isnan(trial.score) && trials.size() < kMostPoints) trials.push_back(&trial);
  }
  const auto behind = [&](const Trial* trial) { return std::abs(trial->score - sweep.trials[0].score); };
  const double usual = behind(trials[trials.size() * 3 / 4]);
  if (usual > 0.0) std::erase_if(trials, [&](const Trial* trial) { return behind(trial) > 5 * usual; });
  return trials;
}

/// The different values in order: by size if they are numbers, and else the shortest first.
std::vector<std::string> values_of(const std::vector<const Trial*>& trials, std::size_t axis) {
  std::vector<std::string> values;
  values.reserve(trials.size());
  for (const Trial* trial : trials) values.push_back(trial->values[axis]);
  std::ranges::sort(values, {}, [](const std::string& value) {
    return std::tuple(io::number_spelled(value).value_or(HUGE_VAL), value.size(), value);
  });
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

std::string score_plot(const Sweep& sweep, const std::vector<const Trial*>& trials, std::size_t axis) {
  const std::vector<std::string> values = values_of(trials, axis);
  const std::optional<double> least = io::number_spelled(values.front());
  const std::optional<double> most = io::number_spelled(values.back());
  const bool is_named = values.size() <= 6 || !least || !most;
  // Values that were drawn evenly have their median near the middle, and the others well below it.
  const double median = io::number_spelled(values[values.size() / 2]).value_or(0);
  const bool logarithmic =
      !is_named && io::is_logarithmic(least.value_or(0), most.value_or(0)) && median < most.value_or(0) / 3;
  std::vector<Point> all;
  std::vector<Point> chosen;
  std::vector<Point> others;
  for (const Trial* trial : trials) {
    const std::string& value = trial->values[axis];
    double x = io::number_spelled(value).value_or(0.0);
    if (logarithmic) x = std::log10(x);
    // Trials with the same value stand a little apart.
    if (is_named) {
      x = static_cast<double>(std::ranges::find(values, value) - values.begin()) +
          0.3 * (std::fmod(static_cast<double>(trial->number) * 0.618, 1.0) - 0.5);
    }
    all.push_back({x, trial->score});
    (is_chosen(sweep, *trial) ? chosen : others).push_back(all.back());
  }
  const std::string& name = sweep.searched[axis];
  Plot plot = is_named
                  ? Plot(all, values, name, sweep.measure)
                  : Plot(all, name, sweep.measure, logarithmic ? Plot::Scale::Powers : Plot::Scale::Even);
  plot.dots(others, "first");
  plot.dots(chosen, "second chosen");
  return text("<figure>", plot.svg(), "</figure>\n");
}

std::string section(const Sweep& sweep) {
  const std::vector<const Trial*> trials = trials_to_plot(sweep);
  std::string html = text(
      "<h2>Leaderboard</h2>\n<p class='soft'>The mean and standard deviation over ",
      sweep.trials[0].scores.size(), " held-out folds",
      sweep.trials.size() > kMostRows ? text(", for the best ", kMostRows, " trials and those in the model")
                                      : "",
      ".</p>\n", leaderboard(sweep), "<h2>Score against each setting</h2>\n",
      "<p class='soft'>A dot is a trial, and <b class='second'>these</b> are in the model.");
  if (trials.size() < sweep.trials.size())
    html += text(" Not shown, as diverged or far behind: ", sweep.trials.size() - trials.size(), ".");
  html += "</p>\n<div class='pair'>";
  for (std::size_t axis = 0; axis < sweep.searched.size(); ++axis) html += score_plot(sweep, trials, axis);
  html += "</div>\n";
  if (sweep.chosen.size() == 1) return html;
  return html +
         "<p class='soft'>Below, the curves and the settings are those of the ensemble's first member.</p>\n";
}

}  // namespace

void write_report(const Sweep& sweep, const Table& table, const std::filesystem::path& path,
                  const std::optional<Table>& test) {
  if (!sweep.training) throw ValueError("write_report: the sweep has no model");
  const double score = sweep.validation;
  const std::string title = sweep.measure == "loss" ? "loss" : io::title_of(parse_metric(sweep.measure));
  std::string tiles = io::tile(
      sweep.measure == "accuracy" ? rounded(100 * score) + " %" : rounded(score),
      text("cross-validated ", title, ", allowing for the choice among ", sweep.trials.size(), " trials"));
  if (sweep.chosen.size() > 1) tiles += io::tile(text(sweep.chosen.size()), "members");
  io::write_page(*sweep.training, table, path, test,
                 {tiles, section(sweep), sweep.held_out.rows() > 0 ? &sweep.held_out : nullptr,
                  sweep.fold_training ? &*sweep.fold_training : nullptr,
                  /*is_flattered=*/!sweep.score});
}

}  // namespace hl
