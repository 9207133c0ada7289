// Rewrites that leave a graph's results as they are, and save launches or memory. Those that concern the
// backward pass follow `differentiate`, in this order.
#pragma once

#include "graph/graph.hpp"

namespace hl::detail::graph {

/// The graph's output in fp32, so that a loss loses nothing. A last Product writes that type itself.
[[nodiscard]] Value widened_output(Graph& graph, DType compute_type);

/// cuBLASLt applies a ReLU as it writes a product.
void fuse_relus(Graph& graph);
/// Makes a LossHead, if the graph ends as that needs. For small batches in bf16 on a GPU.
void fuse_head(Graph& graph);
/// An activation's gradient is summed for the bias as it is made.
void fuse_bias_gradients(Graph& graph);
/// An activation's gradient overwrites the one that it comes from, if nothing else reads that.
void reuse_upstream_gradients(Graph& graph);
/// Makes each weight's gradient after the weight's last use, so that it can be applied at once.
void delay_weight_gradients(Graph& graph);

}  // namespace hl::detail::graph
