// Derivative rules, passes and the memory plan, on graphs that are built by hand.
#include <algorithm>

#include "graph/differentiate.hpp"
#include "graph/memory.hpp"
#include "graph/passes.hpp"
#include "graph/term.hpp"
#include "support/test.hpp"

namespace hl::test {
namespace {

using graph::kRows;
using graph::Value;

Value add_parameter(graph::Graph& graph, const Shape& shape) {
  return graph.parameters.emplace_back(graph.declare({shape}));
}

/// Linear layers with ReLUs between them, a loss, and the gradients of all the parameters.
graph::Graph training_graph(const Shape& widths) {
  graph::Graph graph;
  graph.output = graph.input = graph.declare({{kRows, widths[0]}});
  for (std::size_t i = 1; i < widths.size(); ++i) {
    if (i > 1) graph.output = graph.apply(graph::Activate{math::ReLU{}}, {graph.output});
    graph.output = graph.apply(
        graph::Product{.transposes_b = true},
        {graph.output, add_parameter(graph, {widths[i], widths[i - 1]}), add_parameter(graph, {widths[i]})});
  }
  const Value targets = graph.declare({{kRows, widths.back()}, DType::F32});
  graph.apply(graph::Loss{math::MSE{}}, {graph::widened_output(graph, DType::BF16), targets});
  (void)graph::differentiate(graph, graph.output, graph.nodes.back().outputs[graph::Loss::Slopes],
                             graph.parameters);
  return graph;
}

template <class Kind>
std::ptrdiff_t count_of(const graph::Graph& graph) {
  return std::ranges::count_if(graph.nodes, &graph::Node::as<Kind>);
}

TEST(Differentiate, AProductInEveryFormAndAParameterThatIsUsedTwice) {
  Random random(1);
  for (const int form : {0, 1, 2, 3}) {
    const graph::Product product{form % 2 == 1, form / 2 == 1};
    graph::Graph graph;
    const Value a = add_parameter(graph, {3, 3});
    const Value b = add_parameter(graph, product.transposes_b ? Shape{5, 3} : Shape{3, 5});
    const Value result = graph.apply(product, {graph.apply(graph::Product{}, {a, a}), b});
    const Value seed = graph.declare(graph.types[result]);
    const graph::Values gradients = graph::differentiate(graph, result, seed, graph.parameters);

    const Arrays point{random.reals({3, 3}, -1, 1), random.reals(graph.types[b].shape, -1, 1)};
    const Array upstream = random.reals({3, 5}, -1, 1);
    graph::Frame frame(graph);
    frame.tensors[a] = upload(point[0], DType::F32, Device::cpu());
    frame.tensors[b] = upload(point[1], DType::F32, Device::cpu());
    frame.tensors[seed] = upload(upstream, DType::F32, Device::cpu());
    graph::allocate(graph, frame,
                    {.rows = 0, .compute_type = DType::F32, .device = Device::cpu(), .results = gradients});
    graph::run(graph.nodes, frame);

    for (const std::size_t which : {0U, 1U}) {
      const auto objective = [&](const Array& moved) {
        Arrays at = point;
        at[which] = moved;
        const Array square = reference::matmul(at[0], at[0]);
        const Array made = reference::matmul(product.transposes_a ? transposed(square) : square,
                                             product.transposes_b ? transposed(at[1]) : at[1]);
        return reduced(Reduction::Sum, combined(made, upstream, std::multiplies())).values[0];
      };
      EXPECT_TRUE(near(download(frame.tensors[gradients[which]]),
                       reference::finite_differences(objective, point[which], 1e-4),
                       tolerance(Precision::FP32)))
          << "form " << form << ", operand " << which;
    }
  }
}

// A step makes such gradients on side streams, for which no node waits.
TEST(Differentiate, NoNodeReadsAGradientThatTwoParametersShare) {
  graph::Graph graph;
  const graph::Term a(graph, add_parameter(graph, {3}));
  const graph::Term b(graph, add_parameter(graph, {3}));
  const graph::Term y = hyperbolic_tangent(exact(a) + exact(b));
  const graph::Values gradients =
      graph::differentiate(graph, y.value, graph.declare(graph.types[y.value]), graph.parameters);
  EXPECT_NE(gradients[0], gradients[1]);
  for (const Value gradient : gradients) EXPECT_EQ(graph.uses()[gradient], 0);
}

TEST(Passes, LeaveASmallChainWithFewNodes) {
  graph::Graph graph = training_graph({20, 32, 32, 10});
  ASSERT_EQ(graph.nodes.size(), 16U);
  graph::fuse_relus(graph);
  graph::fuse_head(graph);
  graph::fuse_bias_gradients(graph);
  EXPECT_EQ(count_of<graph::Product>(graph), 6);  // Two forward, three for weights, one for an input.
  EXPECT_EQ(count_of<graph::LossHead>(graph), 1);
  EXPECT_EQ(count_of<graph::ColumnSums>(graph), 2);
  EXPECT_EQ(count_of<graph::ActivationGradient>(graph), 1);
  EXPECT_EQ(graph.nodes.size(), 10U);

  graph::Graph wide = training_graph({20, 32, 17});
  graph::fuse_head(wide);
  EXPECT_EQ(count_of<graph::LossHead>(wide), 0);
}

TEST(Passes, MakeOneNodeOfAnElementwiseRunAndItsGradient) {
  graph::Graph graph;
  const graph::Term x(graph, graph.declare({{kRows, 8}, DType::F32}));
  const graph::Term y = graph::make(graph::Activate{math::GELU{}}, {exponential(0.5F * x) / (x * x + 1.0F)});
  const graph::Values gradients =
      graph::differentiate(graph, y.value, graph.declare(graph.types[y.value]), {x.value});
  graph::fuse_elementwise(graph, {y.value, gradients[0]}, DType::F32);
  ASSERT_EQ(graph.nodes.size(), 1U);
  EXPECT_EQ(graph.nodes[0].inputs.size(), 2U);
  EXPECT_EQ(graph.nodes[0].outputs, (graph::Values{y.value, gradients[0]}));
}

TEST(Passes, LetARunReadThePartsOfAValueInPlaceAndJoinTheirGradientsOnce) {
  graph::Graph graph;
  const graph::Term x(graph, graph.declare({{kRows, 9}, DType::F32}));
  const auto part = [&](std::int64_t begin) { return graph::make(graph::Slice{1, begin, begin + 3}, {x}); };
  const graph::Term y = part(6) * exponential(part(0)) + part(3);
  const graph::Values gradients =
      graph::differentiate(graph, y.value, graph.declare(graph.types[y.value]), {x.value});
  graph::fuse_elementwise(graph, {y.value, gradients[0]}, DType::F32);
  EXPECT_EQ(count_of<graph::Slice>(graph), 0);
  ASSERT_EQ(count_of<graph::Concat>(graph), 1);
  EXPECT_EQ(*graph.nodes.back().as<graph::Concat>(), (graph::Concat{1, {0, 3, 6}, 9}));
}

TEST(MemoryPlan, TheWayBackReusesWhatTheWayUpIsDoneWith) {
  constexpr std::int64_t kBatch = 4096;
  graph::Graph graph = training_graph({16, 64, 64, 64, 16});
  graph::fuse_relus(graph);
  graph::reuse_upstream_gradients(graph);
  graph::Frame frame(graph);
  for (Value value = 1; value < graph.types.size(); ++value) {
    const Shape& shape = graph.types[value].shape;
    if (shape[0] != kRows) frame.tensors[value] = Tensor::empty(shape, DType::F32, Device::cpu());
  }
  graph::allocate(graph, frame, {.rows = kBatch, .compute_type = DType::BF16, .device = Device::cpu()});
  // Just what is alive at the loss: the input, three hidden layers and the slopes in bf16, and the outputs,
  // the targets and the rows' losses in fp32.
  EXPECT_EQ(frame.memory.numel(), kBatch * (2 * (16 + 3 * 64 + 16) + 4 * (16 + 16 + 1)));
}

}  // namespace
}  // namespace hl::test
