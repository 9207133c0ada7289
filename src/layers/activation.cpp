#include "layers/activation.hpp"

#include <algorithm>

#include "graph/graph.hpp"
#include "hotloop/error.hpp"
#include "kernels/ops.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

/// The prefix keeps a user's "Sine" apart from ours.
std::string kind_of(const detail::Function& function) { return text("Function:", function.name); }

}  // namespace

Activation::Activation(const std::string& kind, const std::vector<double>& settings) {
  std::vector<double> used;
  const std::optional<AnyActivation> math =
      make_named(math::Activations{}, kind, [&](const char* /*setting*/) {
        if (used.size() == settings.size())
          throw ValueError(text(kind, ": argument ", used.size(), " is missing"));
        return used.emplace_back(settings[used.size()]);
      });
  if (!math) throw ValueError(text("'", kind, "' is not a built-in activation"));
  function_ = std::make_shared<const detail::ActivationMath>(detail::ActivationMath{*math, used});
}

// A description holds a user's settings as the words that they are stored in.
Activation::Activation(const detail::Function& function)
    : function_(std::make_shared<const detail::ActivationMath>(detail::ActivationMath{
          Custom::of(function), {function.settings.begin(), function.settings.end()}})) {}

void Activation::register_function(detail::Function function) {
  const std::string kind = kind_of(function);
  register_layer(kind, [pattern = std::move(function)](const LayerDescription& description) -> AnyLayer {
    const std::vector<double>& words = description.arguments;
    const auto is_word = [](double word) { return word >= 0.0 && word < 0x1p32 && word == std::floor(word); };
    if (words.size() != pattern.settings.size() || !std::ranges::all_of(words, is_word)) {
      throw ValueError(text(pattern.name, ": the settings are not those of the struct that was registered"));
    }
    detail::Function made = pattern;
    std::ranges::transform(words, made.settings.begin(),
                           [](double word) { return static_cast<std::uint32_t>(word); });
    return Activation(made);
  });
}

Tensor Activation::operator()(const Tensor& x) const {
  require_float(name(), x);
  Tensor result = Tensor::empty(x.shape(), x.dtype(), x.device());
  ops::activate(function_->math, x, result);
  return result;
}

std::string Activation::name() const {
  const bool plain = function_->arguments.empty() || std::holds_alternative<Custom>(function_->math);
  if (plain) return name_of(function_->math);
  std::string settings;
  for (const double setting : function_->arguments) settings += text(settings.empty() ? "" : ", ", setting);
  return text(name_of(function_->math), "(", settings, ")");
}

LayerDescription Activation::description() const {
  const auto* own = std::get_if<Custom>(&function_->math);
  return {own != nullptr ? kind_of(*own->function) : name_of(function_->math), function_->arguments};
}

graph::Value Activation::lower(graph::Graph& graph, const graph::Values& inputs) const {
  return graph.apply(graph::Activate{function_->math}, inputs);
}

}  // namespace hl
