// Records what a forward pass does, as statements, while it builds the nodes that those stand for. Making a
// traced layer, loading one and lowering one all go through here, and so get the same checks.
#pragma once

#include <map>

#include "graph/term.hpp"
#include "layers/lower.hpp"

namespace hl::detail {

/// Its `inputs` are the numbers of earlier statements. docs/files.md lists the kinds.
using Statement = LayerDescription;

/// A traced function. Its parameters are those of its layers, and then its own.
struct Program {
  std::vector<Statement> statements{};
  Layers layers{};
  std::vector<std::string> layer_names{};
  std::vector<ParameterSpec> own{};  ///< Their initializers may be empty.
};

/// The initializer of a fixed parameter whose own is lost. It gives the values that the file had.
struct AsLoaded {
  std::shared_ptr<Tensor> values = std::make_shared<Tensor>();

  void operator()(const Tensor& to, std::uint64_t /*seed*/) const {
    values->defined() ? to.copy_from(*values) : to.fill(0);
  }
};

class Trace : public std::enable_shared_from_this<Trace> {
 public:
  /// Values for the parameters of a program that is known already.
  struct Supply {
    std::span<const graph::Value> of_layers, own;
  };

  /// While it lives, a trace is this thread's current one. Afterwards its Vars are of no use.
  class Scope {
   public:
    /// Without a supply, parameters are added to the graph.
    explicit Scope(graph::Graph& graph, std::optional<Supply> supply = {});
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    Trace* operator->() const { return own_.get(); }

   private:
    std::shared_ptr<Trace> own_;
    Trace* outer_;
  };

  Trace(graph::Graph& graph, std::optional<Supply> supply) : graph_(graph), supply_(supply) {}
  /// Throws ValueError, naming the operation, if there is none.
  static Trace& current(std::string_view operation);

  [[nodiscard]] const Program& program() const { return program_; }
  /// The graph's parameters that are the program's own, unless they were supplied.
  [[nodiscard]] const graph::Values& own_parameters() const { return own_parameters_; }
  /// Throws ValueError if the Var is not of this trace.
  [[nodiscard]] graph::Term term(std::string_view operation, const Var& x) const;
  /// For messages: how a Var came to be.
  [[nodiscard]] static std::string describe(const Var& x);

  // Each of these adds a statement.
  Var input(const graph::Term& x);
  Var parameter(ParameterSpec spec);
  /// An empty name is chosen here.
  Var layer(std::string name, const AnyLayer& layer, const Var& x, bool is_frozen = false);
  Var call(std::string_view operation, const std::vector<Operand>& operands,
           const std::vector<double>& arguments);
  Var output(const Var& y);

  /// Goes through a program's statements again, but for its `inputs`, which have been made, and its output,
  /// which it returns.
  Var replay(const Program& program, std::vector<Var> inputs);

 private:
  Var record(Statement statement, const graph::Term& result);
  Var var_of(std::string_view operation, const Operand& operand);
  Var number(double value);
  /// `arguments` are its rank, its shape and its elements.
  Var constant(const std::vector<double>& arguments);
  graph::Term own_parameter(ParameterSpec spec);
  /// The place of a layer in the program, which it joins if its name is new.
  std::size_t enlist(const std::string& name, const AnyLayer& layer, const Shape& shape);
  [[nodiscard]] std::string name_for(const AnyLayer& layer) const;
  graph::Value take(std::span<const graph::Value> Supply::* list, const ParameterSpec& spec);

  graph::Graph& graph_;
  std::optional<Supply> supply_;
  Program program_;
  graph::Values values_;  ///< By statement.
  graph::Values own_parameters_;
  graph::Values own_values_;  ///< The same in fp32.
  std::vector<graph::Values> layer_values_;
};

}  // namespace hl::detail
