// What the bindings of tables, of their training and of sweeps share.
#pragma once

#include "hotloop/table_training.hpp"
#include "module.hpp"

namespace hl::python {

ReadOptions read_options_of(const nb::dict& given);
/// `notes` gets those on the validation file once that is read, and must live until then.
TableSettings table_settings_of(const Fields& fields, std::vector<std::string>& notes);
/// Under the keywords of hotloop.train_table.
nb::dict object_of(const TableSettings& settings);
/// A hotloop.Score, or None.
nb::object object_of(const std::optional<Score>& score);

nb::list strings_of(const std::vector<std::string>& texts);

/// Python spells "log-loss" and "weight-decay" with underscores.
std::string keyword_for(std::string name);
Metric metric_named(std::string name);

/// Reads what a TableRun and a SweepRun have in common.
template <class Run>
Run run_of(const Fields& fields) {
  Run run{.device = device_named(convert<std::string>(fields["device"], "device"))};
  fields.read("executor", run.executor, parse_executor);
  fields.read("precision", run.precision, parse_precision);
  fields.read("out", run.out);
  fields.read("resume", run.resume);
  return run;
}

}  // namespace hl::python
