// The layer that a Module or an Objective becomes.
#pragma once

#include "layers/container.hpp"
#include "layers/trace.hpp"

namespace hl {

/// Between layers, rows are flat. A traced layer knows the shapes that they have inside it.
class Traced final : public detail::Container {
 public:
  static constexpr const char* kKind = "hotloop.Traced";
  static constexpr const char* kObjectiveKind = "hotloop.Objective";
  using Function = std::function<Var(const std::vector<Var>&)>;

  /// Traces a function of inputs with rows of these shapes. An objective gives one number for each row.
  static Traced of(const std::string& name, const std::vector<Shape>& inputs, const Function& function,
                   bool is_objective = false);
  static AnyLayer from(const LayerDescription& description);

  [[nodiscard]] bool is_objective() const { return record_->is_objective; }
  /// False for an objective that gives one number for the whole batch.
  [[nodiscard]] bool has_rows() const { return record_->has_rows; }
  [[nodiscard]] const Shape& output_shape() const { return record_->output; }
  /// Whether one of its layers takes its input as it is.
  [[nodiscard]] bool feeds(std::size_t layer) const;
  /// They follow those of its layers.
  [[nodiscard]] std::size_t own_parameters() const { return record_->program.own.size(); }

  [[nodiscard]] std::string name() const override { return record_->name; }
  [[nodiscard]] LayerDescription description() const override;
  [[nodiscard]] std::optional<std::int64_t> input_width() const override {
    return graph::count_of(record_->inputs[0]);
  }
  [[nodiscard]] std::int64_t output_width(std::int64_t /*input_width*/) const override {
    return graph::count_of(record_->output);
  }
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override;
  [[nodiscard]] bool wants_exact_input() const override { return true; }
  [[nodiscard]] AnyLayer around(Layers layers) const override { return Traced(record_, std::move(layers)); }
  graph::Value lower(graph::Graph& graph, const graph::Values& inputs) const override;

 private:
  struct Record {
    std::string name;
    bool is_objective;
    std::vector<Shape> inputs;
    Shape output{};
    detail::Program program{};  ///< Without its layers, which the container has.
    bool has_rows = true;
  };
  Traced(std::shared_ptr<const Record> record, Layers layers)
      : Container("Traced", std::move(layers)), record_(std::move(record)) {}

  std::shared_ptr<const Record> record_;
};

/// A Module that waits to learn the shape of its input.
class Untraced final : public detail::BuiltIn {
 public:
  Untraced(std::string name, Traced::Function function)
      : name_(std::move(name)), function_(std::move(function)) {}

  [[nodiscard]] Traced on(const Shape& row) const { return Traced::of(name_, {row}, function_); }

  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::int64_t output_width(std::int64_t input_width) const override {
    return on({input_width}).output_width(input_width);
  }
  [[nodiscard]] std::vector<ParameterSpec> parameters() const override { refuse(); }
  graph::Value lower(graph::Graph& /*graph*/, const graph::Values& /*inputs*/) const override { refuse(); }
  /// Throws ValueError: its width is not known.
  [[noreturn]] void refuse() const;

 private:
  std::string name_;
  Traced::Function function_;
};

[[nodiscard]] Shape with_row_axis(Shape row);
/// The shape of the layer's rows of output, if those of its input have this one.
[[nodiscard]] Shape row_shape_after(const Layer& layer, Shape row);
/// The first that waits to be traced, however deep it lies; or null.
[[nodiscard]] const Untraced* untraced_in(const Layers& layers);
/// The chain with each Module traced, if its rows of input have this shape.
[[nodiscard]] Layers bound(const Layers& layers, Shape row);

}  // namespace hl
