// Trainer.
#include <cmath>
#include <functional>

#include "hotloop/model_file.hpp"
#include "hotloop/objective.hpp"
#include "hotloop/tensor_math.hpp"
#include "recipe.hpp"
#include "streams.hpp"
#include "supervisor.hpp"
#include "tensors.hpp"

namespace hl::python {
namespace {

nb::object fit(Trainer& trainer, const nb::tuple& data, const nb::dict& settings) {
  const Fields fields(settings);
  const BorrowedRows training(data);
  Supervisor supervisor(fields["stop"]);
  FitOptions options{.on_progress = [&](const Progress& /*progress*/) { supervisor.poll(); },
                     .stop = supervisor.stop()};
  fields.read("epochs", options.epochs);
  fields.read("shuffle", options.shuffle);
  fields.read("patience", options.patience);
  fields.read("data_budget", options.data_budget);
  std::optional<BorrowedRows> validation;
  if (const nb::object parts = fields["validation"]; !parts.is_none())
    options.validation = validation.emplace(nb::borrow<nb::tuple>(parts)).rows;
  const nb::object on_epoch = fields["on_epoch"];
  if (!on_epoch.is_none())
    options.on_epoch = [&](const Epoch& epoch) {
      supervisor.call([&] { call_python(on_epoch, object_of(epoch)); });
    };

  const FitResult result = finished(trainer.device(), [&] {
    require_finite(training.rows);
    if (options.validation) require_finite(*options.validation, "validation ");
    return supervisor.watching([&] { return trainer.fit(training.rows, options); });
  });
  supervisor.rethrow();
  return make("FitResult", object_of(result.epochs), result.steps, result.seconds, result.setup_seconds,
              result.stopped, object_of(result.best));
}

/// A cudaStream_t as a number, if the caller named one.
using NamedStream = std::optional<std::uintptr_t>;

/// Runs `work` without the GIL, and does not wait for what it queues, which takes its turn in `stream`.
template <class Work>
void queue(Device device, NamedStream stream, Work work) {
  const WithoutGil release;
  free_retired();
  const Stream own = Stream::current(device);
  if (stream) own.wait_for(stream_of(*stream, device));
  work();
  if (stream) stream_of(*stream, device).wait_for(own);
}

/// The same for work on a batch, whose arrays are held until it has run.
template <class Work>
void queue_on(const nb::tuple& data, Device device, NamedStream stream, Work work) {
  auto batch = std::make_unique<BorrowedRows>(data);
  const Dataset rows = batch->rows;
  nb::capsule owner(batch.release(), [](void* own) noexcept { delete static_cast<BorrowedRows*>(own); });
  try {
    queue(device, stream, [&] {
      // A look at rows on a GPU would wait for it. There, the step itself notices a loss that is not finite.
      if (rows.inputs.device().is_cpu()) require_finite(rows);
      work(rows.to(device));
    });
  } catch (...) {
    hold_while_queued(owner, device);
    throw;
  }
  hold_while_queued(std::move(owner), device);
}

void step(Trainer& trainer, const nb::tuple& data, NamedStream stream) {
  queue_on(data, trainer.device(), stream, [&](const Dataset& rows) { trainer.step(rows); });
}

nb::object backward(Trainer& trainer, const nb::tuple& data, nb::handle input_gradient, NamedStream stream) {
  const BackwardOptions options{convert<bool>(input_gradient, "input_gradient")};
  Tensor gradient;
  queue_on(data, trainer.device(), stream,
           [&](const Dataset& rows) { gradient = trainer.backward(rows, options); });
  return gradient.defined() ? tensor_object(std::move(gradient)) : nb::none();
}

void apply_gradients(Trainer& trainer, nb::handle scale, NamedStream stream) {
  const auto factor = convert<double>(scale, "scale");
  queue(trainer.device(), stream, [&] { trainer.apply(factor); });
}

void clear_gradients(Trainer& trainer, NamedStream stream) {
  queue(trainer.device(), stream, [&] { trainer.clear_gradients(); });
}

/// In the order of the parameters of the Sequential or the Objective.
template <class Model>
nb::dict gradients_of(Trainer& trainer, const Model& model) {
  const auto gradients = released([&] { return trainer.gradients(); });
  nb::dict named;
  for (const Parameter& parameter : released([&] { return model.parameters(); })) {
    if (const auto found = gradients.find(parameter.name); found != gradients.end())
      named[parameter.name.c_str()] = tensor_object(found->second);
  }
  return named;
}

std::optional<std::int64_t> group_of(nb::handle group) {
  return convert<std::optional<std::int64_t>>(group, "group");
}

void set_lr(Trainer& trainer, nb::handle lr, nb::handle group) {
  released([&, rate = convert<double>(lr, "lr"), index = group_of(group)] { trainer.set_lr(rate, index); });
}

/// For the methods that take no input scale.
Tensor scaled_inputs(const Trainer& trainer, const Dataset& rows) {
  if (!std::isfinite(rows.input_scale)) throw ValueError("input_scale must be finite");
  if (rows.input_scale == 1.0F) return rows.inputs;
  return rows.inputs.to(trainer.device()).to(DType::F32) * rows.input_scale;
}

/// Runs a method on rows, until it ends or Ctrl-C comes.
template <class Method>
auto run_on(Trainer& trainer, const nb::tuple& data, Method method) {
  const BorrowedRows borrowed(data);
  Supervisor supervisor{nb::none()};
  return finished(trainer.device(), [&] {
    require_finite(borrowed.rows);
    return supervisor.watching([&] { return method(trainer, borrowed.rows); });
  });
}

/// Binds a method that takes rows and gives a tensor.
template <class Method>
auto on_rows(Method method) {
  return [method](Trainer& trainer, const nb::tuple& data) {
    return tensor_object(run_on(trainer, data, method));
  };
}

/// Binds a method that takes nothing and waits for the GPU.
template <class Result>
auto waiting(Result (Trainer::*method)()) {
  return
      [method](Trainer& trainer) { return finished(trainer.device(), [&] { return (trainer.*method)(); }); };
}

}  // namespace

void bind_trainer(nb::module_& module) {
  nb::class_<Trainer> bound(module, "Trainer");
  bind_placement(bound);
  bound
      .def(
          "__init__",
          [](Trainer* self, const Sequential& model, nb::handle loss, nb::handle optimizer,
             const nb::dict& options) {
            const Loss own_loss = loss_of(loss);
            const AnyOptimizer own_optimizer = optimizer_of(optimizer);
            const TrainerOptions own_options = options_of(options);
            released([&] { new (self) Trainer(model, own_loss, own_optimizer, own_options); });
          },
          nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def(
          "__init__",
          [](Trainer* self, const Objective& objective, nb::handle optimizer, const nb::dict& options) {
            const AnyOptimizer own_optimizer = optimizer_of(optimizer);
            const TrainerOptions own_options = options_of(options);
            released([&] { new (self) Trainer(objective, own_optimizer, own_options); });
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def("fit", fit)
      .def("step", step, nb::arg(), nb::arg().none())
      .def("backward", backward, nb::arg(), nb::arg().none(), nb::arg().none())
      .def("gradients", gradients_of<Sequential>)
      .def("gradients", gradients_of<Objective>)
      .def("apply", apply_gradients, nb::arg().none(), nb::arg().none())
      .def("clear_gradients", clear_gradients, nb::arg().none())
      .def("set_lr", set_lr, nb::arg().none(), nb::arg().none())
      .def(
          "lr", [](const Trainer& self, nb::handle group) { return self.lr(group_of(group)); },
          nb::arg().none())
      .def("last_loss", waiting(&Trainer::last_loss))
      .def("steps", waiting(&Trainer::steps))
      .def("epochs", waiting(&Trainer::epochs))
      .def("average", waiting(&Trainer::average))
      .def("average",
           [](Trainer& self, const Sequential& part) {
             return finished(self.device(), [&] { return self.average_of(part); });
           })
      .def("evaluate",
           [](Trainer& self, const nb::tuple& data) {
             return object_of(run_on(self, data, std::mem_fn(&Trainer::evaluate)));
           })
      .def("predict", on_rows([](Trainer& self, const Dataset& rows) { return self.predict(rows); }))
      .def("forward", on_rows([](Trainer& self, const Dataset& rows) {
             return self.forward(scaled_inputs(self, rows));
           }))
      .def("loss_input_gradient",
           on_rows([](Trainer& self, const Dataset& rows) { return self.input_gradient(rows); }))
      .def("input_gradient", on_rows([](Trainer& self, const Dataset& rows) {
             return self.input_gradient(scaled_inputs(self, rows), rows.targets) * rows.input_scale;
           }))
      .def("take_over", &Trainer::continue_from, Released())
      .def("save_checkpoint", &save_checkpoint, Released())
      .def("load_checkpoint", &load_checkpoint, Released());
}

}  // namespace hl::python
