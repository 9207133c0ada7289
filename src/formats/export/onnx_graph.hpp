// Writes ONNX's protocol buffers. The field numbers are those of onnx.proto.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "hotloop/tensor.hpp"

namespace hl::io::onnx {

class Message {
 public:
  Message& number(unsigned field, std::int64_t value);
  Message& bytes(unsigned field, std::string_view value);
  Message& message(unsigned field, const Message& value) { return bytes(field, value.encoded()); }
  [[nodiscard]] const std::string& encoded() const { return encoded_; }

 private:
  std::string encoded_;
};

enum class Type : std::uint8_t { Float = 1, Int64 = 7, String = 8, Bool = 9, Double = 11 };

[[nodiscard]] Message attribute(std::string_view name, std::int64_t value);
[[nodiscard]] Message attribute(std::string_view name, std::string_view value);
[[nodiscard]] Message attribute(std::string_view name, const std::vector<std::int64_t>& values);
[[nodiscard]] Message attribute(std::string_view name, const std::vector<std::string>& values);

/// The name of a tensor in the graph.
using Value = std::string;

class Graph {
 public:
  // Inputs and outputs are [rows, width], or [rows] for a width of 0.
  Value input(const std::string& name, Type type, std::int64_t width);
  void output(const std::string& name, const Value& value, Type type, std::int64_t width);
  /// A boolean input that may be left out, and is then false.
  Value flag(const std::string& name);

  // Without a shape, a constant is a vector.
  Value constant(const std::vector<float>& values, const Shape& shape = {});
  Value constant(const std::vector<double>& values);
  Value constant(const std::vector<std::int64_t>& values);
  Value constant(const std::vector<std::string>& values);
  Value number(float value) { return constant(std::vector{value}); }

  Value node(std::string_view operation, const std::vector<Value>& inputs,
             const std::vector<Message>& attributes = {});
  /// The second output of a node whose first is not wanted.
  Value second_of(std::string_view operation, const std::vector<Value>& inputs,
                  const std::vector<Message>& attributes);
  Value cast(const Value& value, Type type);
  Value columns(const Value& matrix, const std::vector<std::int64_t>& which);

  [[nodiscard]] std::string model(const std::map<std::string, std::string>& metadata) const;

 private:
  Value initializer(Message tensor, Type type, const Shape& shape);
  void add_node(std::string_view operation, const std::vector<Value>& inputs,
                const std::vector<Value>& outputs, const std::vector<Message>& attributes);

  Message graph_;
  int values_ = 0;
  bool uses_ml_ = false;
};

}  // namespace hl::io::onnx
