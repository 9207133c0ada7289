// Population.
#include "hotloop/population.hpp"

#include <map>

#include "recipe.hpp"
#include "streams.hpp"
#include "supervisor.hpp"
#include "tensors.hpp"

namespace hl::python {
namespace {

/// From dicts with the fields of hotloop.Member, whose rows are int32 NumPy arrays.
std::vector<Member> members_of(const nb::list& given) {
  std::map<PyObject*, Tensor> copies;  // Members that were given the same array share one tensor.
  const auto rows_of = [&](const nb::object& rows) {
    if (rows.is_none()) return Tensor();
    Tensor& copy = copies[rows.ptr()];
    if (!copy.defined()) copy = Borrowed(rows).tensor.clone();
    return copy;
  };
  std::vector<Member> members;
  for (const nb::handle one : given) {
    const Fields fields(nb::borrow<nb::dict>(one));
    Member member{.rows = rows_of(fields["rows"]), .validation_rows = rows_of(fields["validation_rows"])};
    fields.read("seed", member.seed);
    fields.read("lr", member.lr);
    fields.read("weight_decay", member.weight_decay);
    fields.read("dropout", member.dropout);
    members.push_back(std::move(member));
  }
  return members;
}

nb::object fit_members(Population& population, const nb::tuple& data, const nb::dict& settings) {
  const Fields fields(settings);
  const BorrowedRows training(data);
  Supervisor supervisor(fields["stop"]);
  PopulationFitOptions options{.stop = supervisor.stop(),
                               .on_progress = [&](double /*done*/) { supervisor.poll(); }};
  fields.read("epochs", options.epochs);
  fields.read("shuffle", options.shuffle);
  fields.read("patience", options.patience);
  fields.read("memory_budget", options.memory_budget);
  const nb::object on_member = fields["on_member"];
  if (!on_member.is_none())
    options.on_member = [&](std::int64_t member) {
      supervisor.call([&] { call_python(on_member, member); });
    };

  const PopulationFitResult result = finished(population.device(), [&] {
    require_finite(training.rows);
    return population.fit(training.rows, options);
  });
  supervisor.rethrow();
  return make("PopulationFitResult", result.seconds, result.setup_seconds, result.waves, result.stopped);
}

}  // namespace

void bind_population(nb::module_& module) {
  nb::class_<Population> bound(module, "Population");
  bind_placement(bound);
  bound
      .def(
          "__init__",
          [](Population* self, const Sequential& architecture, nb::handle loss, nb::handle optimizer,
             const nb::list& members, const nb::dict& options) {
            const Loss own_loss = loss_of(loss);
            const AnyOptimizer own_optimizer = optimizer_of(optimizer);
            const std::vector<Member> own_members = members_of(members);
            const TrainerOptions own_options = options_of(options);
            released([&] {
              new (self) Population(architecture, own_loss, own_optimizer, own_members, own_options);
            });
          },
          nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg())
      .def("fit", fit_members)
      .def_prop_ro("size", &Population::size)
      .def("model", &Population::model, Released())
      .def("result", [](const Population& self, std::int64_t member) {
        const MemberResult& result = self.result(member);
        return make("MemberResult", to_string(result.outcome), object_of(result.epochs), result.steps,
                    object_of(result.best));
      });
}

}  // namespace hl::python
