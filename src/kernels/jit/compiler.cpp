#include "kernels/jit/compiler.hpp"

#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "hotloop/error.hpp"
#include "hotloop/gpu.hpp"
#include "kernels/jit/disk_cache.hpp"
#include "kernels/jit/headers.hpp"
#include "tensor/shared_library.hpp"
#include "tensor/system.hpp"
#include "tensor/text.hpp"

namespace hl::jit {
namespace {

class Nvrtc {
  SharedLibrary library_{{text("libnvrtc.so.", CUDART_VERSION / 1000),
                          text(HOTLOOP_CUDA_LIBRARY_DIR, "/libnvrtc.so.", CUDART_VERSION / 1000)}};

 public:
  static const Nvrtc& get() {
    static const Nvrtc loaded;
    return loaded;
  }

  void check(nvrtcResult status, const char* what) const {
    if (status != NVRTC_SUCCESS) throw DeviceError(text(what, ": ", nvrtcGetErrorString(status)));
  }

  // NOLINTBEGIN(readability-identifier-naming)
  HL_IMPORT(library_, nvrtcCompileProgram);
  HL_IMPORT(library_, nvrtcCreateProgram);
  HL_IMPORT(library_, nvrtcDestroyProgram);
  HL_IMPORT(library_, nvrtcGetCUBIN);
  HL_IMPORT(library_, nvrtcGetCUBINSize);
  HL_IMPORT(library_, nvrtcGetErrorString);
  HL_IMPORT(library_, nvrtcGetNumSupportedArchs);
  HL_IMPORT(library_, nvrtcGetProgramLog);
  HL_IMPORT(library_, nvrtcGetProgramLogSize);
  HL_IMPORT(library_, nvrtcGetSupportedArchs);
  HL_IMPORT(library_, nvrtcVersion);
  // NOLINTEND(readability-identifier-naming)

  /// As in "13.0".
  [[nodiscard]] std::string version() const {
    int major = 0;
    int minor = 0;
    check(nvrtcVersion(&major, &minor), "nvrtcVersion");
    return text(major, ".", minor);
  }

 private:
  /// NVRTC opens this library by name when it compiles, and does not look beside itself.
  Nvrtc() {
    const std::string name = text("libnvrtc-builtins.so.", version());
    const SharedLibrary builtins({name, text(library_.folder_of("nvrtcVersion"), "/", name)});
  }
};

std::vector<std::string> options_for(int architecture, Math math) {
  // A real architecture gives machine code; PTX could be too new for the driver. sm_90a adds wgmma.
  std::vector<std::string> options{
      text("--gpu-architecture=sm_", architecture, architecture == 90 ? "a" : ""), "--std=c++20",
      "--device-as-default-execution-space"};
  if (math == Math::Fast) options.emplace_back("--use_fast_math");
  return options;
}

/// Everything that the machine code depends on.
std::string cache_key(const Nvrtc& nvrtc, const std::string& source,
                      const std::vector<std::string>& options) {
  std::string key = text("NVRTC ", nvrtc.version(), "\n", source);
  for (const std::string& option : options) key.append(option).append("\n");
  for (const Header& header : embedded_headers()) key.append(header.name).append("\n").append(header.text);
  return key;
}

std::string run_compiler(const Nvrtc& nvrtc, const std::string& source,
                         const std::vector<std::string>& options) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : embedded_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  std::vector<const char*> arguments(options.size());
  std::ranges::transform(options, arguments.begin(),
                         [](const std::string& option) { return option.c_str(); });

  nvrtcProgram program = nullptr;
  nvrtc.check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "program.cu", static_cast<int>(names.size()),
                                       texts.data(), names.data()),
              "nvrtcCreateProgram");
  const std::unique_ptr<nvrtcProgram, decltype(::nvrtcDestroyProgram)*> owner(&program,
                                                                              nvrtc.nvrtcDestroyProgram);
  const nvrtcResult status =
      nvrtc.nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data());

  std::size_t size = 0;
  if (status != NVRTC_SUCCESS) {
    nvrtc.check(nvrtc.nvrtcGetProgramLogSize(program, &size), "nvrtcGetProgramLogSize");
    std::string log(size, '\0');
    nvrtc.check(nvrtc.nvrtcGetProgramLog(program, log.data()), "nvrtcGetProgramLog");
    throw DeviceError(text("compiling kernels: ", nvrtc.nvrtcGetErrorString(status), "\n", log.c_str()));
  }
  nvrtc.check(nvrtc.nvrtcGetCUBINSize(program, &size), "nvrtcGetCUBINSize");
  std::string code(size, '\0');
  nvrtc.check(nvrtc.nvrtcGetCUBIN(program, code.data()), "nvrtcGetCUBIN");
  return code;
}

/// While it parses the first program of a process, NVRTC takes over SIGINT and SIGTERM, and exits with code 4
/// at either. A first program that fails at once cuts that time to a moment.
void spend_first_compile(const Nvrtc& nvrtc, int architecture) {
  static std::once_flag once;
  std::call_once(once, [&] {
    std::vector<std::string> options = options_for(architecture, Math::Exact);
    options.emplace_back("--pre-include=/dev/null/absent");
    try {
      run_compiler(nvrtc, "", options);
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): it is meant to fail.
    }
  });
}

}  // namespace

std::string compiler_problem(int architecture) {
  try {
    static const std::vector<int> supported = [] {
      const Nvrtc& nvrtc = Nvrtc::get();
      int count = 0;
      nvrtc.check(nvrtc.nvrtcGetNumSupportedArchs(&count), "nvrtcGetNumSupportedArchs");
      std::vector<int> all(static_cast<std::size_t>(count));
      nvrtc.check(nvrtc.nvrtcGetSupportedArchs(all.data()), "nvrtcGetSupportedArchs");
      return all;
    }();
    return std::ranges::count(supported, architecture) > 0 ? ""
                                                           : text("NVRTC does not know sm_", architecture);
  } catch (const DeviceError& error) {
    return error.what();
  }
}

std::string compile(const std::string& source, int architecture, Math math) {
  const Nvrtc& nvrtc = Nvrtc::get();
  const std::vector<std::string> options = options_for(architecture, math);
  return cached(cache_root().empty() ? "" : cache_root() / "kernels", cache_key(nvrtc, source, options), [&] {
    spend_first_compile(nvrtc, architecture);
    return run_compiler(nvrtc, source, options);
  });
}

}  // namespace hl::jit

std::string hl::gpu::compiler_problem(Device device) {
  return jit::compiler_problem(properties(device).architecture);
}
