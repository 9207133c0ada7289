#include "formats/export/c_memory.hpp"

#include <algorithm>
#include <numeric>

#include "formats/export/c_source.hpp"
#include "tensor/text.hpp"

namespace hl::io::c {

Memory::Memory(const FrozenModel& model, std::string stem)
    : model_(model),
      stem_(std::move(stem)),
      owners_(model.graph.types.size()),
      reads_(owners_.size()),
      names_{{model.graph.input, "input"}} {
  std::iota(owners_.begin(), owners_.end(), 0);
  for (const graph::Node& node : model.graph.nodes) {
    for (const graph::Value value : node.inputs) ++reads_[owners_[value]];
    if (node.may_share_memory()) owners_[node.outputs[0]] = owners_[node.inputs[0]];
  }
  ++reads_[owners_[model.graph.output]];
}

std::string Memory::name(graph::Value value) {
  value = owners_[value];
  const auto [found, is_new] = names_.try_emplace(value);
  if (!is_new) return found->second;
  const bool is_constant = model_.constants.contains(value);
  if (!is_constant && !model_.parameters.contains(value)) return found->second = take_buffer(value);
  found->second = text(stem_, array_count_++);
  arrays_ +=
      array_of("float " + found->second, is_constant ? std::vector(count(value), model_.constants.at(value))
                                                     : model_.parameters.at(value));
  return found->second;
}

std::string Memory::at(graph::Value value, const Shape& view, const Indices& indices) {
  if (model_.constants.contains(value)) return literal(model_.constants.at(value));
  std::string place;
  std::int64_t stride = count(value);
  auto index = indices.end() - std::ssize(view);
  for (const std::int64_t extent : view) {
    stride /= extent;
    if (extent > 1 && *index != "0")
      place += text(place.empty() ? "" : " + ", *index, stride > 1 ? text(" * ", stride) : "");
    ++index;
  }
  return text(name(value), "[", place.empty() ? "0" : place, "]");
}

void Memory::release(graph::Value value) {
  if (--reads_[owners_[value]] > 0) return;
  const auto buffer = std::ranges::find(buffers_, owners_[value], &Buffer::holds);
  if (buffer != buffers_.end()) buffer->holds = 0;
}

// The free one that is nearest in size, which grows if it must.
std::string Memory::take_buffer(graph::Value value) {
  const std::int64_t needed = count(value);
  auto buffer = std::ranges::min_element(buffers_, {}, [&](const Buffer& own) {
    return std::pair(own.holds != 0, std::abs(own.count - needed));
  });
  if (buffer == buffers_.end() || buffer->holds != 0) buffer = buffers_.insert(buffers_.end(), Buffer{});
  *buffer = {std::max(buffer->count, needed), value};
  return text("x", buffer - buffers_.begin());
}

std::string Memory::buffers() const {
  std::string lines;
  for (std::size_t i = 0; i < buffers_.size(); ++i)
    lines += text("  float x", i, "[", buffers_[i].count, "];\n");
  return lines;
}

}  // namespace hl::io::c
