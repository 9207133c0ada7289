// A block of c stays in registers while a strip of a's rows meets a panel of b's columns. Only the panel is
// copied, to make it contiguous; a is read where it lies, a number at a time. Products with a vector are
// Eigen's.
//
// The build defines HOTLOOP_MULTIPLY as the name of the function for the instruction set in force.
#include "kernels/cpu/product.hpp"

#include <Eigen/Core>

#include "kernels/cpu/vector.hpp"

namespace hl::cpu {
namespace {

// The block takes three quarters of the registers. SSE pays a shuffle for each number of a, so its block is
// low.
constexpr int kPanelVectors = kLanes == 8 ? 2 : 4;
constexpr int kStripRows = kRegisters * 3 / 4 / kPanelVectors;
static_assert(Product::kRowStep % kStripRows == 0);
constexpr i64 kPanelColumns = kPanelVectors * kLanes;
constexpr i64 kPanelTerms = 256;

/// Some terms of a product, for some of its columns. The pointers are to the first of both.
struct Panel {
  Product::Factor a;
  const float* b;  ///< [terms, columns], in whole vectors.
  i64 b_leading;
  i64 terms, columns;
  bool continues;  ///< c holds the sums of the terms before.
  const float* bias;
  bool relu;
  float* c;
  i64 c_leading;
};

template <int kRows, int kVectors>
void multiply_strip(const Panel& panel, i64 top) {
  const float* a = panel.a.data + top * panel.a.line_stride;
  const float* b = panel.b;
  Vector sums[kRows][kVectors] = {};
  for (i64 term = 0; term < panel.terms; ++term, a += panel.a.term_stride, b += panel.b_leading) {
    __builtin_prefetch(a + (kRows + (term & 7)) * panel.a.line_stride);  // The next strip's rows, in turn.
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[row][v] += a[row * panel.a.line_stride] * load(b + v * kLanes);
    }
  }

  const Panel own = panel;  // No store can change a copy.
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const i64 count = v + 1 < kVectors ? kLanes : own.columns - v * kLanes;
      float* c = own.c + (top + row) * own.c_leading + v * kLanes;
      Vector sum = sums[row][v];
      if (own.continues) sum += load(c, count);
      if (own.bias != nullptr) sum += load(own.bias + v * kLanes, count);
      store(c, own.relu ? rectified(sum) : sum, count);
    }
  }
}

/// Takes the rows from `top` on in the tallest strips that they fill, and with no more vectors than the
/// columns need.
template <int kRows = kStripRows, int kVectors = kPanelVectors>
void multiply_panel(const Panel& panel, i64 top, i64 bottom) {
  if constexpr (kVectors > 1) {
    if (panel.columns <= (kVectors - 1) * kLanes)
      return multiply_panel<kRows, kVectors - 1>(panel, top, bottom);
  }
  for (; top + kRows <= bottom; top += kRows) multiply_strip<kRows, kVectors>(panel, top);
  if constexpr (kRows > 1) multiply_panel<(kRows > 2 ? kRows - 2 : 1), kVectors>(panel, top, bottom);
}

// These two copy [terms, columns] of b into rows of kPanelColumns, and pad them with zeros.

void pack_rows(Product::Factor b, i64 terms, i64 columns, float* packed) {
  for (i64 term = 0; term < terms; ++term, b.data += b.term_stride, packed += kPanelColumns) {
    for (i64 column = 0; column < columns; column += kLanes) {
      __builtin_prefetch(b.data + column + kPanelColumns, 0, 2);  // The next panel.
      store(packed + column, load(b.data + column, columns - column));
    }
  }
}

void pack_columns(Product::Factor b, i64 terms, i64 columns, float* packed) {
  for (i64 column = 0; column < columns; column += kLanes) {
    for (i64 term = 0; term < terms; term += kLanes) {
      Vector square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        square[i] = column + i < columns ? load(b.data + (column + i) * b.line_stride + term, terms - term)
                                         : Vector{};
      }
      transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) store(packed + (term + i) * kPanelColumns + column, square[i]);
    }
  }
}

void multiply_by_panels(const Product& product) {
  alignas(Vector) float packed[kPanelTerms * kPanelColumns];
  for (i64 term = 0; term < product.k; term += kPanelTerms) {
    const bool is_last = product.k - term <= kPanelTerms;
    const i64 terms = is_last ? product.k - term : kPanelTerms;
    for (i64 column = 0; column < product.n; column += kPanelColumns) {
      const i64 columns = product.n - column < kPanelColumns ? product.n - column : kPanelColumns;
      Product::Factor a = product.a;
      Product::Factor b = product.b;
      a.data += term * a.term_stride;
      b.data += term * b.term_stride + column * b.line_stride;
      // A copy gains nothing if it is read once, or if the panel is contiguous already.
      const bool in_place = b.line_stride == 1 && columns % kLanes == 0 &&
                            (product.m <= kStripRows || b.term_stride == columns);
      if (!in_place) (b.line_stride == 1 ? pack_rows : pack_columns)(b, terms, columns, packed);
      multiply_panel({.a = a,
                      .b = in_place ? b.data : packed,
                      .b_leading = in_place ? b.term_stride : kPanelColumns,
                      .terms = terms,
                      .columns = columns,
                      .continues = term > 0,
                      .bias = is_last && product.bias != nullptr ? product.bias + column : nullptr,
                      .relu = is_last && product.relu,
                      .c = product.c + column,
                      .c_leading = product.c_leading},
                     0, product.m);
    }
  }
}

/// For a c that is one contiguous row or column, where a strip or a panel would be mostly padding.
void multiply_by_vector(const Product& product, Product::Factor matrix, Product::Factor vector) {
  const i64 lines = product.m * product.n;
  Eigen::Map<Eigen::VectorXf> c(product.c, lines);
  const Eigen::Map<const Eigen::VectorXf> terms(vector.data, product.k);
  using Columns = Eigen::Map<const Eigen::MatrixXf, Eigen::Unaligned, Eigen::OuterStride<>>;
  if (matrix.term_stride == 1) {
    c.noalias() = Columns(matrix.data, product.k, lines, matrix.line_stride).transpose() * terms;
  } else {
    c.noalias() = Columns(matrix.data, lines, product.k, matrix.term_stride) * terms;
  }
  for (i64 i = 0; i < lines; ++i) {
    if (product.bias != nullptr) c[i] += product.bias[product.n == 1 ? 0 : i];
    if (product.relu) c[i] = rectified(c[i]);
  }
}

}  // namespace

void HOTLOOP_MULTIPLY(const Product& product) {
  if (product.m == 1 && product.a.term_stride == 1) return multiply_by_vector(product, product.b, product.a);
  if (product.c_leading == 1 && product.b.term_stride == 1)
    return multiply_by_vector(product, product.a, product.b);
  multiply_by_panels(product);
}

}  // namespace hl::cpu
