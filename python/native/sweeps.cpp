// Sweeps of tables, and their preset `auto`.
#include "hotloop/atomic_file.hpp"
#include "hotloop/sweep.hpp"
#include "supervisor.hpp"
#include "table_settings.hpp"

namespace hl::python {
namespace {

nb::list leaderboard_of(const Sweep& sweep) {
  nb::list trials;
  for (const Trial& own : sweep.trials)
    trials.append(make("Trial", own.number, own.score, own.deviation, own.scores, object_of(own.settings)));
  return trials;
}

/// The fields of a hotloop.Sweep, with a native model or None.
nb::tuple search_table(const Table& table, const nb::dict& given, bool is_auto) {
  const Fields fields(given);
  std::vector<std::string> notes;
  const TableSettings fixed = table_settings_of(fields, notes);
  SweepSettings by_hand;
  AutoSettings automatic;
  const auto read_sizes = [&](auto& own) {
    fields.read("trials", own.trials);
    fields.read("folds", own.folds);
    fields.read("ensemble", own.ensemble);
  };
  read_sizes(by_hand);
  read_sizes(automatic);
  fields.read("search", by_hand.search);
  fields.read("time_limit", automatic.time_limit);
  std::filesystem::path report;
  fields.read("report", report);

  Supervisor supervisor(fields["stop"]);
  auto run = run_of<SweepRun>(fields);
  run.stop = supervisor.stop();
  run.explain = !report.empty();
  const nb::object on_progress = fields["on_progress"];
  run.on_progress = [&](double done) {
    supervisor.poll([&] {
      if (!on_progress.is_none()) call_python(on_progress, done);
    });
  };

  const Sweep sweep = supervisor.run([&] {
    if (!report.empty()) require_writable(report);
    Sweep done = is_auto ? auto_table(table, fixed, automatic, run) : sweep_table(table, fixed, by_hand, run);
    if (done.training && !report.empty()) write_report(done, table, report);
    return done;
  });
  supervisor.rethrow();
  notes.insert(notes.begin(), sweep.notes.begin(), sweep.notes.end());
  return nb::make_tuple(sweep.training ? nb::cast(sweep.training->model) : nb::none(),
                        keyword_for(sweep.measure), sweep.validation, object_of(sweep.score),
                        leaderboard_of(sweep), sweep.chosen, sweep.resumed, strings_of(notes), sweep.stopped);
}

}  // namespace

void bind_sweeps(nb::module_& module) { module.def("search_table", search_table); }

}  // namespace hl::python
