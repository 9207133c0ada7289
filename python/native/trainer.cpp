// Trainer.
#include <cmath>
#include <functional>

#include "hotloop/model_file.hpp"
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

void step(Trainer& trainer, const nb::tuple& data, std::optional<std::uintptr_t> stream) {
  const Device device = trainer.device();
  auto batch = std::make_unique<BorrowedRows>(data);
  const Dataset rows = batch->rows;
  nb::capsule owner(batch.release(), [](void* own) noexcept { delete static_cast<BorrowedRows*>(own); });
  try {
    const WithoutGil release;
    free_retired();
    // A look at rows on a GPU would wait for it. There, the step itself notices a loss that is not finite.
    if (rows.inputs.device().is_cpu()) require_finite(rows);
    const Stream own = Stream::current(device);
    if (stream) own.wait_for(stream_of(*stream, device));
    trainer.step(rows.to(device));
    if (stream) stream_of(*stream, device).wait_for(own);
  } catch (...) {
    hold_while_queued(owner, device);
    throw;
  }
  hold_while_queued(std::move(owner), device);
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
            const Optimizer own_optimizer = optimizer_of(optimizer);
            const TrainerOptions own_options = options_of(options);
            released([&] { new (self) Trainer(model, own_loss, own_optimizer, own_options); });
          },
          nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def("fit", fit)
      .def("step", step, nb::arg(), nb::arg().none())
      .def("last_loss", waiting(&Trainer::last_loss))
      .def("steps", waiting(&Trainer::steps))
      .def("epochs", waiting(&Trainer::epochs))
      .def("average", waiting(&Trainer::average))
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
