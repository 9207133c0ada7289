// A model as ONNX.
#include "formats/export/onnx_layers.hpp"
#include "formats/model/json.hpp"
#include "hotloop/export.hpp"
#include "tensor/system.hpp"

namespace hl {

void export_onnx(const Sequential& model, const std::filesystem::path& path) {
  using io::onnx::Type;
  using io::onnx::Value;
  io::onnx::Graph graph;
  Value input = graph.input("input", Type::Float, model.input_width());
  if (model.input_scale() != 1.0F) {
    const Value scale =
        graph.node("Where", {graph.flag("raw"), graph.constant(std::vector{model.input_scale()}),
                             graph.constant(std::vector{1.0F})});
    input = graph.node("Mul", {input, scale});
  }
  graph.output("output", add_layers(graph, io::freeze(model, /*scales=*/false), input), Type::Float,
               model.output_width());
  write_atomically(path, graph.model({{"input_scale", io::Json(model.input_scale()).dump()}}));
}

}  // namespace hl
