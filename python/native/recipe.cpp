#include "recipe.hpp"

#include "tensor_optimizer.hpp"

namespace hl::python {
namespace {

bool is_a(nb::handle object, const char* name) {
  const nb::object kind = nb::getattr(nb::module_::import_("hotloop"), name, nb::none());
  return !kind.is_none() && nb::isinstance(object, kind);
}

[[noreturn]] void refuse(nb::handle object, const char* wanted) {
  throw TypeError(std::string("expected ") + wanted + ", but got " + nb::repr(object).c_str());
}

double number(nb::handle object, const char* name) { return convert<double>(object.attr(name), name); }
std::int64_t whole(nb::handle object, const char* name) {
  return convert<std::int64_t>(object.attr(name), name);
}

/// The alternative that detail::named calls as the object's class is called, with the object's fields.
template <class Variant, std::size_t Index = 0>
Variant alternative_of(nb::handle object, const char* wanted) {
  if constexpr (Index == std::variant_size_v<Variant>) {
    refuse(object, wanted);
  } else {
    using Kind = std::variant_alternative_t<Index, Variant>;
    if constexpr (requires(Kind own) { detail::named(own); }) {
      Kind own;
      if (const detail::Named named = detail::named(own); is_a(object, named.name)) {
        for (const auto& [name, field] : named.fields)
          std::visit([&, key = name]<class T>(T* value) { *value = convert<T>(object.attr(key), key); },
                     field);
        return own;
      }
    }
    return alternative_of<Variant, Index + 1>(object, wanted);
  }
}

Muon muon_of(nb::handle own) {
  return Muon({.lr = number(own, "lr"),
               .weight_decay = number(own, "weight_decay"),
               .momentum = number(own, "momentum"),
               .nesterov = convert<bool>(own.attr("nesterov"), "nesterov"),
               .iterations = convert<int>(own.attr("iterations"), "iterations"),
               .match_adamw = convert<bool>(own.attr("match_adamw"), "match_adamw"),
               .except = convert<std::vector<std::string>>(own.attr("except_"), "except_")});
}

std::vector<ParameterGroup> groups_of(nb::handle given) {
  std::vector<ParameterGroup> groups;
  if (given.is_none()) return groups;
  for (const nb::object& one : convert<std::vector<nb::object>>(given, "groups")) {
    if (!is_a(one, "ParameterGroup")) refuse(one, "a hotloop.ParameterGroup among the groups");
    const Fields fields = Fields::of(one);
    ParameterGroup& group = groups.emplace_back();
    fields.read("parameters", group.parameters);
    fields.read("lr", group.lr);
    fields.read("weight_decay", group.weight_decay);
  }
  return groups;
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
  return alternative_of<Loss>(loss, "a loss, such as hotloop.MSE()");
}

AnyOptimizer optimizer_of(nb::handle optimizer) {
  if (is_a(optimizer, "Muon")) return muon_of(optimizer);
  if (!is_a(optimizer, "TensorOptimizer"))
    return alternative_of<Optimizer>(optimizer, "an optimizer, such as hotloop.Adam()");
  return tensor_optimizer_of(
      optimizer, alternative_of<Optimizer>(optimizer.attr("rest"),
                                           "an elementwise optimizer, such as hotloop.AdamW(), as rest"));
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
  own.groups = groups_of(fields["groups"]);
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
