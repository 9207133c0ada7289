#include "formats/export/onnx_graph.hpp"

#include <limits>
#include <protozero/pbf_writer.hpp>

#include "hotloop/error.hpp"
#include "tensor/text.hpp"

namespace hl::io::onnx {
namespace {

constexpr int kIrVersion = 8;
constexpr int kOpset = 17;
constexpr int kMlOpset = 2;
constexpr const char* kMlDomain = "ai.onnx.ml";

template <class T>
Message raw_tensor(const std::vector<T>& values) {
  return Message().bytes(9, {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
}

Message value_info(const std::string& name, Type type, std::int64_t width) {
  Message shape = Message().message(1, Message().bytes(2, "rows"));
  if (width > 0) shape.message(1, Message().number(1, width));
  const Message tensor = Message().number(1, static_cast<int>(type)).message(2, shape);
  return Message().bytes(1, name).message(2, Message().message(1, tensor));
}

}  // namespace

Message& Message::number(unsigned field, std::int64_t value) {
  protozero::pbf_writer(encoded_).add_int64(field, value);
  return *this;
}

Message& Message::bytes(unsigned field, std::string_view value) {
  if (encoded_.size() + value.size() >= std::numeric_limits<std::int32_t>::max())
    throw ValueError("the model is larger than the 2 GiB that an ONNX file can hold");
  protozero::pbf_writer(encoded_).add_bytes(field, value.data(), value.size());
  return *this;
}

Message attribute(std::string_view name, std::int64_t value) {
  return Message().bytes(1, name).number(20, /*INT*/ 2).number(3, value);
}

Message attribute(std::string_view name, std::string_view value) {
  return Message().bytes(1, name).number(20, /*STRING*/ 3).bytes(4, value);
}

Message attribute(std::string_view name, const std::vector<std::int64_t>& values) {
  Message result = Message().bytes(1, name).number(20, /*INTS*/ 7);
  for (const std::int64_t value : values) result.number(8, value);
  return result;
}

Message attribute(std::string_view name, const std::vector<std::string>& values) {
  Message result = Message().bytes(1, name).number(20, /*STRINGS*/ 8);
  for (const std::string& value : values) result.bytes(9, value);
  return result;
}

Value Graph::input(const std::string& name, Type type, std::int64_t width) {
  graph_.message(11, value_info(name, type, width));
  return name;
}

Value Graph::flag(const std::string& name) {
  const Message scalar = Message().number(1, static_cast<int>(Type::Bool)).message(2, Message());
  graph_.message(11, Message().bytes(1, name).message(2, Message().message(1, scalar)));
  // An initializer of the same name is an input's default.
  graph_.message(5, raw_tensor(std::vector<char>{0}).number(2, static_cast<int>(Type::Bool)).bytes(8, name));
  return name;
}

void Graph::output(const std::string& name, const Value& value, Type type, std::int64_t width) {
  add_node("Identity", {value}, {name}, {});
  graph_.message(12, value_info(name, type, width));
}

Value Graph::initializer(Message tensor, Type type, const Shape& shape) {
  Value name = text("constant", values_++);
  for (const std::int64_t extent : shape) tensor.number(1, extent);
  graph_.message(5, tensor.number(2, static_cast<int>(type)).bytes(8, name));
  return name;
}

Value Graph::constant(const std::vector<float>& values, const Shape& shape) {
  return initializer(raw_tensor(values), Type::Float, shape.empty() ? Shape{std::ssize(values)} : shape);
}
Value Graph::constant(const std::vector<double>& values) {
  return initializer(raw_tensor(values), Type::Double, {std::ssize(values)});
}
Value Graph::constant(const std::vector<std::int64_t>& values) {
  return initializer(raw_tensor(values), Type::Int64, {std::ssize(values)});
}
Value Graph::constant(const std::vector<std::string>& values) {
  Message tensor;
  for (const std::string& value : values) tensor.bytes(6, value);
  return initializer(tensor, Type::String, {std::ssize(values)});
}

void Graph::add_node(std::string_view operation, const std::vector<Value>& inputs,
                     const std::vector<Value>& outputs, const std::vector<Message>& attributes) {
  Message node;
  for (const Value& input : inputs) node.bytes(1, input);
  for (const Value& output : outputs) node.bytes(2, output);
  node.bytes(4, operation);
  for (const Message& each : attributes) node.message(5, each);
  if (operation == "LabelEncoder") {
    node.bytes(7, kMlDomain);
    uses_ml_ = true;
  }
  graph_.message(1, node);
}

Value Graph::node(std::string_view operation, const std::vector<Value>& inputs,
                  const std::vector<Message>& attributes) {
  Value output = text(operation, values_++);
  add_node(operation, inputs, {output}, attributes);
  return output;
}

Value Graph::second_of(std::string_view operation, const std::vector<Value>& inputs,
                       const std::vector<Message>& attributes) {
  Value second = text(operation, values_++);
  add_node(operation, inputs, {second + "_first", second}, attributes);
  return second;
}

Value Graph::cast(const Value& value, Type type) {
  return node("Cast", {value}, {attribute("to", static_cast<int>(type))});
}

Value Graph::columns(const Value& matrix, const std::vector<std::int64_t>& which) {
  return node("Gather", {matrix, constant(which)}, {attribute("axis", 1)});
}

std::string Graph::model(const std::map<std::string, std::string>& metadata) const {
  Message result;
  result.number(1, kIrVersion).bytes(2, "hotloop").message(7, Message(graph_).bytes(2, "model"));
  result.message(8, Message().bytes(1, "").number(2, kOpset));
  if (uses_ml_) result.message(8, Message().bytes(1, kMlDomain).number(2, kMlOpset));
  for (const auto& [key, value] : metadata) result.message(14, Message().bytes(1, key).bytes(2, value));
  return result.encoded();
}

}  // namespace hl::io::onnx
