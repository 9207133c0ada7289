#include "fused/source.hpp"

#include <span>

#include "kernels/custom/custom.hpp"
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

/// Gives the names of structs in the program, and collects the definitions of users' ones.
struct Names {
  std::string definitions;

  std::string operator()(std::monostate /*none*/) const { return "int"; }
  std::string operator()(const SeededDropout& /*dropout*/) const { return "SeededDropout"; }
  template <class... Structs>
  std::string operator()(const std::variant<Structs...>& any) {
    if constexpr ((std::is_same_v<Structs, Custom> || ...)) {
      if (const auto* own = std::get_if<Custom>(&any)) {
        const std::string alias = text("Function", definitions.size());
        definitions += custom::definition(*own->function, alias);
        if (std::is_same_v<std::variant<Structs...>, AnyActivation>)
          return text("OffZero<custom::", alias, ">");
        if (std::is_same_v<std::variant<Structs...>, AnyRule>)
          return text("math::CustomRule<custom::", alias, ">");
        return text("custom::", alias);
      }
    }
    return text("math::", name_of(any));
  }
};

std::string initializer_of(const Network& network) {
  std::vector<std::string> ops;
  for (const Op& op : std::span(network.ops, static_cast<std::size_t>(network.op_count)))
    ops.push_back(braces(op.kind, op.level, op.setting, op.needs, op.other));
  return braces(network.layers, braces(list_of(network.widths)), braces(list_of(network.weight_offset)),
                braces(list_of(network.bias_offset)), braces(list_of(network.weight_group)),
                braces(list_of(network.bias_group)), network.vectors, braces(list_of(network.vector_level)),
                network.op_count, braces(list_of(ops)), network.fourier_inputs, network.fourier_offset,
                braces(network.stage.features, network.stage.keys, network.stage.sums, network.stage.blocks),
                network.inputs_first);
}

/// With one more at the end, since an array cannot be empty.
template <class Item, class Initializer>
std::string device_array(const char* type, const char* name, const std::vector<Item>& items,
                         Initializer initializer) {
  std::string list;
  for (const Item& item : items) list += text(initializer(item), ",\n");
  return text("__device__ const ", type, " ", name, "[]{", list, "{}};\n");
}

std::string constants_of(const Stage& stage) {
  u32 kinds = 0;
  bool has_even_widths = true;
  for (const Table& table : stage.tables) {
    kinds |= 1U << table.kind();
    has_even_widths = has_even_widths && table.width % 2 == 0;
  }
  const auto copy = [](const Copy& own) {
    return braces(own.kind, own.column, own.to, own.count, own.first, own.inputs, own.frequencies,
                  own.offset);
  };
  const auto table = [](const Table& own) {
    const math::GridLevel& level = own.level;
    return braces(own.dimensions, own.smoothstep,
                  braces(text(std::hexfloat, level.scale, "F"), level.resolution, level.first, level.entries,
                         level.dense),
                  own.key, own.feature, own.width, own.offset, own.group, own.is_sparse, own.first_sum,
                  own.first_block);
  };
  return device_array("Copy", "kCopies", stage.copies, copy) +
         device_array("Table", "kTables", stage.tables, table) +
         device_array("ColumnPair", "kPairs", stage.pairs,
                      [](ColumnPair own) { return braces(own.table, own.column); }) +
         constant("int", "kTableCount", braces(stage.tables.size())) +
         constant("u32", "kTableKinds", braces(kinds)) +
         constant("bool", "kHasEvenWidths", braces(has_even_widths));
}

}  // namespace

Sources program_sources(const Model& model, const Layout& layout, DataFormat format, const Hardware& hardware,
                        bool keeps_gradients) {
  const bool trains = layout.resident || (layout.stream ? layout.stream->trains : layout.rows.trains);
  Names names;
  std::vector<std::string> functions;
  functions.reserve(model.functions.size());
  for (const AnyFunction& function : model.functions) functions.push_back(std::visit(names, function));
  const std::string loss = names(model.loss);
  const std::string rule = names(model.rule);

  std::string source =
      text("#include \"fused/common/types.hpp\"\n", names.definitions, "namespace hl::fused {\n");
  source += constant("bool", "kHopper", braces(hardware.hopper));
  source += constant("Network", "kNetwork", initializer_of(model.network));
  source += text("using Functions = TypeList<", list_of(functions), ">;\n");
  source += text("using Launch = ", layout.for_population ? "PopulationArguments" : "Arguments", ";\n");
  source += text("using Loss = ", loss, ";\n");
  source += constant("bool", "kHasRowWeights", braces(format.has_weights));
  source += constant("bool", "kWeighsRows", braces(format.has_weights || weighs_rows(model.loss)));
  source += constant("bool", "kAverages", braces(model.averages));
  source += text("using Rule = ", rule, ";\n");
  source += text("using Schedule = math::", name_of(model.schedule), ";\n");
  source += text("using Input = ", type_name(format.inputs), ";\n");
  source += text("using Target = ", type_name(format.targets), ";\n");
  source += constant("bool", "kAlignedInputs", braces(format.aligned));
  source += constant("bool", "kExpandsInputs", braces(format.expands));
  source += constant("bool", "kPacksForGroups", braces(layout.stream && layout.stream->by_groups));

  const auto include = [](const char* name) { return text("#include \"fused/", name, ".cuh\"\n"); };
  const auto with = [&](const std::string& pass, const std::string& update) {
    const std::string keeps = constant("bool", "kKeepsGradients", braces(keeps_gradients || model.clips));
    Sources sources{source + "}\n" + pass, source + keeps + "}\n" + include("common/pack_kernel"), "",
                    trains};
    if (model.network.stage.features > 0) {
      sources.stage = text(source, keeps, constants_of(model.stage), "}\n", include("stage/forward_kernels"),
                           trains ? include("stage/update_kernels") : "");
    }
    if (!trains) return sources;
    sources.rest += update;
    if (model.clips) sources.rest += include("common/apply_kernel");
    if (layout.for_population) sources.rest += include("common/validation_kernel");
    return sources;
  };
  if (layout.resident) {
    source += constant("ResidentPlan", "kResident", braces("kNetwork", layout.resident->bands));
    return with(include("resident/resident_kernel"), "");
  }
  if (const std::optional<StreamPlan>& stream = layout.stream) {
    source +=
        constant("StreamPlan", "kStream",
                 braces("kNetwork", trains, stream->warps, stream->stack, stream->blocks_per_multiprocessor,
                        stream->by_groups, stream->learners, stream->keeps_values, stream->holds_weights));
    const char* products = !stream->holds_weights ? "stream/by_chunks"
                           : stream->by_groups    ? "stream/by_groups"
                                                  : "stream/by_warps";
    return with(
        include(products) + include("stream/stream_kernel"),
        (stream->holds_weights ? "" : include("stream/gradient_kernel")) + include("stream/update_kernel"));
  }
  const RowsPlan& rows = layout.rows;
  const WeightsPlan& weights = layout.weights;
  source += constant("RowsPlan", "kRows",
                     braces("kNetwork", trains, rows.cluster, rows.warps, rows.strips, rows.ring, rows.spills,
                            rows.split_levels, rows.signals));
  if (trains)
    source +=
        constant("WeightsPlan", "kWeights", braces(weights.patch_rows, weights.patch_columns, weights.warps));
  return with(include("rows/rows_kernel"), include("rows/weights_kernel"));
}

}  // namespace hl::fused
