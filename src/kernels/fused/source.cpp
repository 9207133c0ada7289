#include "kernels/fused/source.hpp"

#include "tensor/text.hpp"

namespace hl::fused {
namespace {

template <class Values>
std::string list_of(const Values& values) {
  std::string items;
  for (const auto& value : values) items += text(items.empty() ? "" : ", ", value);
  return items;
}

template <class First, class... Rest>
std::string braces(const First& first, const Rest&... rest) {
  return text(std::boolalpha, "{", first, text(std::boolalpha, ", ", rest)..., "}");
}

const char* type_name(DType dtype) {
  return dtype == DType::F32    ? "float"
         : dtype == DType::BF16 ? "math::Bf16"
         : dtype == DType::I32  ? "math::i32"
                                : "math::u8";
}

std::string constant(const char* type, const char* name, const std::string& value) {
  return text("constexpr ", type, " ", name, value, ";\n");
}

}  // namespace

std::string program_source(const Model& model, const Layout& layout, DataFormat format,
                           const Hardware& hardware) {
  const Network& network = model.network;
  const bool trains = layout.stream ? layout.stream->trains : layout.rows.trains;
  std::vector<std::string> activations;
  activations.reserve(model.activations.size());
  for (const AnyActivation& activation : model.activations)
    activations.push_back(text("math::", name_of(activation)));

  std::string source = "#include \"kernels/fused/types.hpp\"\nnamespace hl::fused {\n";
  source += constant("bool", "kHopper", braces(hardware.hopper));
  source += constant("Network", "kNetwork",
                     braces(network.layers, braces(list_of(network.widths)),
                            braces(list_of(network.weight_offset)), braces(list_of(network.bias_offset))));
  source += text("using Activations = TypeList<", list_of(activations), ">;\n");
  source += text("using Loss = math::", name_of(model.loss), ";\n");
  source += text("using Rule = math::", name_of(model.rule), ";\n");
  source += text("using Schedule = math::", name_of(model.schedule), ";\n");
  source += text("using Input = ", type_name(format.inputs), ";\n");
  source += text("using Target = ", type_name(format.targets), ";\n");
  source += constant("bool", "kAlignedInputs", braces(format.aligned));

  if (const std::optional<StreamPlan>& stream = layout.stream) {
    source +=
        constant("StreamPlan", "kStream",
                 braces("kNetwork", trains, stream->warps, stream->stack, stream->blocks_per_multiprocessor));
    source += "}\n#include \"kernels/fused/stream_kernel.cuh\"\n";
    return trains ? source + "#include \"kernels/fused/stream_update.cuh\"\n" : source;
  }
  const RowsPlan& rows = layout.rows;
  const WeightsPlan& weights = layout.weights;
  source += constant("RowsPlan", "kRows",
                     braces("kNetwork", trains, rows.takes_labels, rows.cluster, rows.warps, rows.strips,
                            rows.ring, rows.spills));
  if (trains)
    source +=
        constant("WeightsPlan", "kWeights", braces(weights.patch_rows, weights.patch_columns, weights.warps));
  source += "}\n#include \"kernels/fused/rows_kernel.cuh\"\n";
  return trains ? source + "#include \"kernels/fused/weights_kernel.cuh\"\n" : source;
}

}  // namespace hl::fused
