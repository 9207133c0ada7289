// Tables and their models.
#include "hotloop/atomic_file.hpp"
#include "hotloop/export.hpp"
#include "hotloop/importance.hpp"
#include "recipe.hpp"
#include "supervisor.hpp"
#include "table_settings.hpp"
#include "tensors.hpp"

namespace hl::python {
namespace {

using std::filesystem::path;

/// The fields of a hotloop.TableTraining, with a native model.
nb::tuple train(const Table& table, const nb::dict& given) {
  const Fields fields(given);
  std::vector<std::string> notes;
  const TableSettings settings = table_settings_of(fields, notes);
  Supervisor supervisor(fields["stop"]);
  auto run = run_of<TableRun>(fields);
  run.stop = supervisor.stop();
  run.on_progress = [&] { supervisor.poll(); };
  const nb::object on_epoch = fields["on_epoch"];
  if (!on_epoch.is_none())
    run.on_epoch = [&](const Epoch& epoch) {
      supervisor.call([&] { call_python(on_epoch, object_of(epoch)); });
    };
  path report;
  fields.read("report", report);

  std::optional<Score> score;
  const TableTraining training = supervisor.run([&] {
    if (!report.empty()) require_writable(report);
    TableTraining done = train_table(table, settings, run);
    if (done.stopped) return done;
    if (!done.validation_rows.empty())
      score = done.model.evaluate(done.validation_table.value_or(table), done.validation_rows,
                                  {.device = done.device});
    if (!report.empty()) write_report(done, table, report);
    return done;
  });
  supervisor.rethrow();

  notes.insert(notes.begin(), training.notes.begin(), training.notes.end());
  return nb::make_tuple(training.model, object_of(score), object_of(training.settings), strings_of(notes),
                        object_of(training.epochs), training.best_epoch, training.stopped, training.seconds);
}

PredictOptions on(const std::string& device) { return {.device = Device::parse(device)}; }

nb::list importance(const TableModel& model, const Table& table, const std::string& device,
                    const nb::dict& given) {
  const Fields fields(given);
  ImportanceOptions options{.predicting = on(device)};
  fields.read("metric", options.metric, metric_named);
  fields.read("repeats", options.repeats);
  fields.read("seed", options.seed);
  nb::list ranked;
  for (const Importance& own : interruptible([&] { return permutation_importance(model, table, options); }))
    ranked.append(make("Importance", str_of(own.column), own.mean, own.deviation));
  return ranked;
}

}  // namespace

void bind_tables(nb::module_& module) {
  nb::class_<Table>(module, "Table")
      .def_prop_ro("notes", [](const Table& self) { return strings_of(self.notes()); })
      .def_prop_ro("types", [](const Table& self) {
        nb::list types;
        for (const Column& column : self.columns()) types.append(to_string(column.type()));
        return types;
      });
  module.def("missing_spellings", [] { return strings_of(usual_missing_spellings()); });
  module.def("read_table", [](const path& file, const nb::dict& given) {
    const ReadOptions options = read_options_of(given);
    return released([&] { return read_table(file, options); });
  });
  module.def("train_table", train);

  nb::class_<TableModel>(module, "TableModel")
      .def_static(
          "load", [](const path& file) { return TableModel::load(file); }, Released())
      .def("save", &TableModel::save, Released())
      .def_prop_ro("target", [](const TableModel& self) { return str_of(self.encoder().target().name); })
      .def_prop_ro("targets",
                   [](const TableModel& self) {
                     nb::list names;
                     for (const TargetColumn& column : self.encoder().targets())
                       names.append(str_of(column.name));
                     return names;
                   })
      .def_prop_ro("calibrated", [](const TableModel& self) { return self.calibration().rows > 0; })
      .def_prop_ro("task", [](const TableModel& self) { return to_string(self.encoder().target().task); })
      .def_prop_ro("classes",
                   [](const TableModel& self) { return strings_of(self.encoder().target().classes); })
      .def_prop_ro("columns",
                   [](const TableModel& self) {
                     nb::list names;
                     for (const InputColumn& column : self.encoder().columns())
                       names.append(str_of(column.name));
                     return names;
                   })
      .def("read",
           [](const TableModel& self, const path& file, const nb::dict& given) {
             const ReadOptions options = read_options_of(given);
             return released([&] { return self.encoder().read(file, options); });
           })
      .def("predict",
           [](const TableModel& self, const Table& table, const std::string& device) {
             return strings_of(interruptible([&] { return self.predict(table, on(device)); }));
           })
      .def("probabilities",
           [](const TableModel& self, const Table& table, const std::string& device) {
             return numpy_object(interruptible([&] { return self.probabilities(table, on(device)); }));
           })
      .def_prop_ro("members", &TableModel::members)
      .def("spread",
           [](const TableModel& self, const Table& table, const std::string& device) {
             return numpy_object(interruptible([&] { return self.spread(table, on(device)); }));
           })
      .def("evaluate",
           [](const TableModel& self, const Table& table, const std::string& device) {
             return object_of(interruptible([&] { return self.evaluate(table, on(device)); }));
           })
      .def("importance", importance)
      .def("margins", &TableModel::margins)
      .def("export_onnx", nb::overload_cast<const TableModel&, const path&>(&export_onnx), Released())
      .def("export_c_header",
           nb::overload_cast<const TableModel&, const path&, const std::string&>(&export_c_header),
           Released());
}

}  // namespace hl::python
