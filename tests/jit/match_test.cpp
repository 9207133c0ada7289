// What the fused planner makes of a model's graph. It needs no GPU.
#include "fused/serves.hpp"
#include "fused/source.hpp"
#include "hotloop/image_layers.hpp"
#include "hotloop/layers.hpp"
#include "kernels/jit/compiler.hpp"
#include "support/expect.hpp"
#include "support/modules.hpp"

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

Var dense(const std::string& name, const Var& x, std::int64_t outputs) {
  const Var weight = Module::parameter(name + ".weight", {outputs, x.width()});
  return matmul(x, weight.transpose()) + Module::parameter(name + ".bias", {outputs});
}

TEST(Match, ATracedChainGetsTheProgramOfTheBuiltInOne) {
  const auto program_of = [](const Sequential& model) {
    fused::Model matched{.rule = math::Adam{}, .schedule = math::Cosine{}};
    EXPECT_EQ(match_of(model, matched), "");
    const fused::Hardware hopper{90, 132, 227 * 1024, true, 8};
    const fused::Layout layout = fused::choose_layout(matched, true, 256, hopper)
                                     .value();  // NOLINT(bugprone-unchecked-optional-access)
    const fused::Sources sources =
        fused::program_sources(matched, layout, {DType::BF16, true, DType::F32, false}, hopper);
    return sources.pass + sources.rest;
  };
  const Sequential traced{Unflatten({4, 8}), Flatten(), Lambda(0, [](const Var& x) {
                            const Var hidden = relu(dense("first", x, 128));
                            return dense("last", gelu(dense("second", hidden, 128)) + hidden, 1);
                          })};
  EXPECT_EQ(program_of(traced),
            program_of({Linear(32, 128), ReLU(), Residual{Linear(128, 128), GELU()}, Linear(128, 1)}));
}

TEST(Match, RefusesATracedModelThatIsNoChain) {
  const auto obstacle = [](const std::function<Var(Var)>& middle) {
    return obstacle_to({Linear(3, 8), Lambda(0, middle), Linear(8, 2)});
  };
  EXPECT_TRUE(mentions(obstacle([](const Var& x) { return dense("a", tanh(dense("a", x, 8)), 8); }),
                       {"shares a parameter"}));
  EXPECT_TRUE(
      mentions(obstacle([](const Var& x) { return dense("a", x, 8) + dense("b", x, 8); }), {"one chain"}));
  EXPECT_TRUE(mentions(obstacle([](const Var& x) { return 2 * x; }), {"no fused form"}));
  EXPECT_TRUE(mentions(obstacle([](const Var& x) { return frozen({Linear(8, 8)}, x); }), {"no fused form"}));
  EXPECT_TRUE(mentions(obstacle([](const Var& x) { return tanh(stop_gradient(x)); }), {"no fused form"}));
  EXPECT_TRUE(mentions(obstacle([](const Var& x) {
                         const Var first = dense("a", x, 8);
                         return tanh(dense("b", first, 8) + x) + first;
                       }),
                       {"crosses"}));
}

TEST(Match, GivesTablesAndJoinedInputsToAStageThatCompiles) {
  const Lambda joined(5, [](const Var& x) {
    return concat({Module::layer("fixed", Embedding(2, {{1, 9, 3}}), x.slice(1, 3, 5)),
                   Module::layer("grid", HashGrid(3, {2, 4, 6, 4}), x.slice(1, 0, 3))});
  });
  fused::Model model{.rule = math::Adam{}, .schedule = math::Cosine{}, .averages = true};
  ASSERT_EQ(match_of({joined, Linear(12, 8), ReLU(), Linear(8, 2)}, model), "");
  std::vector<std::array<int, 4>> tables;
  tables.reserve(model.stage.tables.size());
  for (const fused::Table& own : model.stage.tables)
    tables.push_back({own.kind(), own.key, own.feature, own.group});
  EXPECT_EQ(tables, (std::vector<std::array<int, 4>>{{10, 1, 4, 0}, {9, 1, 8, 0}, {0, 0, 1, -1}}));
  EXPECT_EQ(model.network.stage.sums, 2 * 64 * 4);

  for (const std::int64_t batch : {100, 100'000}) {
    const fused::Hardware gpu = batch == 100 ? fused::Hardware{90, 132, 227 * 1024, true, 8}
                                             : fused::Hardware{86, 28, 99 * 1024, false};
    const fused::Layout layout =
        fused::choose_layout(model, true, batch, gpu).value();  // NOLINT(bugprone-unchecked-optional-access)
    const fused::Sources sources =
        fused::program_sources(model, layout, {DType::F32, false, DType::F32, false}, gpu, batch == 100);
    for (const std::string& source : {sources.pass, sources.stage})
      EXPECT_FALSE(jit::compile(source, gpu.architecture, jit::Math::Fast).empty());
  }
}

TEST(Match, SaysWhatIsInTheWay) {
  EXPECT_TRUE(mentions(obstacle_to({Embedding(3, {{0, 5, 2}}), Residual{Linear(4, 4)}, Linear(4, 1)}),
                       {"before the first Linear"}));
  const Lambda twice(2, [](const Var& x) {
    const Var features = Module::layer("grid", HashGrid(2, {1, 2, 6}), x);
    return concat({features, features});
  });
  EXPECT_NE(obstacle_to({twice, Linear(4, 4), Linear(4, 1)}), "");
  EXPECT_TRUE(mentions(obstacle_to({Linear(3, 2), HashGrid(2, {2, 2, 6}), Linear(4, 2)}),
                       {"HashGrid", "own inputs"}));
  EXPECT_EQ(obstacle_to({Linear(3, 8), Residual{BatchNorm(8)}, Linear(8, 2)}),
            "layer 1.0, BatchNorm(8), has no fused form");
  EXPECT_EQ(obstacle_to({Residual{Linear(3, 3)}, Linear(3, 2)}),
            "layer 0, Residual(Linear(3, 3)), comes before the first Linear");
  EXPECT_EQ(obstacle_to({Linear(3, 1025), Linear(1025, 2)}),
            "layer 1, Linear(1025, 2), has more than 1024 inputs");
  EXPECT_EQ(obstacle_to({Linear(3, 8), Residual{Linear(8, 8)}}), "a Residual ends after the last Linear");
  EXPECT_EQ(obstacle_to({Linear(3, 8), ReLU()}), "the model has no hidden layer");
}

}  // namespace
}  // namespace hl::test
