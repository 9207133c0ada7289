// What the fused planner makes of a model's graph. It needs no GPU.
#include "fused/serves.hpp"
#include "hotloop/layers.hpp"
#include "support/expect.hpp"

namespace hl::test {
namespace {

std::string match_of(const Sequential& model, fused::Model& matched) {
  const ModelStorage& storage = ModelStorage::of(model);
  std::vector<math::Treatment> treatments(storage.slots.size(), {math::Treatment::Elementwise, 0});
  treatments.front() = {};
  treatments.back().group = 3;
  matched.set_loss(math::MSE{});
  return fused::match(storage, {treatments, 7, /*keeps_idle_dropout=*/false}, matched);
}

std::string obstacle_to(const Sequential& model) {
  fused::Model matched;
  return match_of(model, matched);
}

TEST(Match, TurnsNestedResidualsIntoForksAndJoins) {
  using fused::Op;
  const Sequential inner{Linear(3, 20), Dropout(0.0)};
  fused::Model model;
  ASSERT_EQ(match_of({inner, Residual{Residual{LayerNorm(20), Dropout(0.5)}, Linear(20, 20, {.bias = false})},
                      Linear(20, 2)},
                     model),
            "");
  const fused::Network& network = model.network;
  std::vector<std::array<int, 3>> ops;
  ops.reserve(network.op_count);
  for (int i = 0; i < network.op_count; ++i)
    ops.push_back({network.ops[i].kind, network.ops[i].level, network.ops[i].other});
  EXPECT_EQ(ops, (std::vector<std::array<int, 3>>{{Op::Fork, 1, 0},
                                                  {Op::Fork, 1, 0},
                                                  {Op::RowFunction, 1, 3},
                                                  {Op::Dropout, 1, 0},
                                                  {Op::Join, 1, 1},
                                                  {Op::Join, 2, 0}}));
  EXPECT_EQ(std::vector(network.weight_offset, network.weight_offset + 3),
            (std::vector<math::i64>{0, 512, 1024}));
  EXPECT_EQ(std::vector(network.bias_offset, network.bias_offset + 5),
            (std::vector<math::i64>{128, -1, 1152, 256, 384}));
  EXPECT_EQ(std::vector(network.weight_group, network.weight_group + 3), (std::vector{-1, 0, 0}));
  EXPECT_EQ(std::vector(network.bias_group, network.bias_group + 5), (std::vector{0, -1, 3, 0, 0}));
  EXPECT_EQ(std::get<fused::SeededDropout>(model.functions[3]).seed,
            math::derive_seed(math::derive_seed(math::derive_seed(7, 1), 0), 1));
  EXPECT_FALSE(fused::stream_serves(model, true));
}

TEST(Match, SaysWhatIsInTheWay) {
  EXPECT_EQ(obstacle_to({Linear(3, 8), Residual{BatchNorm(8)}, Linear(8, 2)}),
            "layer 1.0, BatchNorm(8), has no fused form");
  EXPECT_EQ(obstacle_to({Residual{Linear(3, 3)}, Linear(3, 2)}),
            "layer 0, Residual(Linear(3, 3)), comes before the first Linear");
  EXPECT_EQ(obstacle_to({Linear(3, 513), Linear(513, 2)}),
            "layer 1, Linear(513, 2), has more than 512 inputs");
  EXPECT_EQ(obstacle_to({Linear(3, 8), Residual{Linear(8, 8)}}), "a Residual ends after the last Linear");
  EXPECT_EQ(obstacle_to({Linear(3, 8), ReLU()}), "the model has no hidden layer");
}

}  // namespace
}  // namespace hl::test
