#include "hotloop/initializers.hpp"

#include <Eigen/QR>
#include <cmath>

#include "hotloop/error.hpp"
#include "hotloop/tensor_math.hpp"
#include "layers/calls.hpp"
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
    Eigen::Map<Eigen::MatrixXf> tall(drawn.data<float>(), wide.size(1), wide.size(0));
    const Eigen::HouseholderQR<Eigen::MatrixXf> factors(tall);
    Eigen::MatrixXf basis = Eigen::MatrixXf::Identity(tall.rows(), tall.cols());
    factors.householderQ().applyThisOnTheLeft(basis);
    // With the signs of R's diagonal, every orthonormal set is as likely as any other.
    for (Eigen::Index i = 0; i < tall.cols(); ++i)
      tall.col(i) = basis.col(i) * std::copysign(scale, factors.matrixQR()(i, i));
    wide.copy_from(drawn);
  };
}

}  // namespace hl::init
