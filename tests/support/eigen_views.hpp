// Arrays as Eigen sees them, for the reference's own files.
#pragma once

#include <Eigen/Core>

#include "array.hpp"

namespace hl::test::reference {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline Eigen::Map<const Matrix> matrix(const Array& x) { return {x.values.data(), x.shape[0], x.shape[1]}; }
inline Eigen::Map<Matrix> matrix(Array& x) { return {x.values.data(), x.shape[0], x.shape[1]}; }
inline Eigen::Map<const Eigen::ArrayXd> flat(const Array& x) { return {x.values.data(), x.numel()}; }
inline Eigen::Map<Eigen::ArrayXd> flat(Array& x) { return {x.values.data(), x.numel()}; }

}  // namespace hl::test::reference
