// The printed table of a model.
#include <algorithm>
#include <iomanip>
#include <ostream>
#include <utility>

#include "hotloop/sequential.hpp"
#include "layers/traced.hpp"
#include "tensor/checks.hpp"
#include "tensor/text.hpp"

namespace hl {
namespace {

struct Line {
  std::string place, layer, outputs, parameters;
};

struct Summary {
  std::vector<Line> lines{{"", "layer", "outputs", "parameters"}};
  std::int64_t trained = 0;
  std::int64_t others = 0;

  void add(const std::vector<AnyLayer>& layers, const std::string& prefix, std::int64_t width) {
    for (std::size_t i = 0; i < layers.size(); ++i) {
      const std::int64_t inputs = std::exchange(width, layers[i]->output_width(width));
      const detail::Container* container = as_container(layers[i]);
      if (container != nullptr && dynamic_cast<const Traced*>(container) == nullptr) {
        lines.push_back({text(prefix, i), container->title(), text(width), ""});
        add(container->layers(), text(prefix, i, "."), inputs);
        continue;
      }
      std::int64_t count = 0;
      for (const ParameterSpec& spec : layers[i]->parameters()) {
        (spec.role == Role::Trained ? count : others) += checked_count(spec.name, spec.shape);
      }
      trained += count;
      lines.push_back({text(prefix, i), layers[i]->name(), text(width), count > 0 ? text(count) : ""});
    }
  }

  [[nodiscard]] auto room_for(std::string Line::* column) const {
    std::size_t widest = 0;
    for (const Line& line : lines) widest = std::max(widest, (line.*column).size());
    return std::setw(static_cast<int>(widest) + 2);
  }
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Sequential& model) {
  Summary summary;
  summary.add(model.layers(), "", model.input_width());
  for (const Line& line : summary.lines) {
    out << text(std::left, summary.room_for(&Line::place), line.place, summary.room_for(&Line::layer),
                line.layer, std::right, summary.room_for(&Line::outputs), line.outputs,
                line.parameters.empty() ? std::setw(0) : summary.room_for(&Line::parameters), line.parameters,
                "\n");
  }
  const std::string scale = model.input_scale() == 1.0F ? "" : text(" scaled by ", model.input_scale());
  out << text(model.input_width(), " inputs", scale, ", ", summary.trained, " trained parameters");
  return summary.others > 0 ? out << text(" and ", summary.others, " others") : out;
}

}  // namespace hl
