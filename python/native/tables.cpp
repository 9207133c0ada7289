// Tables and their models.
#include <algorithm>

#include "hotloop/atomic_file.hpp"
#include "hotloop/export.hpp"
#include "hotloop/table_training.hpp"
#include "recipe.hpp"
#include "supervisor.hpp"
#include "tensors.hpp"

namespace hl::python {
namespace {

using std::filesystem::path;

char character(const std::string& given) {
  if (given.size() != 1)
    throw ValueError("a separator or decimal mark is one ASCII character, but got '" + given + "'");
  return given.front();
}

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
  return options;
}

/// Calls `visit(name, field)` for each setting but the task.
template <class Settings, class Visit>
void for_each_field(Settings& own, Visit visit) {
  visit("target", own.target);
  visit("drop", own.drop);
  for_each_setting([&](std::string name, auto member) {
    std::ranges::replace(name, '-', '_');
    visit(name.c_str(), own.*member);
  });
}

nb::list strings_of(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& one : texts) list.append(str_of(one));
  return list;
}

nb::object score_object(const Score& score) {
  return make("Score", score.rows, score.unseen, score.accuracy, score.rmse, score.mae);
}

/// The fields of a hotloop.TableTraining, with a native model.
nb::tuple train(const Table& table, const nb::dict& given) {
  const Fields fields(given);
  TableSettings settings;
  for_each_field(settings, [&](const char* name, auto& field) { fields.read(name, field); });
  fields.read("task", settings.task, parse_task);

  Supervisor supervisor(fields["stop"]);
  TableRun run{.device = device_named(convert<std::string>(fields["device"], "device")),
               .stop = supervisor.stop()};
  fields.read("executor", run.executor, parse_executor);
  fields.read("precision", run.precision, parse_precision);
  fields.read("out", run.out);
  fields.read("resume", run.resume);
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
      score = done.model.evaluate(table, done.validation_rows, {.device = done.device});
    if (!report.empty()) write_report(done, table, report);
    return done;
  });
  supervisor.rethrow();

  nb::dict chosen;
  for_each_field(training.settings, [&](const char* name, const auto& field) { chosen[name] = field; });
  chosen["task"] = to_string(training.settings.task);
  return nb::make_tuple(training.model, score ? score_object(*score) : nb::none(), chosen,
                        strings_of(training.notes), object_of(training.epochs), training.best_epoch,
                        training.stopped, training.seconds);
}

PredictOptions on(const std::string& device) { return {.device = Device::parse(device)}; }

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
             return score_object(interruptible([&] { return self.evaluate(table, on(device)); }));
           })
      .def("export_onnx", nb::overload_cast<const TableModel&, const path&>(&export_onnx), Released())
      .def("export_c_header",
           nb::overload_cast<const TableModel&, const path&, const std::string&>(&export_c_header),
           Released());
}

}  // namespace hl::python
