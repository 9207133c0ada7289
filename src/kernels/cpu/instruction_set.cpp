#include "kernels/cpu/instruction_set.hpp"

#include "tensor/system.hpp"

namespace hl::cpu {
namespace {

InstructionSet widest_allowed() {
#ifdef __x86_64__
  const std::string limit = environment("HOTLOOP_CPU");
  if (limit != "baseline" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return has_avx512 && limit != "avx2" ? InstructionSet::Avx512 : InstructionSet::Avx2;
  }
#endif
  return InstructionSet::Baseline;
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet widest = widest_allowed();
  return widest;
}

}  // namespace hl::cpu
