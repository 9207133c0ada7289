#include "kernels/formula/generated.hpp"

#include <array>
#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "kernels/jit/module.hpp"
#include "tensor/gpu.hpp"
#include "tensor/text.hpp"

namespace hl::formula {
namespace {

constexpr int kThreads = 256;
using Signature = std::vector<math::u32>;

/// A kernel is none if it cannot be compiled here.
class Kernels {
 public:
  static Kernels& get() {
    static Kernels own;
    return own;
  }
  /// Null if it is new.
  const std::optional<jit::Kernel>* find(const Signature& signature) {
    const std::scoped_lock lock(mutex_);
    const auto found = all_.find(signature);
    return found != all_.end() ? &found->second : nullptr;
  }
  void add(const Signature& signature, const std::optional<jit::Kernel>& kernel) {
    const std::scoped_lock lock(mutex_);
    all_.emplace(signature, kernel);
  }

 private:
  std::mutex mutex_;
  std::map<Signature, std::optional<jit::Kernel>> all_;
};

/// All that the kernel's source depends on, and much quicker to make.
Signature signature_of(const Formula& formula, const Operands& operands, Device device) {
  Signature words(formula.results, formula.results + formula.result_count);
  const auto add = [&](auto... values) { (words.push_back(static_cast<math::u32>(values)), ...); };
  for (const Line& line : std::span(formula.lines, formula.line_count))
    add(line.kind, line.step, line.from[0], line.from[1], line.from[2],
        std::bit_cast<math::u32>(line.constant));
  for (int i = 0; i < formula.input_count + formula.result_count; ++i)
    add(operands.at[i].type, operands.at[i].is_packed);
  add(formula.input_count, formula.result_count, operands.rank, device.index());
  return words;
}

std::string body_of(const Formula& formula, const Operands& operands) {
  std::string body;
  const auto memory = [&](int i) {
    return text("Element(", static_cast<int>(operands.at[i].type), "), operands.at[", i, "].data");
  };
  for (int i = 0; i < formula.line_count; ++i) {
    const Line& line = formula.lines[i];
    const auto [a, b, c] = std::array<int, 3>{line.from[0], line.from[1], line.from[2]};
    body += text("  const float v", i, " = ");
    if (line.kind == Line::Load) {
      body += text("load(", memory(a), ", ",
                   operands.at[a].is_packed ? "element"
                                            : text("operands.offset(", a, ", element, ", operands.rank, ")"),
                   ");\n");
    } else if (line.kind == Line::Constant) {
      body += text("bit_cast<float>(", std::bit_cast<math::u32>(line.constant), "U);\n");
    } else {
      body += text("evaluate(Step(", static_cast<int>(line.step), "), v", a, ", v", b, ", v", c, ");\n");
    }
  }
  for (int i = 0; i < formula.result_count; ++i)
    body +=
        text("  store(", memory(formula.input_count + i), ", element, v", int{formula.results[i]}, ");\n");
  return body;
}

}  // namespace

std::string program_source(std::span<const Use> uses) {
  std::string source = R"(#include "kernels/cuda/overlap.cuh"
#include "kernels/formula/formula.hpp"
using namespace hl::formula;
using namespace hl::math;
)";
  for (std::size_t i = 0; i < uses.size(); ++i) {
    source +=
        text("extern \"C\" __global__ void formula_", i, R"((const __grid_constant__ Operands operands) {
  hl::cuda::wait_for_previous_kernels();
  hl::cuda::let_next_kernel_start();
  const i64 element = i64{blockIdx.x} * blockDim.x + threadIdx.x;
  if (element >= operands.count) return;
)",
             body_of(*uses[i].formula, uses[i].operands), "}\n");
  }
  return source;
}

void compile(std::span<const Use> uses, Device device) {
  if constexpr (gpu::kCompiled) {
    std::vector<Use> missing;
    std::map<Signature, std::size_t> places;
    for (const Use& use : uses) {
      Signature signature = signature_of(*use.formula, use.operands, device);
      if (Kernels::get().find(signature) == nullptr &&
          places.try_emplace(std::move(signature), missing.size()).second)
        missing.push_back(use);
    }
    if (missing.empty()) return;
    const bool can_compile = jit::compiler_problem(gpu::properties(device).architecture).empty();
    const std::string source = program_source(missing);
    for (const auto& [signature, place] : places) {
      std::optional<jit::Kernel> made;
      if (can_compile)
        made = jit::Kernel(source, text("formula_", place).c_str(), {kThreads}, device, jit::Math::Exact);
      Kernels::get().add(signature, made);
    }
  }
}

bool launch(const Use& use, Device device) {
  if constexpr (gpu::kCompiled) {
    const Signature signature = signature_of(*use.formula, use.operands, device);
    if (Kernels::get().find(signature) == nullptr) compile({&use, 1}, device);
    if (const std::optional<jit::Kernel>& kernel = *Kernels::get().find(signature)) {
      Operands operands = use.operands;
      void* argument = &operands;
      kernel->launch(math::ceil_div<i64>(operands.count, kThreads), &argument,
                     gpu::properties(device).architecture >= 90, Stream::current(device));
      return true;
    }
  }
  return false;
}

}  // namespace hl::formula
