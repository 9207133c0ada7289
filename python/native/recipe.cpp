#include "recipe.hpp"

namespace hl::python {
namespace {

bool is_a(nb::handle object, const char* name) {
  return nb::isinstance(object, nb::module_::import_("hotloop").attr(name));
}

[[noreturn]] void refuse(nb::handle object, const char* wanted) {
  throw TypeError(std::string("expected ") + wanted + ", but got " + nb::repr(object).c_str());
}

double number(nb::handle object, const char* name) { return convert<double>(object.attr(name), name); }
std::int64_t whole(nb::handle object, const char* name) {
  return convert<std::int64_t>(object.attr(name), name);
}

template <class Kind>
Kind adam_of(nb::handle own) {
  return {number(own, "lr"), number(own, "beta1"), number(own, "beta2"), number(own, "eps"),
          number(own, "weight_decay")};
}

Schedule schedule_of(nb::handle own) {
  if (own.is_none() || is_a(own, "Constant")) return Constant{};
  if (is_a(own, "Cosine")) return Cosine{whole(own, "steps"), number(own, "floor")};
  if (is_a(own, "StepDecay")) return StepDecay{whole(own, "every"), number(own, "gamma")};
  if (is_a(own, "OneCycle"))
    return OneCycle{whole(own, "steps"), number(own, "rise"), number(own, "divisor"),
                    number(own, "final_divisor")};
  refuse(own, "a schedule, such as hotloop.Cosine()");
}

}  // namespace

Loss loss_of(nb::handle loss) {
  if (is_a(loss, "CrossEntropy")) {
    CrossEntropy own{number(loss, "label_smoothing")};
    Fields::of(loss).read("class_weights", own.class_weights);
    return own;
  }
  if (is_a(loss, "MSE")) return MSE{};
  if (is_a(loss, "L1")) return L1{};
  if (is_a(loss, "Huber")) return Huber{number(loss, "delta")};
  if (is_a(loss, "BinaryCrossEntropy")) return BinaryCrossEntropy{number(loss, "positive_weight")};
  if (is_a(loss, "GivenGradient")) return GivenGradient{};
  refuse(loss, "a loss, such as hotloop.MSE()");
}

Optimizer optimizer_of(nb::handle optimizer) {
  if (is_a(optimizer, "Adam")) return adam_of<Adam>(optimizer);
  if (is_a(optimizer, "AdamW")) return adam_of<AdamW>(optimizer);
  if (is_a(optimizer, "SGD")) {
    return SGD{number(optimizer, "lr"), number(optimizer, "momentum"), number(optimizer, "weight_decay"),
               convert<bool>(optimizer.attr("nesterov"), "nesterov")};
  }
  if (is_a(optimizer, "RMSprop")) {
    return RMSprop{number(optimizer, "lr"), number(optimizer, "alpha"), number(optimizer, "eps"),
                   number(optimizer, "weight_decay"), number(optimizer, "momentum")};
  }
  refuse(optimizer, "an optimizer, such as hotloop.Adam()");
}

TrainerOptions options_of(const nb::dict& options) {
  const Fields fields(options);
  // Asking for the CPU must not start CUDA, as the default device would.
  TrainerOptions own{.schedule = schedule_of(fields["schedule"]),
                     .device = device_named(convert<std::string>(fields["device"], "device"))};
  fields.read("batch", own.batch);
  fields.read("seed", own.seed);
  fields.read("executor", own.executor, parse_executor);
  fields.read("precision", own.precision, parse_precision);
  fields.read("warmup", own.warmup);
  fields.read("clip_norm", own.clip_norm);
  fields.read("average_decay", own.average_decay);
  fields.read("frozen", own.frozen);
  return own;
}

nb::object object_of(const Metrics& metrics) {
  return make("Metrics", metrics.rows, metrics.loss, metrics.accuracy);
}

nb::object object_of(const Epoch& epoch) {
  return make("Epoch", epoch.number, epoch.loss,
              epoch.validation ? object_of(*epoch.validation) : nb::none());
}

nb::object object_of(const std::optional<Epoch>& epoch) { return epoch ? object_of(*epoch) : nb::none(); }

nb::list object_of(const std::vector<Epoch>& epochs) {
  nb::list list;
  for (const Epoch& epoch : epochs) list.append(object_of(epoch));
  return list;
}

}  // namespace hl::python
