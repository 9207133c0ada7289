#include "tensor/census.hpp"

#include <charconv>
#include <sstream>
#include <string_view>

#include "tensor/text.hpp"

namespace hl::gpu {
namespace {

std::string version_name(int version) { return text(version / 1000, ".", version % 1000 / 10); }

/// What a build has for one GPU.
struct Code {
  bool machine_code = false;
  bool ptx = false;
};

Code code_for(int architecture, const std::string& architectures) {
  Code code;
  std::istringstream list(architectures);
  for (std::string entry; std::getline(list, entry, ',');) {
    int built = 0;
    const auto [end, error] = std::from_chars(entry.data(), entry.data() + entry.size(), built);
    if (error != std::errc()) return {.machine_code = true};  // Such as "all", which leaves the list to nvcc.
    // 90a serves that GPU alone, and 100f its family.
    const std::string_view suffix(end);
    const bool same_family = built / 10 == architecture / 10;
    if (built > architecture || (suffix.starts_with('a') && built != architecture) ||
        (suffix.starts_with('f') && !same_family))
      continue;
    code.machine_code = code.machine_code || (same_family && !suffix.ends_with("-virtual"));
    code.ptx = code.ptx || !suffix.ends_with("-real");
  }
  return code;
}

std::string obstacle_of(const Properties& gpu, const Software& software) {
  constexpr int kOldest = 75;
  const Code code = code_for(gpu.architecture, software.architectures);
  if (code.machine_code || (code.ptx && software.driver_version >= software.toolkit_version)) {
    return gpu.has_memory_pools ? ""
                                : text(gpu.name,
                                       " has no memory pools (cudaMallocAsync), which hotloop needs. Some "
                                       "vGPU profiles lack them");
  }
  const std::string subject =
      text(gpu.name, " has compute capability ", gpu.architecture / 10, ".", gpu.architecture % 10);
  if (gpu.architecture < kOldest) return text(subject, ", and hotloop needs 7.5");
  const std::string rebuild = text("build hotloop with -DCMAKE_CUDA_ARCHITECTURES=", gpu.architecture);
  if (!code.ptx)
    return text(subject, ", and this build has code only for ", software.architectures, "; ", rebuild);
  return text(subject, ", for which this build has only PTX of CUDA ", version_name(software.toolkit_version),
              ", and the driver is for ", version_name(software.driver_version), "; update the driver, or ",
              rebuild);
}

}  // namespace

Census take_census(const std::vector<Properties>& gpus, const Software& software) {
  const int needed = software.toolkit_version / 1000;
  if (software.driver_version == 0)
    return {.why_none = text("no NVIDIA driver for CUDA ", needed, " was found")};
  if (gpus.empty() && software.driver_version / 1000 < needed) {
    return {.why_none = text("the NVIDIA driver is for CUDA ", version_name(software.driver_version),
                             ", and this build needs one for CUDA ", needed, "; update the driver"),
            .passes_over = true};
  }
  Census found;
  for (const Properties& gpu : gpus) {
    found.obstacles.push_back(obstacle_of(gpu, software));
    if (found.obstacles.back().empty()) found.usable.push_back(static_cast<int>(found.obstacles.size()) - 1);
  }
  found.passes_over = !gpus.empty() && found.usable.empty();
  if (found.usable.empty()) found.why_none = gpus.empty() ? "no GPU was found" : found.obstacles.front();
  return found;
}

}  // namespace hl::gpu
