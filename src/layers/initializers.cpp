#include "hotloop/initializers.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "hotloop/error.hpp"
#include "hotloop/tensor_math.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl::init {
namespace {

void require_matrix(const char* name, const Tensor& values) {
  if (values.rank() != 2)
    throw ShapeError(text(name, ": needs a matrix, but got ", to_string(values.shape())));
}

/// `make(outputs, inputs)` gives the initializer for a matrix of that shape.
template <class Make>
Initializer by_widths(const char* name, double setting, Make make) {
  positive_setting(name, "its argument", setting);
  return [=](const Tensor& values, std::uint64_t seed) {
    require_matrix(name, values);
    make(static_cast<double>(values.size(0)), static_cast<double>(values.size(1)))(values, seed);
  };
}

/// Gram-Schmidt on the rows of a packed matrix on the CPU.
void orthonormalize_block(const Tensor& block) {
  const std::int64_t width = block.size(1);
  const auto dot = [width](const float* a, const float* b) {
    return std::transform_reduce(a, a + width, b, 0.0);
  };
  for (std::int64_t i = 0; i < block.size(0); ++i) {
    float* row = block.data<float>() + i * width;
    for (const float* earlier = block.data<float>(); earlier != row; earlier += width) {
      const auto along = static_cast<float>(dot(row, earlier));
      for (std::int64_t j = 0; j < width; ++j) row[j] -= along * earlier[j];
    }
    const auto length = static_cast<float>(std::sqrt(dot(row, row)));
    for (std::int64_t j = 0; j < width; ++j) row[j] /= length;
  }
}

/// The same in blocks, so that matrix products do most of the work. From normal rows, every orthonormal set
/// is as likely as any other.
void orthonormalize(const Tensor& rows) {
  constexpr std::int64_t kBlock = 64;
  for (std::int64_t begin = 0; begin < rows.size(0); begin += kBlock) {
    const Tensor done = rows.slice(0, 0, begin);
    const Tensor block = rows.slice(0, begin, std::min(begin + kBlock, rows.size(0)));
    for (int pass = 0; pass < 2; ++pass) {  // The second removes what rounding left in the first.
      if (begin > 0) block.copy_from(block - matmul(matmul(block, done.transpose()), done));
      orthonormalize_block(block);
    }
  }
}

}  // namespace

Initializer constant(double value) {
  require_setting(std::isfinite(value), "init::constant", "the value", "finite", value);
  return [value](const Tensor& values, std::uint64_t /*seed*/) { values.fill(value); };
}

Initializer uniform(double bound) {
  return [high = positive_setting("init::uniform", "the bound", bound)](const Tensor& values,
                                                                        std::uint64_t seed) {
    values.copy_from(Tensor::uniform(values.shape(), -high, high, seed, values.device()));
  };
}

Initializer normal(double deviation) {
  positive_setting("init::normal", "the deviation", deviation);
  return [deviation](const Tensor& values, std::uint64_t seed) {
    // On the CPU, because the devices round a normal draw differently.
    values.copy_from(Tensor::normal(values.shape(), seed, Device::cpu()) * deviation);
  };
}

Initializer kaiming_uniform(double gain) {
  return by_widths("init::kaiming_uniform", gain, [gain](double /*outputs*/, double inputs) {
    return uniform(gain * std::sqrt(3.0 / inputs));
  });
}

Initializer kaiming_normal(double gain) {
  return by_widths("init::kaiming_normal", gain,
                   [gain](double /*outputs*/, double inputs) { return normal(gain / std::sqrt(inputs)); });
}

Initializer xavier_uniform(double gain) {
  return by_widths("init::xavier_uniform", gain, [gain](double outputs, double inputs) {
    return uniform(gain * std::sqrt(6.0 / (inputs + outputs)));
  });
}

Initializer xavier_normal(double gain) {
  return by_widths("init::xavier_normal", gain, [gain](double outputs, double inputs) {
    return normal(gain * std::sqrt(2.0 / (inputs + outputs)));
  });
}

Initializer siren_first() {
  return by_widths("init::siren_first", 1.0,
                   [](double /*outputs*/, double inputs) { return uniform(1.0 / inputs); });
}

Initializer siren(double frequency) {
  return by_widths("init::siren", frequency, [frequency](double /*outputs*/, double inputs) {
    return uniform(std::sqrt(6.0 / inputs) / frequency);
  });
}

Initializer orthogonal(double gain) {
  return [scale = positive_setting("init::orthogonal", "the gain", gain)](const Tensor& values,
                                                                          std::uint64_t seed) {
    require_matrix("init::orthogonal", values);
    const Tensor wide = values.size(0) <= values.size(1) ? values : values.transpose();
    const Tensor drawn = Tensor::normal(wide.shape(), seed, Device::cpu());
    orthonormalize(drawn);
    wide.copy_from(drawn * scale);
  };
}

}  // namespace hl::init
