#include "hotloop/dtype.hpp"

#include "tensor/names.hpp"

namespace hl {
namespace {

constexpr std::array<std::string_view, 4> kDTypeNames{"fp32", "bf16", "int32", "u8"};
constexpr std::array<std::string_view, 4> kPrecisionNames{"auto", "fp32", "tf32", "bf16"};

}  // namespace

std::int64_t size_of(DType dtype) noexcept { return dtype == DType::U8 ? 1 : dtype == DType::BF16 ? 2 : 4; }

std::string to_string(DType dtype) { return name_of(dtype, kDTypeNames); }
std::string to_string(Precision precision) { return name_of(precision, kPrecisionNames); }

Precision parse_precision(std::string_view name) {
  return parse_name<Precision>("precision", name, kPrecisionNames);
}

}  // namespace hl
