// Rewrites that leave a graph's results as they are, and save launches or memory. Those that concern the
// backward pass follow `differentiate`, in this order.
#pragma once

#include "graph/graph.hpp"

namespace hl::detail::graph {

/// The graph's output in fp32, so that a loss loses nothing. A last Product writes that type itself.
[[nodiscard]] Value widened_output(Graph& graph, DType compute_type);

/// Gives a traced graph the nodes that built-in layers would have made, and drops those that repeat others or
/// that the output does not need. It comes before `differentiate`.
void simplify(Graph& graph);

/// If an fp32 input is rounded before anything computes on it, lets it come rounded.
void narrow_input(Graph& graph);

/// A Product whose readers all compute in fp32 writes that type.
void widen_products(Graph& graph);
/// A product or a convolution applies a ReLU as it writes its result.
void fuse_relus(Graph& graph);
/// Makes a LossHead, if the graph ends as that needs. For small batches in bf16 on a GPU.
void fuse_head(Graph& graph);
/// An activation's gradient is summed for the bias as it is made.
void fuse_bias_gradients(Graph& graph);
/// Joins elementwise nodes of one shape into runs. Of their values, only the `results` and those that other
/// nodes read are written.
void fuse_elementwise(Graph& graph, const Values& results, DType compute_type);
/// An activation's gradient overwrites the one that it comes from, if nothing else reads that.
void reuse_upstream_gradients(Graph& graph);
/// Makes each weight's gradient after the weight's last use, so that it can be applied at once.
void delay_weight_gradients(Graph& graph);

}  // namespace hl::detail::graph
