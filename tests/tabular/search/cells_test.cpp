// Features that are expanded from cells, tree bins, and the means of categories.
#include "tabular/encode/cells.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numeric>
#include <random>

#include "formats/helpers.hpp"
#include "kernels/ops.hpp"

namespace hl::test {
namespace {

/// `y` jumps where `x` passes 0.7, and depends on the shop. The other columns say nothing.
Table shops_and_steps(const fs::path& folder, int rows = 600, int shops = 40) {
  std::mt19937 random(rows);
  const auto uniform = [&] { return static_cast<double>(random()) / 0x1p32; };
  std::ostringstream csv;
  csv << std::setprecision(15) << "x,far,tiny,day,shop,y\n";
  for (int i = 0; i < rows; ++i) {
    const double x = uniform();
    const auto shop = static_cast<int>(random() % shops);
    csv << x << ',' << 1.7e9 + 30 * uniform() << ',';
    if (i % 7 != 0) csv << 1e-60 * uniform();
    csv << ",20" << 10 + i % 9 << "-0" << 1 + i % 8 << '-' << 10 + i % 17 << ',';
    if (i % 50 != 0) csv << 's' << shop;
    csv << ',' << (x > 0.7 ? 2 : 0) + shop % 2 + 0.1 * uniform() << '\n';
  }
  write_file(folder / "shops.csv", csv.str());
  return read_table(folder / "shops.csv");
}

std::vector<std::int64_t> first_rows(std::int64_t count) {
  std::vector<std::int64_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

Dataset cells_of(const Table& table, const Encoder& encoder, std::span<const double> gains = {}) {
  const io::CellCoder coder(encoder, table);
  const std::vector<std::int64_t> rows = first_rows(table.rows());
  Dataset data = coder.encode(table, rows);
  data.expansion = coder.features_of(encoder, rows).expansion(std::ssize(encoder.features()), gains);
  return data;
}

Dataset expanded(const Dataset& cells) {
  Dataset dense{Tensor::empty({cells.rows(), cells.expansion.features.size(0)}, DType::F32, Device::cpu())};
  ops::gather(cells, ops::lone_batch(cells.rows()), nullptr, dense);
  dense.targets = cells.targets;
  return dense;
}

double largest_difference(const Tensor& a, const Tensor& b) {
  const Tensor difference = a.to(Device::cpu()) - b.to(Device::cpu());
  return std::sqrt(max(difference * difference).item());
}

TEST(Expansion, GivesTheEncodersFeatures) {
  const ScratchFolder folder;
  const Table table = shops_and_steps(folder.path());
  for (const std::optional<double> height : {std::optional<double>(), std::optional(0.5)}) {
    const Encoder encoder =
        Encoder::fit(table, {.target = "y", .numeric_bins = 16, .max_categories = 9, .ramp_scale = height});
    ASSERT_EQ(encoder.columns().size(), 5);
    const Dataset cells = cells_of(table, encoder);
    EXPECT_EQ(cells.inputs.size(1), 5);
    EXPECT_LT(largest_difference(expanded(cells).inputs, encoder.encode_inputs(table)), 3e-4);
    const std::vector<double> gains(encoder.features().size(), 0.25);
    EXPECT_LT(
        largest_difference(expanded(cells_of(table, encoder, gains)).inputs * 4, expanded(cells).inputs),
        1e-6);
  }
}

TEST(TreeBins, LieWhereTheTargetChangesAndAreCentred) {
  const ScratchFolder folder;
  const Table table = shops_and_steps(folder.path());
  const Encoder encoder = Encoder::fit(table, {.target = "y",
                                               .drop = {"day", "shop"},
                                               .numeric_bins = 32,
                                               .binning = Binning::Tree,
                                               .ramp_scale = 2.0});
  const std::vector<Feature>& features = encoder.features();
  EXPECT_LT(features.size(), 14);
  const Feature& steepest = *std::ranges::max_element(
      std::ranges::equal_range(features, 0, {}, &Feature::column), {}, &Feature::scale);
  EXPECT_NEAR(steepest.shift, 0.7, 0.02);
  EXPECT_DOUBLE_EQ(steepest.high - steepest.low, 2.0);
  const std::int64_t place = &steepest - features.data();
  EXPECT_NEAR(mean(encoder.encode_inputs(table).slice(1, place, place + 1)).item(), 0.0, 1e-5);
}

TEST(CategoryMeans, LeaveOutTheRowAtHandInTraining) {
  const ScratchFolder folder;
  const EncoderOptions options{
      .target = "y", .drop = {"x", "far", "tiny", "day"}, .max_categories = 3, .category_means = true};
  const Table table = shops_and_steps(folder.path(), 600, 200);
  const Encoder encoder = Encoder::fit(table, options);
  const std::int64_t last = std::ssize(encoder.features()) - 1;
  ASSERT_EQ(encoder.features()[last].kind, Feature::Kind::Mean);
  EXPECT_EQ(Encoder::from_json(encoder.to_json()).features(), encoder.features());

  // What the shop does not explain is no more like a mean that leaves the row out than chance makes it.
  const auto likeness_to_steps = [&](const Tensor& inputs) {
    const std::vector<float> means = inputs.slice(1, last, last + 1).to_vector();
    double product = 0.0;
    double squares = 0.0;
    for (std::int64_t row = 0; row < 600; ++row) {
      product += means[row] * ((table.column("x").number(row) > 0.7 ? 1 : 0) - 0.3);
      squares += means[row] * means[row];
    }
    return product / std::sqrt(squares * 600 * 0.21);
  };
  EXPECT_GT(likeness_to_steps(encoder.encode_inputs(table)), 0.3);
  EXPECT_NEAR(likeness_to_steps(expanded(cells_of(table, encoder)).inputs), 0.0, 0.12);
}

class ExpandedTraining : public TargetTest {
 protected:
  [[nodiscard]] Sequential network() const {
    return {Linear(std::ssize(encoder_.features()), 24), ReLU(), Linear(24, 1)};
  }

  ScratchFolder folder_;
  Table table_ = shops_and_steps(folder_.path());
  Encoder encoder_ = Encoder::fit(
      table_,
      {.target = "y", .numeric_bins = 5, .max_categories = 9, .ramp_scale = 1.0, .category_means = true});
};
INSTANTIATE_TEST_SUITE_P(, ExpandedTraining, testing::ValuesIn(every_trainer()), target_name);

TEST_P(ExpandedTraining, IsTrainingOnTheFeatures) {
  const Dataset cells = cells_of(table_, encoder_);
  for (const std::int64_t budget : {0, 8000}) {
    std::vector<Tensor> outputs;
    for (Dataset data : {cells, expanded(cells)}) {
      data.input_scale = 0.5F;
      Trainer trainer(network(), MSE(), SGD{.lr = 0.05}, options(50));
      trainer.fit(data,
                  {.epochs = 2, .validation = data, .data_budget = data.expansion.defined() ? budget : 0});
      outputs.push_back(trainer.predict(data));
    }
    EXPECT_LT(largest_difference(outputs[0], outputs[1]), precision() == Precision::FP32 ? 1e-4 : 0.02);
  }
}

TEST_P(ExpandedTraining, EachMemberOfAPopulationHasItsOwn) {
  std::vector<std::int32_t> rows(600);
  std::iota(rows.begin(), rows.end(), 0);
  const Tensor all = Tensor::from(rows, {600}, Device::cpu());
  const Member plain{.seed = 3, .rows = all.slice(0, 100, 600), .validation_rows = all.slice(0, 0, 100)};
  std::vector<Dataset> cells;
  std::vector<Member> members;
  for (const double gain : {1.0, 0.25}) {
    cells.push_back(cells_of(table_, encoder_, std::vector(encoder_.features().size(), gain)));
    members.emplace_back(plain).expansion = cells.back().expansion;
  }
  Population together(network(), MSE(), SGD{.lr = 0.05}, members, options(50));
  together.fit(cells[0], {.epochs = 2, .keep_outputs = true});
  for (int i = 0; i < 2; ++i) {
    Population alone(network(), MSE(), SGD{.lr = 0.05}, {plain}, options(50));
    const Dataset dense = expanded(cells[i]);
    alone.fit(dense, {.epochs = 2});
    EXPECT_LT(largest_difference(together.result(i).outputs, alone.model(0)(dense.inputs.slice(0, 0, 100))),
              precision() == Precision::FP32 ? 1e-4 : 0.03);
  }
  EXPECT_GT(largest_difference(together.result(0).outputs, together.result(1).outputs), 0.2);
  EXPECT_ERROR(ValueError, together.fit(cells[0], {.patience = 1, .keep_outputs = true}), "keep_outputs");
}

}  // namespace
}  // namespace hl::test
