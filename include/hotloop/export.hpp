// Models for use without hotloop, in evaluation mode and fp32. docs/files.md shows how each takes its inputs.
// These throw ValueError, before writing, for a hand-written Layer and the other cases listed there.
#pragma once

#include <filesystem>
#include <string>

#include "hotloop/table_model.hpp"

namespace hl {

/// A model with an input scale also has the optional input `raw`, which says to apply it.
void export_onnx(const Sequential& model, const std::filesystem::path& path);
/// With the preprocessing.
void export_onnx(const TableModel& model, const std::filesystem::path& path);

/// C99 that also compiles as C++. `prefix` begins every name that the header defines. PREFIX_predict applies
/// the model's input scale, and PREFIX_forward does not.
void export_c_header(const Sequential& model, const std::filesystem::path& path,
                     const std::string& prefix = "model");
/// With the preprocessing.
void export_c_header(const TableModel& model, const std::filesystem::path& path,
                     const std::string& prefix = "model");

}  // namespace hl
