#include "layers/chain.hpp"

#include <algorithm>

#include "hotloop/error.hpp"
#include "layers/calls.hpp"
#include "math/random.hpp"
#include "tensor/text.hpp"

namespace hl::chain {
namespace {

std::string describe(const Layers& layers, std::size_t index) {
  return text("layer ", index, ", ", layers[index]->name());
}

/// One layer's part of the chain's context.
struct Link {
  LayerContext context;
  Tensor input;
  Tensor output;
  Tensor output_gradient;
};

std::vector<Tensor> part_of(const std::vector<Tensor>& all, std::size_t first, std::size_t count) {
  if (all.empty()) return {};
  const auto begin = all.begin() + static_cast<std::ptrdiff_t>(first);
  return {begin, begin + static_cast<std::ptrdiff_t>(count)};
}

std::vector<Link> links_of(const Layers& layers, const LayerContext& context, Tensor input) {
  std::vector<Link> links;
  std::size_t parameter = 0;
  std::size_t at = 0;
  for (const AnyLayer& layer : layers) {
    const std::size_t parameters = layer->parameters().size();
    const std::size_t scratch = layer->scratch(input.size(1)).size();
    links.push_back({{.parameters = part_of(context.parameters, parameter, parameters),
                      .gradients = part_of(context.gradients, parameter, parameters),
                      .precision = context.precision,
                      .exact_parameters = part_of(context.exact_parameters, parameter, parameters),
                      .scratch = part_of(context.scratch, at + 2, scratch),
                      .training = context.training,
                      .noise = {math::derive_seed(context.noise.seed, links.size()), context.noise.step}},
                     input,
                     context.scratch[at],
                     context.scratch[at + 1]});
    input = links.back().output;
    parameter += parameters;
    at += 2 + scratch;
  }
  return links;
}

}  // namespace

std::optional<std::int64_t> input_width(const Layers& layers) {
  const auto sized =
      std::ranges::find_if(layers, [](const AnyLayer& layer) { return layer->input_width().has_value(); });
  return sized == layers.end() ? std::nullopt : (*sized)->input_width();
}

std::vector<std::int64_t> widths(std::string_view owner, const Layers& layers, std::int64_t input_width) {
  std::vector<std::int64_t> result{input_width};
  std::size_t giver = 0;  // The last layer that set the width.
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::int64_t width = result.back();
    const std::int64_t needed = layers[i]->input_width().value_or(width);
    if (needed != width) {
      throw ShapeError(text(owner, ": ", describe(layers, i), ", needs width ", needed, ", but ",
                            describe(layers, giver), ", gives ", width));
    }
    result.push_back(layers[i]->output_width(width));
    if (width < 1 || result.back() < 1)
      throw ValueError(text(owner, ": ", describe(layers, i), ", has a width below 1"));
    if (layers[i]->input_width() || result.back() != width) giver = i;
  }
  return result;
}

std::int64_t fewest_rows(const Layers& layers) {
  std::int64_t rows = 1;
  for (const AnyLayer& layer : layers) rows = std::max(rows, layer->fewest_rows());
  return rows;
}

std::vector<ScratchSpec> scratch(const Layers& layers, std::int64_t input_width) {
  std::vector<ScratchSpec> specs;
  for (const AnyLayer& layer : layers) {
    const std::vector<ScratchSpec> own = layer->scratch(input_width);
    input_width = layer->output_width(input_width);
    specs.insert(specs.end(), 2, {input_width, std::nullopt});  // The output and its gradient.
    specs.insert(specs.end(), own.begin(), own.end());
  }
  return specs;
}

Tensor forward(const Layers& layers, const LayerContext& context, const Tensor& input) {
  const std::vector<Link> links = links_of(layers, context, input);
  for (std::size_t i = 0; i < links.size(); ++i) {
    try {
      layers[i]->forward(links[i].context, links[i].input, links[i].output);
    } catch (const std::exception&) {
      rethrow_naming(*layers[i], i, "forward");
    }
  }
  return links.back().output;
}

void backward(const Layers& layers, const LayerContext& context, const Tensor& input,
              const Tensor& output_gradient, const Tensor& input_gradient) {
  std::vector<Link> links = links_of(layers, context, input);
  links.back().output_gradient = output_gradient;
  for (std::size_t i = links.size(); i-- > 0;) {
    const Link& link = links[i];
    try {
      layers[i]->backward(link.context, link.input, link.output, link.output_gradient,
                          i > 0 ? links[i - 1].output_gradient : input_gradient);
    } catch (const std::exception&) {
      rethrow_naming(*layers[i], i, "backward");
    }
  }
}

}  // namespace hl::chain
