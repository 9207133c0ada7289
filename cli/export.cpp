#include "hotloop/export.hpp"

#include "arguments.hpp"
#include "formats/model/members.hpp"
#include "output.hpp"
#include "tabular/model/table_file.hpp"

namespace hl::cli {

int export_model(const Arguments& arguments) {
  if (arguments.onnx.empty() && arguments.c_header.empty())
    throw ValueError("export needs --onnx FILE or --c-header FILE");
  check_outputs({{"--onnx", arguments.onnx}, {"--c-header", arguments.c_header}},
                {{"the model", arguments.model}});
  const auto write = [&](const auto& model) {
    if (!arguments.c_header.empty()) export_c_header(model, arguments.c_header, arguments.prefix);
    if (!arguments.onnx.empty()) export_onnx(model, arguments.onnx);
  };
  const io::Archive archive(arguments.model);
  if (io::has_encoder(archive)) {
    write(io::get_table_model(archive));
  } else {
    write(io::get_model(archive, Device::cpu()));
  }
  return Success;
}

}  // namespace hl::cli
