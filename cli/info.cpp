#include <iostream>

#include "arguments.hpp"
#include "hotloop/gpu.hpp"
#include "hotloop/model_file.hpp"
#include "output.hpp"

namespace hl::cli {
namespace {

std::string describe_driver() {
  const int version = gpu::driver_version();
  return version == 0 ? "none" : text("for CUDA ", version / 1000, ".", version % 1000 / 10);
}

Json describe(Device device) {
  Json own{{"device", to_string(device)}, {"name", device.name()}};
  own["executors"] = Json::array({"eager"});
  own["precisions"] = Json::array({"fp32", "bf16"});
  if (device.is_cpu()) return own;
  const gpu::Properties& properties = gpu::properties(device);
  const int architecture = properties.architecture;
  own["compute_capability"] = text(architecture / 10, ".", architecture % 10);
  own["memory_mib"] = properties.memory_bytes >> 20;
  own["precisions"] = architecture < 80 ? Json::array({"fp32"}) : Json::array({"fp32", "tf32", "bf16"});
  own["executors"].push_back("graph");
  const std::string problem =
      architecture < 80 ? "it needs compute capability 8.0" : gpu::compiler_problem(device);
  if (problem.empty()) own["executors"].push_back("fused");
  if (!problem.empty()) own["why_not_fused"] = problem;
  return own;
}

std::string spelled(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
  if (!value.is_array()) return value.is_string() ? value.get<std::string>() : value.dump();
  std::string list;
  for (const Json& item : value) list += (list.empty() ? "" : ", ") + spelled(item);
  return list;
}

void print_fields(const Json& fields, const std::string& indent) {
  for (const auto& [key, value] : fields.items()) {
    if (key == "devices") {
      for (const Json& device : value) print_fields(device, "  ");
      continue;
    }
    std::string name = key;
    std::ranges::replace(name, '_', ' ');
    std::cout << (key == "device" ? "" : indent) << name << ": " << spelled(value) << '\n';
  }
}

}  // namespace

int info(const Arguments& arguments) {
  Json result{{"version", HOTLOOP_VERSION},
              {"built_with_cuda", gpu::is_built_with_cuda()},
              {"driver", describe_driver()},
              {"gpus", Device::gpu_count()}};
  const gpu::Census& census = gpu::census();
  if (census.usable.empty()) result["why_no_gpu"] = census.why_none;
  for (std::size_t index = census.usable.empty() ? 1 : 0; index < census.obstacles.size(); ++index) {
    if (!census.obstacles[index].empty())
      result["why_not_other_gpus"].push_back(text("cuda:", index, ": ", census.obstacles[index]));
  }
  result["devices"].push_back(describe(Device::cpu()));
  for (const int index : census.usable) result["devices"].push_back(describe(Device::cuda(index)));
  result["reads"] = Json::array({"CSV", "TSV", "NPY", "NPZ", "IDX", "gzip"});
  result["exports"] = Json::array({"ONNX", "C header"});
  result["model_format_version"] = kFormatVersion;
  if (arguments.json) {
    print_json(result);
  } else {
    print_fields(result, "");
  }
  return Success;
}

}  // namespace hl::cli
