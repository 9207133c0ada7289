#include "tabular/search/folds.hpp"

#include <algorithm>
#include <exception>
#include <functional>
#include <limits>

#include "hotloop/error.hpp"
#include "kernels/cpu/parallel.hpp"
#include "math/scalar.hpp"
#include "tabular/encode/encoder_data.hpp"
#include "tabular/model/split.hpp"
#include "tensor/text.hpp"

namespace hl::io {
namespace {

void require_rows_of_each_class(const Table& table, const Encoder& encoder, std::int64_t folds) {
  std::vector<std::int64_t> counts(encoder.outputs());
  for (const std::int32_t label : encoder.encode(table).targets.to_vector<std::int32_t>()) ++counts[label];
  const auto rarest = std::ranges::min_element(counts);
  if (*rarest >= folds) return;
  throw ValueError(text("--folds is ", folds, ", but the class '",
                        encoder.target().classes[rarest - counts.begin()], "' has only ", *rarest,
                        *rarest == 1 ? " row" : " rows", ", and each fold needs one; ",
                        *rarest > 1 ? text("pass --folds ", *rarest, ", or ") : "", "leave that class out",
                        table.column(encoder.target().name).type() == ColumnType::Numeric
                            ? ", or pass --task regress if the labels are amounts"
                            : ""));
}

/// On the threads of the CPU. Throws the first part's error, if there are any.
void for_each_part(std::int64_t parts, const std::function<void(std::int64_t)>& work) {
  std::vector<std::exception_ptr> errors(parts);
  cpu::parallel_rows(parts, cpu::kGrain, [&](std::int64_t part) {
    try {
      work(part);
    } catch (...) {
      errors[part] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

/// Indices into `folds.rows`, plus `offset`.
std::vector<std::int32_t> positions(const Folds& folds, std::int64_t fold, bool held_out,
                                    std::int64_t offset) {
  std::vector<std::int32_t> result;
  for (std::int64_t i = 0; i < std::ssize(folds.rows); ++i) {
    if ((folds.fold_of[i] == fold) == held_out) result.push_back(static_cast<std::int32_t>(offset + i));
  }
  return result;
}

Tensor tensor_of(const std::vector<std::int32_t>& rows) {
  return Tensor::from(rows, {std::ssize(rows)}, Device::cpu());
}

}  // namespace

Folds make_folds(const Table& table, const Encoder& encoder, std::int64_t count, std::uint64_t seed) {
  const std::vector<std::int64_t> order =
      rows_by_target(table.column(encoder.target().name), table.rows(), seed);
  const std::int64_t rows = std::ssize(order);
  if (count < 2) throw ValueError(text("--folds must be at least 2, but is ", count));
  if (encoder.target().task == Task::Classify) require_rows_of_each_class(table, encoder, count);
  if (count > rows) throw ValueError(text("--folds is ", count, ", but only ", rows, " rows have a target"));
  if (count > std::numeric_limits<std::int32_t>::max() / rows)
    throw ValueError(text("--folds is ", count, ", but folds times rows must stay below 2^31"));

  std::vector<std::int64_t> by_row(table.rows(), -1);
  for (std::int64_t i = 0; i < rows; ++i) by_row[order[i]] = i % count;
  Folds folds{{}, {}, count};
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    if (by_row[row] < 0) continue;
    folds.rows.push_back(row);
    folds.fold_of.push_back(by_row[row]);
  }
  return folds;
}

FoldEncoders::FoldEncoders(const Table& table, const Folds& folds, const EncoderOptions& options) {
  const Encoder of_all = Encoder::fit(table, folds.rows, options);
  all.assign(folds.count + 1, of_all);
  for_each_part(folds.count, [&](std::int64_t fold) {
    std::vector<std::int64_t> training;
    for (const std::int32_t i : positions(folds, fold, /*held_out=*/false, 0))
      training.push_back(folds.rows[i]);
    all[fold] = EncoderData::fit_like(of_all, table, training, options);
  });
  for (const Encoder& encoder : all) width = std::max(width, std::ssize(encoder.features()));
  // Whole tiles cost a GPU nothing more, are read faster, and let similar tables share their kernels.
  if (width > 64) width = math::round_up<std::int64_t>(width, 16);
}

Dataset stack_encodings(const Table& table, const Folds& folds, const std::vector<Encoder>& encoders,
                        std::int64_t width) {
  const std::int64_t rows = std::ssize(folds.rows);
  const std::int64_t copies = std::ssize(encoders);
  const bool classifies = encoders[0].target().task == Task::Classify;
  Dataset data{Tensor::empty({copies * rows, width}, DType::F32, Device::cpu()),
               Tensor::empty({copies * rows}, classifies ? DType::I32 : DType::F32, Device::cpu())};
  // Blocks stay in the cache on their way into the stack.
  constexpr std::int64_t kBlock = 1024;
  const std::int64_t blocks = math::ceil_div(rows, kBlock);
  for_each_part(copies * blocks, [&](std::int64_t block) {
    const std::int64_t first = block % blocks * kBlock;
    const std::int64_t count = std::min(kBlock, rows - first);
    const Dataset own =
        encoders[block / blocks].encode(table, Encoder::Rows(folds.rows).subspan(first, count));
    const std::int64_t place = block / blocks * rows + first;
    const Tensor inputs = data.inputs.slice(0, place, place + count);
    inputs.fill(0.0);
    inputs.slice(1, 0, own.inputs.size(1)).copy_from(own.inputs);
    data.targets.slice(0, place, place + count).copy_from(own.targets.reshape({count}));
  });
  return data;
}

FoldData::FoldData(const Table& table, const Folds& folds, const EncoderOptions& options) {
  const FoldEncoders encoders(table, folds, options);
  data = stack_encodings(table, folds, {encoders.all.begin(), encoders.all.end() - 1}, encoders.width);
  for (std::int64_t fold = 0; fold < folds.count; ++fold) {
    const std::int64_t offset = fold * std::ssize(folds.rows);
    each.push_back({tensor_of(positions(folds, fold, /*held_out=*/false, offset)),
                    tensor_of(positions(folds, fold, /*held_out=*/true, offset)),
                    encoders.all[fold].target().deviation});
  }
}

}  // namespace hl::io
