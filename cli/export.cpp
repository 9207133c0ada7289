#include "hotloop/export.hpp"

#include "arguments.hpp"
#include "hotloop/error.hpp"
#include "output.hpp"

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
  std::visit(write, load_any_model(arguments.model));
  return Success;
}

}  // namespace hl::cli
